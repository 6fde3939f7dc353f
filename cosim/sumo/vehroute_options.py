"""The SUMO options under which vehroute output holds every vehicle's exit times, aligned with its edges."""

from collections.abc import Mapping

# Each of these omits vehicles, exit times or driven edges, or changes what a time refers to.
# Under libsumo, `sorted` also holds vehicles back until the next simulation in the process.
INCOMPATIBLE_FLAGS = ("last-route", "dua", "internal", "skip-ptlines", "intended-depart", "sorted")
DEFAULT_PRECISION = 2  # decimals


def get_output_options(configured: Mapping[str, str]) -> dict[str, str]:
    """Return the options that override a scenario's own when cosim reads its vehroute output.

    Args:
        configured: The scenario's SUMO options, by full name.

    Returns:
        Option values by full name.
    """
    options = {"vehroute-output.exit-times": "true", "vehroute-output.write-unfinished": "true"}
    options |= {f"vehroute-output.{flag}": "false" for flag in INCOMPATIBLE_FLAGS}
    if any(name.startswith("device.vehroute.") for name in configured):
        options["device.vehroute.probability"] = "1"
    step_decimals = len(configured.get("step-length", "1").partition(".")[2].rstrip("0"))
    if step_decimals > int(configured.get("precision", DEFAULT_PRECISION)):
        options["precision"] = str(step_decimals)
    return options

"""`cosim record`."""

from collections.abc import Mapping

from cosim.cli.display import print_table
from cosim.cli.progress import ConsoleProgress
from cosim.live.record import create_recording
from cosim.run.settings import RecordSettings
from cosim.sumo.vehroutes import EDGE_REASONS, VEHICLE_REASONS


def run_record_command(settings: RecordSettings, progress: ConsoleProgress) -> None:
    """Write a recording and print its counts.

    Args:
        settings: The command's options.
        progress: The display for stages and notes.
    """
    with progress:
        result = create_recording(settings, progress)
        if result.cut_off:
            progress.show_note(f"{settings.vehroutes} is cut off. Every vehicle before the cut was read.")
        if result.counts.get("possible teleports"):
            progress.show_note(
                "Teleports are unknown, so a wait long enough for one ends that vehicle's records. See `log`."
            )
    _print_counts(result.counts)
    print(f"\nIt covers {result.hours}, for the vehicle class {result.vclass}.")
    print(f"Recording: {result.path}")


def _print_counts(counts: Mapping[str, int]) -> None:
    labels = {
        "vehicles": "vehicles",
        **{reason: f"  left out: {reason}" for reason in VEHICLE_REASONS},
        "edges driven": "edges driven by the rest",
        **{reason: f"  left out: {reason}" for reason in EDGE_REASONS},
        "records": "records",
        "censored records": "  of which lower bounds",
    }
    keys = [key for key in labels if counts.get(key)]
    print_table({"": [labels[key] for key in keys], "count": [f"{counts[key]:,}" for key in keys]})

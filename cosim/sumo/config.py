"""A SUMO configuration's options, as SUMO itself understands them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from lxml import etree

from cosim.errors import UserError
from cosim.sumo import binaries
from cosim.sumo.references import is_stream

# The options that name files which SUMO reads.
INPUTS = (
    *("net-file", "route-files", "additional-files", "load-state", "weight-files"),
    *("astar.all-distances", "astar.landmark-distances", "device.fcd-replay.files"),
    *("fcd-output.filter-edges.input-file", "device.ssm.filter-edges.input-file"),
    *("gui-settings-file", "edgedata-files", "alternative-net-file", "selection-file"),
)
LOGS = ("log", "message-log", "error-log")
OTHER_OUTPUTS = (
    *("save-state.files", "save-state.prefix", "device.ssm.file", "device.toc.file"),
    *("pedestrian.jupedsim.wkt", "pedestrian.jupedsim.py"),
)
TRUE_VALUES = ("true", "1", "yes", "on", "x", "t")
TIMESTAMP_VARIABLES = ("LOCALTIME", "UTC", "PID")  # SUMO defines these itself


def resolve_options(command_line: Sequence[str | Path]) -> dict[str, str]:
    """Ask SUMO which options a command line sets.

    Args:
        command_line: SUMO's arguments.

    Returns:
        The values by full option name, with the paths of the inputs made absolute.
    """
    options = _query_options(command_line, None)
    return options | {name: _resolve_paths(options[name], Path.cwd()) for name in options.keys() & INPUTS}


def read_config(path: Path) -> dict[str, str]:
    """Ask SUMO which options a configuration file sets.

    Args:
        path: The `.sumocfg` file, by its absolute path.

    Returns:
        The values by full option name, with the paths of inputs and outputs made absolute.
    """
    # From another directory, SUMO would prepend that of the file to each path without trimming or expanding it.
    options = _query_options([f"--configuration-file={path.name}"], path.parent)
    for name, value in options.items():
        if name in INPUTS or (is_output(name) and not is_stream(value)):
            options[name] = _resolve_paths(unquote(value), path.parent)
    return options


def write_config(path: Path, options: Mapping[str, str], base_directory: Path) -> None:
    """Write a configuration file with every option but the outputs, which `outputs.redirect_outputs` sets.

    Args:
        path: The `.sumocfg` file to write.
        options: The values by full option name, with the inputs by absolute paths.
        base_directory: The directory that a relative `phemlight-path` starts from.
    """
    root = etree.Element("configuration")
    for name, value in options.items():
        if name in (*INPUTS, "phemlight-path"):
            etree.SubElement(root, name, value=_resolve_paths(value, base_directory).replace("%", "%25"))
        elif not is_output(name) or is_stream(value):
            etree.SubElement(root, name, value=value)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(etree.tostring(root, pretty_print=True))


def split_paths(value: str) -> list[str]:
    """Split a list of files as SUMO does.

    Args:
        value: The value of a file option.

    Returns:
        The names between the commas, without surrounding whitespace.
    """
    return [name.strip() for name in value.split(",") if name.strip()]


def build_arguments(options: Mapping[str, str]) -> tuple[str, ...]:
    """Build the command line that sets some options.

    Args:
        options: The values by full option name.

    Returns:
        SUMO's arguments.
    """
    return tuple(part for name, value in options.items() for part in (f"--{name}", value))


def is_output(option: str) -> bool:
    """Tell whether an option names files that SUMO writes.

    Args:
        option: The option's full name.

    Returns:
        True for outputs, logs and saved states.
    """
    return option.endswith(("-output", "-dump", ".output")) or option in (*LOGS, *OTHER_OUTPUTS)


def is_file_option(option: str) -> bool:
    """Tell whether an option names files that SUMO reads or writes.

    Args:
        option: The option's full name.

    Returns:
        True for inputs and outputs.
    """
    return option in INPUTS or is_output(option)


def expand_variables(value: str) -> str:
    """Substitute environment variables as SUMO does: an undefined one is empty.

    Args:
        value: An option's value as written.

    Returns:
        The value with each `${NAME}` replaced.
    """

    def get_variable(match: re.Match[str]) -> str:
        return match[0] if match[1] in TIMESTAMP_VARIABLES else environment.get(match[1], "")

    environment = os.environ | {"SUMO_HOME": str(binaries.get_sumo_home())}
    return re.sub(r"\$\{(.+?)\}", get_variable, value)


def _query_options(command_line: Sequence[str | Path], cwd: Path | None) -> dict[str, str]:
    output = binaries.run_program("sumo", [*command_line, "--save-configuration", "stdout"], cwd)
    try:
        elements = etree.fromstring(output[output.find(b"<?xml") :]).iterfind(".//*[@value]")
    except etree.XMLSyntaxError:
        raise UserError(f"SUMO would run no simulation with the options {' '.join(map(str, command_line))}.") from None
    return {element.tag: expand_variables(element.get("value")) for element in elements}


def _resolve_paths(value: str, directory: Path) -> str:
    return ",".join(str(directory / Path(name).expanduser()) for name in split_paths(value))

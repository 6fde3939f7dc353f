"""Reading the vehroute header and the log of a SUMO run that cosim did not control."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from html import unescape
from pathlib import Path
from typing import NamedTuple

from cosim.errors import UserError
from cosim.io import xml
from cosim.io.clock import parse_sumo_time
from cosim.sumo.demand import read_demand
from cosim.sumo.scenario import Scenario
lazy from cosim.sumo.simulation import Spans

HEADER_BYTES = 2**16
DEFAULT_TIME_TO_TELEPORT = "300"
TELEPORT_OPTIONS = ("highways", "disconnected", "bidi")  # after "time-to-teleport."


class RunLog(NamedTuple):
    """The content of SUMO's log."""

    teleports: Spans
    end_time: float | None


def read_header(vehroutes: Path) -> dict[str, str]:
    """Read the options that SUMO repeats at the top of its output.

    Args:
        vehroutes: The vehroute file.

    Returns:
        Option values by full name.
    """
    lines: list[bytes] = []
    with xml.open_file(vehroutes) as file, suppress(*xml.GZIP_ERRORS):  # the reader of the vehicles reports damage
        while len(lines) < 1000 and b"<vehicle " not in b"".join(lines[-1:]):
            lines.append(file.readline(HEADER_BYTES))
    header = b"".join(lines).decode(errors="replace").partition("<vehicle ")[0]
    return {name: unescape(value) for name, value in re.findall(r'<([\w.-]+) value="(.*?)"/>', header)}


def get_teleport_timeout(options: Mapping[str, str]) -> float:
    """Return the shortest wait after which SUMO teleports a vehicle.

    Args:
        options: The run's SUMO options.

    Returns:
        Seconds, or infinity if teleports are disabled.
    """
    values = [options.get("time-to-teleport", DEFAULT_TIME_TO_TELEPORT)]
    values += [options.get(f"time-to-teleport.{name}", "-1") for name in TELEPORT_OPTIONS]
    return min((timeout for timeout in map(parse_sumo_time, values) if timeout > 0), default=math.inf)


def read_vehicle_classes(vehroutes: Path, options: Mapping[str, str]) -> dict[str, str]:
    """Read the vehicle types from those of the run's input files that still exist.

    Args:
        vehroutes: The vehroute file. Relative paths are tried from its directory, then from the working directory.
        options: The run's SUMO options.

    Returns:
        Vehicle classes by type id, with SUMO's built-in types.
    """
    inputs = {}
    for option in ("route-files", "additional-files"):
        paths = []
        for name in options.get(option, "").split(","):
            candidates = (vehroutes.parent / name.strip(), Path(name.strip()))
            paths += [str(path.absolute()) for path in candidates if path.is_file()][:1]
        inputs[option] = ",".join(paths)
    return read_demand(Scenario(str(vehroutes), None, inputs)).vclasses


def read_log(log: Path, options: Mapping[str, str]) -> RunLog:
    """Read the teleports that SUMO's warnings name, and when the simulation ended.

    Args:
        log: The run's log or console output.
        options: The run's SUMO options.

    Returns:
        The teleports and the end time.

    Raises:
        UserError: The log may not name every teleport.
    """
    teleports: Spans = defaultdict(list)
    totals: dict[str, str] = {}
    aggregated = False
    with log.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            started = re.search(r"Teleporting vehicle '(.+?)';.*time=([\d:.]*\d)", line)
            ended = re.search(r"Vehicle '(.+?)' ends teleporting.*time=([\d:.]*\d)", line)
            if re.search(r"total messages of type:.*[Tt]eleport", line):
                aggregated = True
            elif started:
                teleports[started[1]].append((parse_sumo_time(started[2]), math.inf))
            elif ended and teleports[ended[1]]:
                start_time = teleports[ended[1]][-1][0]
                teleports[ended[1]][-1] = (start_time, parse_sumo_time(ended[2]))
            totals.update(re.findall(r"^ ?(Inserted|Teleports|Simulation ended at time): ([\d:.]*\d)", line))
    named_count = sum(map(len, teleports.values()))
    total_count = int(totals.get("Teleports", 0))
    problem = None
    if options.get("language", "C") not in ("C", "en"):
        problem = f"SUMO ran with --language {options['language']}"
    elif aggregated:
        problem = "SUMO aggregated its warnings (--aggregate-warnings)"
    elif named_count < total_count:
        problem = f"it names {named_count} of the {total_count} teleports that it counts (--no-warnings?)"
    elif "Inserted" not in totals and options.get("no-warnings") == "true":
        problem = "SUMO ran with --no-warnings"
    elif "Inserted" not in totals and int(options.get("aggregate-warnings", -1)) >= 0:
        problem = "SUMO ran with --aggregate-warnings"
    if problem:
        raise UserError(
            f"The log {log} cannot tell which vehicles teleported: {problem}. Run SUMO again with all warnings in "
            "English, or leave out `log` to treat every long wait as a possible teleport."
        )
    end_time = totals.get("Simulation ended at time")
    return RunLog(teleports, None if end_time is None else parse_sumo_time(end_time))

"""A scenario's demand, read from its files without SUMO: departure times, vehicle count and vehicle types."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pydantic

from cosim.io import cache, files, xml
from cosim.io.clock import DAY, parse_sumo_time
from cosim.io.snapshot import verify_checksum
from cosim.sumo.scenario import Scenario
from cosim.sumo.vtypes import ProbeType, VehicleTypes

TYPE_TAGS = ("vType", "vTypeDistribution")
CACHE_VERSION = 4


class DemandSummary(pydantic.BaseModel, frozen=True):
    """A summary of the vehicles that depart from the scenario's begin on."""

    first_departure: float | None
    last_departure: float | None
    vehicle_count: float  # expected, where flows are random
    types: VehicleTypes
    depends_on_begin: bool  # whether another value of SUMO's `begin` would move some departures

    @property
    def vclasses(self) -> dict[str, str]:
        """The vehicle class of each vehicle type."""
        return self.types.vclasses


class Departures(NamedTuple):
    """The departures of one vehicle or flow."""

    first: float
    last: float
    vehicle_count: float
    depends_on_begin: bool


def read_demand(scenario: Scenario) -> DemandSummary:
    """Summarize a scenario's vehicles, flows and vehicle types. The result is cached by content.

    Args:
        scenario: A scenario that SUMO can run.

    Returns:
        The summary.
    """

    def build_entry(directory: Path) -> None:
        demand = _scan_demand(scenario)
        for path in _list_source_files(scenario):
            verify_checksum(path, scenario.checksums[path], scenario.locate(path))
        (directory / "demand.json").write_text(demand.model_dump_json(), "utf-8")

    def load_entry(directory: Path) -> DemandSummary:
        return DemandSummary.model_validate_json((directory / "demand.json").read_bytes())

    options = [scenario.options.get(name) for name in ("begin", "end", "scale")]
    key = files.compute_digest("demand", CACHE_VERSION, options, list(scenario.checksums.values()))
    return cache.load_entry("demand", key, build_entry, load_entry)


def get_probe_type(scenario: Scenario, vtype: str | None) -> ProbeType:
    """Choose the probes' vehicle type, which is the same for every seed.

    Args:
        scenario: A scenario that SUMO can run.
        vtype: The id of a vehicle type or distribution, or None for the scenario's default type.

    Returns:
        The type, to pass to `launch.build_sumo_options`.
    """
    return read_demand(scenario).types.get_probe_type(vtype)


def _scan_demand(scenario: Scenario) -> DemandSummary:
    types = VehicleTypes()
    first = math.inf
    last = -math.inf
    vehicle_count = 0.0
    depends_on_begin = False
    for element in _read_elements(scenario):
        if element.tag in TYPE_TAGS:
            types.add_element(element)
            continue
        with suppress(ValueError, ZeroDivisionError):  # a triggered departure has no time; SUMO reports other errors
            parse_element = _parse_flow if element.tag == "flow" else _parse_vehicle
            departures = parse_element(element, scenario)
            if departures.vehicle_count and departures.last >= scenario.begin:
                first = min(first, departures.first)
                last = max(last, departures.last)
                vehicle_count += departures.vehicle_count
                depends_on_begin |= departures.depends_on_begin
    return DemandSummary(
        first_departure=first if vehicle_count else None,
        last_departure=last if vehicle_count else None,
        vehicle_count=vehicle_count * float(scenario.options.get("scale", 1)),
        types=types,
        depends_on_begin=depends_on_begin,
    )


def _list_source_files(scenario: Scenario) -> dict[Path, bool]:
    """List the files that define vehicles or types, by original path, each with whether it is a saved state."""
    original = scenario.original or scenario
    definitions = (*original.map_references.definitions, *original.route_references.definitions)
    # States come first, so that the scenario's own type definitions replace theirs.
    states = dict.fromkeys(original.get_paths("load-state"), True)
    return states | {path: False for path in definitions if path != original.net}


def _read_elements(scenario: Scenario) -> Iterator[xml.Element]:
    for path, is_state in _list_source_files(scenario).items():
        for element in xml.iterate_elements(scenario.locate(path), *TYPE_TAGS, "vehicle", "trip", "flow"):
            if element.tag in TYPE_TAGS or not is_state:
                yield element


def _parse_vehicle(vehicle: xml.Element, scenario: Scenario) -> Departures:
    depart = vehicle.get("depart", "")
    at_begin = depart in ("begin", "now")
    time = scenario.begin if at_begin else parse_sumo_time(depart)
    return Departures(time, time, 1, at_begin)


def _parse_flow(flow: xml.Element, scenario: Scenario) -> Departures:
    parent = flow.getparent()
    attributes = dict(flow.attrib)
    if parent.tag == "interval":
        attributes = dict(parent.attrib) | attributes
    at_begin = attributes.get("begin", "begin") in ("begin", "now")
    start = scenario.begin if at_begin else parse_sumo_time(attributes["begin"])
    rate = _parse_rate(attributes)
    number = float(attributes.get("number", 0))
    if number and rate:
        stop = start + number / rate
    elif "end" in attributes:
        stop = parse_sumo_time(attributes["end"])
    else:
        stop = scenario.get_time("end") or start + DAY
    vehicle_count = number or rate * (stop - start)
    if start < scenario.begin < stop:
        vehicle_count *= (stop - scenario.begin) / (stop - start)
    # SUMO cannot skip the past vehicles of a flow with a probability, so all of its `number` would depart later.
    restarts = bool(number) and "probability" in attributes
    return Departures(max(start, scenario.begin), stop, vehicle_count, at_begin or restarts)


def _parse_rate(attributes: dict[str, str]) -> float:
    """Return a flow's departures per second, or 0 if it has no rate."""
    period = attributes.get("period")
    if period:
        return float(period[4:-1]) if period.startswith("exp(") else 1 / parse_sumo_time(period)
    hourly_rate = float(attributes.get("vehsPerHour", attributes.get("perHour", 0)))
    return float(attributes.get("probability", hourly_rate / 3600))

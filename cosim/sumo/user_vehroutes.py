"""The vehroute output that the user asked for, derived from the one that cosim has SUMO write."""

import csv
import gzip
from collections.abc import Iterator
from pathlib import Path

from lxml import etree
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from cosim.io import xml
from cosim.io.clock import parse_sumo_time
from cosim.sumo.scenario import Scenario
from cosim.sumo.vehroute_options import INCOMPATIBLE_FLAGS


def write_user_vehroutes(scenario: Scenario, source: Path, target: Path) -> None:
    """Write the user's vehroute file, without the vehicles and routes that only cosim asked for.

    Args:
        scenario: The scenario, with the user's output options.
        source: cosim's vehroute file.
        target: The user's. Its name or the option `output.format` decides the format.
    """
    output_format = scenario.options.get("output.format", "xml")
    elements = _filter_elements(scenario, source)
    if scenario.is_enabled("vehroute-output.sorted"):
        elements = iter(sorted(elements, key=_get_departure))
    if output_format == "parquet" or target.suffix == ".parquet":
        columns, rows = _tabulate_vehicles(elements)
        pq.write_table(pa.Table.from_pylist(rows, pa.schema((name, pa.string()) for name in columns)), target)
        return
    open_file = gzip.open if target.suffix == ".gz" else open
    with open_file(target, "wt", encoding="utf-8", newline="") as file:
        if output_format == "csv" or target.name.endswith((".csv", ".csv.gz")):
            columns, rows = _tabulate_vehicles(elements)
            separator = scenario.options.get("output.column-separator", ";")[0]
            writer = csv.DictWriter(file, columns, delimiter=separator, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
            return
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<routes>\n')
        for element in elements:
            etree.cleanup_namespaces(element)
            etree.indent(element, "    ", level=1)
            file.write(f"    {etree.tostring(element, encoding='unicode')}\n")
        file.write("</routes>\n")


def list_overridden_options(scenario: Scenario) -> list[str]:
    """List the user's vehroute options that `write_user_vehroutes` cannot apply.

    Args:
        scenario: The scenario, with the user's output options.

    Returns:
        The options' full names.
    """
    flags = [f"vehroute-output.{flag}" for flag in INCOMPATIBLE_FLAGS if flag not in ("last-route", "sorted")]
    filters = [name for name in scenario.options if name.startswith("device.vehroute.")]
    return [*filter(scenario.is_enabled, flags), *filters]


def _filter_elements(scenario: Scenario, source: Path) -> Iterator[xml.Element]:
    keep_unfinished = scenario.is_enabled("vehroute-output.write-unfinished")
    last_route_only = scenario.is_enabled("vehroute-output.last-route")
    for element in xml.iterate_elements(source, "vType", "vehicle", "person", "container"):
        if element.tag == "vType" or keep_unfinished or "arrival" in element.attrib:
            copy = etree.fromstring(etree.tostring(element, with_tail=False))
            routes = copy.find("routeDistribution")
            if last_route_only and routes is not None:
                copy.replace(routes, routes[-1])
            yield copy


def _get_departure(element: xml.Element) -> float:
    """The sort key of an element: types come first, as does whatever has no departure time."""
    depart = element.get("depart", "")
    return parse_sumo_time(depart) if depart[:1].isdigit() else -1.0


def _tabulate_vehicles(elements: Iterator[xml.Element]) -> tuple[list[str], list[dict[str, str]]]:
    """The column names, and a row for each route of each vehicle, as in SUMO's tabular output."""
    rows = [
        {f"{part.tag}_{name}": value for part in (vehicle, route) for name, value in part.attrib.items()}
        for vehicle in elements
        if vehicle.tag == "vehicle"
        for route in vehicle.iter("route")
    ]
    return list(dict.fromkeys(name for row in rows for name in row)), rows

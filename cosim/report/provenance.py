"""The manifest as text: what was run, with which settings, and when the traffic changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cosim.report.formatting import format_count
from cosim.storage.manifest import Manifest


def format_overview(manifest: Manifest, trip_count: int) -> list[str]:
    """Describe a run or study for the report's header.

    Args:
        manifest: Its manifest.
        trip_count: The number of trips in all worlds.

    Returns:
        Short phrases: the kind, scenario, world, number of agents, number of trips and date.
    """
    mode = "live" if manifest.is_live else "replay"
    phrases = [f"{mode} study" if manifest.worlds else mode]
    if manifest.settings.get("connect"):
        phrases.append("a joined simulation")
    else:
        phrases.append(Path(manifest.settings["scenario"]).name)
    if manifest.world and not manifest.is_live:
        phrases.append(f"{manifest.world['kind']} world")
    date = manifest.started.partition("T")[0]
    return [*phrases, format_count(len(manifest.agents), "agent"), format_count(trip_count, "trip"), date]


def list_traffic_changes(manifest: Manifest) -> list[tuple[int, str]]:
    """List the scheduled changes of the traffic model.

    Args:
        manifest: The manifest, restricted to one world.

    Returns:
        For each change, the number of the trip at which it occurs, and a label.
    """
    world = manifest.world or {}
    changes = [(world.get("switch_at"), "other traffic")]
    if world.get("works"):
        works_start, works_end = world["works"]
        changes += [(works_start, "road works"), (works_end, "works end")]
    return [(trip, label) for trip, label in changes if trip]


def format_provenance(manifest: Manifest) -> dict[str, dict[str, str]]:
    """Format everything that is needed to reproduce a run or study.

    Args:
        manifest: Its manifest.

    Returns:
        Values by name, in sections by heading. Empty values and empty sections are omitted.
    """
    sections: dict[str, Mapping[str, Any]] = {}
    sections["Settings"] = {key: value for key, value in manifest.settings.items() if key != "agents"}
    for name, world in manifest.worlds.items():
        own_settings = {key: value for key, value in world.settings.items() if key not in manifest.settings}
        sections[f"World {name}"] = own_settings
    sections["Agents"] = {
        label: ", ".join(f"{name}={value}" for name, value in options.items()) or "no options"
        for label, options in manifest.agents.items()
    }
    earlier_versions = manifest.measured.get("earlier_versions", {})
    sections["Versions"] = {
        library: [version, *(f"earlier {earlier}" for earlier in earlier_versions.get(library, ()))]
        for library, version in manifest.versions.items()
    }
    sections["Inputs (SHA-256)"] = manifest.inputs
    formatted = {heading: _format_values(values) for heading, values in sections.items()}
    return {heading: values for heading, values in formatted.items() if values}


def _format_values(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in values.items()
        if value is not None and value != []
    }

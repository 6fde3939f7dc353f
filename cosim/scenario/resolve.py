"""Resolution of a scenario name, `.sumocfg` or network file to a `Scenario`."""

import tomllib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from cosim.errors import UserError, suggest_names
from cosim.io import files
from cosim.sumo.scenario import Scenario
lazy from cosim.scenario import fetch, town
lazy from cosim.sumo import config

SCENARIO_NAMES = ("town", "lust", "testbed")


def open_scenario(text: str, sumo_options: Sequence[str] = ()) -> Scenario:
    """Open a scenario. A built-in one is generated or fetched into the cache on first use.

    Args:
        text: One of `SCENARIO_NAMES`, `lust:VARIANT`, or the path of a `.sumocfg` or network file.
        sumo_options: SUMO arguments that override the configuration's options.

    Returns:
        The scenario. That of a network file or the testbed has no `config`.
    """
    name, _, variant = text.partition(":")
    if text == "testbed":
        return Scenario(text, None)
    if text == "town":
        path = town.generate_town(town.TownConfig(**_read_description(name)))
    elif name == "lust":
        path = fetch.fetch_scenario(fetch.GitSource.from_description(_read_description(name)), variant)
    elif not Path(text).suffix and not Path(text).exists():
        raise UserError(
            f"There is no scenario {text!r}. {suggest_names(text, SCENARIO_NAMES)} Or give a .sumocfg file."
        )
    else:
        path = files.require_file(text, "scenario")
        if path.name.lower().endswith((".xml", ".xml.gz")):
            return Scenario(text, path)
    return _open_config(text, path, sumo_options)


def open_simulation(text: str, sumo_options: Sequence[str]) -> Scenario:
    """Open a scenario that SUMO can simulate.

    Args:
        text: A built-in scenario's name, or the path of a `.sumocfg` file.
        sumo_options: SUMO arguments that override the configuration's options.

    Returns:
        A scenario with a `config`.
    """
    scenario = open_scenario(text, sumo_options)
    if not scenario.config:
        raise UserError(f"{text} has no traffic to simulate. Give town, lust or a .sumocfg, or use `cosim replay`.")
    return scenario


def _open_config(name: str, path: Path, sumo_options: Sequence[str]) -> Scenario:
    checksum = files.compute_checksum(path)
    options = config.read_config(path)
    overrides = config.resolve_options(sumo_options) if sumo_options else {}
    if "additional-files" in options and "additional-files" in overrides:  # SUMO would drop the configuration's
        overrides["additional-files"] = f"{options['additional-files']},{overrides['additional-files']}"
    options |= overrides
    if "net-file" not in options:
        raise UserError(f"{path} names no net-file. Is it a SUMO configuration?")
    scenario = Scenario(name, Path(options["net-file"]), options, path, overrides, checksum)
    for option in ("net-file", "additional-files", "load-state"):
        for required_path in scenario.get_paths(option):
            files.require_file(required_path, "scenario's file")
    return scenario


def _read_description(name: str) -> dict[str, Any]:
    return tomllib.loads((resources.files("cosim_scenarios") / f"{name}.toml").read_text("utf-8"))

"""Reading a study file: from TOML to agent specs, and to the settings of each world."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from itertools import product
from pathlib import Path
from typing import Any, Self

from cosim.errors import UserError, suggest_names
from cosim.hosting.spec import AgentSpec, parse_spec, parse_specs
from cosim.io import files
from cosim.run.settings import (
    ExecutionSettings,
    LiveSettings,
    ReplaySettings,
    StudyKeys,
    find_inapplicable_options,
    get_world_kind,
)
from cosim.scenario.resolve import SCENARIO_NAMES

SETTINGS_BY_MODE: dict[str, type[ReplaySettings | LiveSettings]] = {"replay": ReplaySettings, "live": LiveSettings}
OPTIONS = StudyKeys.get_options()
NAMES_BY_FLAG = {option.flag.removeprefix("--").replace("-", "_"): name for name, option in OPTIONS.items()}
PAIR_SOURCES = {name for name, option in OPTIONS.items() if option.is_pair_source}
FILE_KINDS = {name: option.file_kind for name, option in OPTIONS.items() if option.file_kind}


class ErrorCollector(list[str]):
    """The messages of all errors in a study, so that they are reported together."""

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Collect a `UserError` that the block raises, and continue after the block."""
        try:
            yield
        except UserError as error:
            self.append(str(error))

    def raise_errors(self, path: Path) -> None:
        """Raise one `UserError` with the distinct messages, if there are any.

        Args:
            path: The study file, which the error names.
        """
        messages = list(dict.fromkeys(self))
        if len(messages) == 1:
            raise UserError(f"{path}: {messages[0]}")
        if messages:
            raise UserError("\n  - ".join([f"{path} has {len(messages)} errors:", *messages]))


@dataclass(frozen=True)
class StudyFile:
    """The valid part of a study file."""

    path: Path
    mode: str
    agents: tuple[AgentSpec, ...]
    worlds: dict[str, ReplaySettings | LiveSettings]

    @classmethod
    def read(cls, path: Path, overrides: Mapping[str, Any], errors: ErrorCollector) -> Self:
        """Read and validate a study file.

        Args:
            path: The TOML file. The paths in it are relative to its directory.
            overrides: Values that replace the file's. Their paths are relative to the working directory.
            errors: Receives the message of each invalid key, agent or file name.

        Returns:
            The study, without the agents and worlds that are invalid.
        """
        file_values = _normalize_table(_read_toml(path), path.parent, errors)
        override_values = _normalize_table(overrides, Path.cwd(), errors)
        values = _merge_overrides(file_values, override_values)
        agent_directory = Path() if "agents" in override_values else path.parent
        agents = _parse_agents(values.pop("agents", StudyKeys.agents.default), agent_directory, errors)
        mode = values.pop("mode", StudyKeys.mode.default)
        if not isinstance(mode, str) or mode not in SETTINGS_BY_MODE:
            errors.append(f"There is no mode {mode!r}. {suggest_names(str(mode), SETTINGS_BY_MODE)}")
            return cls(path, StudyKeys.mode.default, agents, {})
        worlds = {}
        for name, world_values in _expand_worlds(values, mode, path.parent, errors).items():
            _check_files(world_values, errors)
            with errors.collect_errors():
                # If no agent is valid, a placeholder lets the other keys be checked.
                worlds[name] = SETTINGS_BY_MODE[mode].parse(**world_values, agents=agents or ("free-flow",))
        return cls(path, mode, agents, worlds)


def find_study(study: str | Path) -> Path:
    """Return the path of a study file.

    Args:
        study: A path, or the name of a study that is installed with cosim.
    """
    if Path(study).suffix or Path(study).is_file():
        return files.require_file(study, "study file")
    directory = Path(str(resources.files("cosim_scenarios") / "studies"))
    paths = {path.stem: path for path in directory.glob("*.toml")}
    name = str(study)
    if name not in paths:
        raise UserError(f"There is no study {name!r}. {suggest_names(name, paths)} Or give a .toml file.")
    return paths[name]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Strings need straight quotes, and paths forward slashes."
        ) from error
    if not table:
        raise UserError(f'{path} has no settings. Add at least one, such as agents = ["pooled", "ts"].')
    return table


def _normalize_table(table: Mapping[str, Any], base_directory: Path, errors: ErrorCollector) -> dict[str, Any]:
    """Return the table's values by Python keyword, with paths resolved against `base_directory`."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        if value is None:
            continue
        name = key.replace("-", "_")
        name = NAMES_BY_FLAG.get(name, name)
        if name in ExecutionSettings.get_options():
            errors.append(f"{key!r} is not a key of study files. Give `{name}` when you run the study.")
        elif name not in OPTIONS and name in LiveSettings.get_options():
            errors.append(f"A study takes no {key!r}. Leave it out, or use `cosim live` or `cosim replay`.")
        elif name in values:
            errors.append(f"{key!r} is given twice, in two spellings. Remove one.")
        elif isinstance(value, str | Path) and _is_path(name, str(value), base_directory):
            values[name] = base_directory / Path(value).expanduser()
        else:
            values[name] = value
    return values


def _is_path(name: str, value: str, base_directory: Path) -> bool:
    if name == "scenario":
        if value.partition(":")[0] in SCENARIO_NAMES:
            return False
        return bool(Path(value).suffix) or (base_directory / value).exists()
    if name == "pairs" and re.fullmatch(r"\s*-?\d+\s*", value):
        return False
    return name in FILE_KINDS


def _merge_overrides(file_values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the file's values with the overrides, which also replace any other way of naming the pairs."""
    discarded: set[str] = set()
    if overrides.keys() & PAIR_SOURCES:
        discarded |= PAIR_SOURCES
    if "origin" in overrides or isinstance(overrides.get("pairs"), Path):
        discarded.add("pair_seed")  # it applies only to drawn pairs
    return {name: value for name, value in file_values.items() if name not in discarded} | dict(overrides)


def _check_files(values: Mapping[str, Any], errors: ErrorCollector) -> None:
    for name, file_kind in FILE_KINDS.items():
        if isinstance(values.get(name), Path):
            with errors.collect_errors():
                files.require_file(values[name], file_kind)


def _parse_agents(entries: Any, base_directory: Path, errors: ErrorCollector) -> tuple[AgentSpec, ...]:
    if not isinstance(entries, list | tuple):
        entries = [entries]
    if not entries:
        errors.append("The list of agents is empty. Name one; see `cosim agents`.")
    specs = []
    for entry in entries:
        for spec in _expand_grid(entry, errors) if isinstance(entry, Mapping) else [entry]:
            with errors.collect_errors():
                specs.append(parse_spec(spec, base_directory))
    with errors.collect_errors():
        return parse_specs(specs)
    return ()


def _expand_grid(table: Mapping[str, Any], errors: ErrorCollector) -> list[str]:
    """Return a SPEC for every combination in a table such as `{ agent = "lin-ucb", nu = [1, 2] }`."""
    axes = {key: value if isinstance(value, list) else [value] for key, value in table.items()}
    empty_keys = [key for key, values in axes.items() if not values]
    if empty_keys:
        errors.append(f"A grid of agents has no value for {empty_keys[0]!r}. Give one, or leave the key out.")
    if "agent" not in axes:
        errors.append(f'The grid with the keys {", ".join(axes)} names no agent. Add agent = "NAME" to it.')
    agents = axes.pop("agent", [])
    return [
        _format_spec(str(agent), dict(zip(axes, values, strict=True)))
        for agent, *values in product(agents, *axes.values())
    ]


def _format_spec(agent: str, options: Mapping[str, Any]) -> str:
    """Append options to a SPEC, which may already have some."""
    if not options:
        return agent
    separator = "," if "=" in agent else ":"
    assignments = [
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in options.items()
    ]
    return agent + separator + ",".join(assignments)


def _expand_worlds(
    values: Mapping[str, Any], mode: str, base_directory: Path, errors: ErrorCollector
) -> dict[str, dict[str, Any]]:
    """Return each world's values: one world for each item of a list in `world`, and one for each `[worlds.NAME]`."""
    defaults = dict(values)
    tables: dict[str, dict[str, Any]] = {}
    if isinstance(defaults.get("world"), list | tuple):
        kinds = defaults.pop("world")
        tables = {str(kind): {"world": kind} for kind in kinds}
        if not kinds or len(tables) < len(kinds):
            errors.append("The list in `world` must name at least one world, and each only once.")
    for name, table in _read_world_tables(defaults.pop("worlds", {}), base_directory, errors).items():
        if name in tables or not re.fullmatch(r"\w[\w.-]*", name):
            errors.append(f"The world {name!r} needs a unique name, made of letters, digits, dots and dashes.")
        tables[name] = table
    if not tables:
        name = "live" if mode == "live" else str(get_world_kind(defaults.get("world"), defaults.get("scenario")))
        tables[name] = {}
    for key in defaults:
        if all(key in table for table in tables.values()):
            errors.append(f"{key!r} has no effect, because every world sets its own. Remove one or the other.")
    inherited = {name: _select_inherited(defaults, table) for name, table in tables.items()}
    applicable_keys = {key for world_values in inherited.values() for key in world_values}
    # A key that applies to no world goes to all of them, so that their settings reject it with the reason.
    unused = {key: value for key, value in defaults.items() if key not in applicable_keys}
    return {name: inherited[name] | unused | table for name, table in tables.items()}


def _read_world_tables(tables: Any, base_directory: Path, errors: ErrorCollector) -> dict[str, dict[str, Any]]:
    """Return the normalized `[worlds.NAME]` tables, without the keys that a single world may not set."""
    if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
        errors.append('Write several worlds as world = ["linear", "kde"], or as tables [worlds.NAME].')
        return {}
    normalized = {name: _normalize_table(table, base_directory, errors) for name, table in tables.items()}
    for name, values in normalized.items():
        for key, option in OPTIONS.items():
            if option.is_shared_by_worlds and key in values:
                errors.append(f"All worlds share {key!r}. Move it from [worlds.{name}] to above the first table.")
                del values[key]
    return normalized


def _select_inherited(defaults: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """Return the top-level values that apply to the world with this table."""
    merged = defaults | table
    world_kind = get_world_kind(merged.get("world"), merged.get("scenario"))
    inapplicable = find_inapplicable_options(world_kind, "works" in merged)
    return {key: value for key, value in defaults.items() if key not in inapplicable}

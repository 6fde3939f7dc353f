"""Parsing a SPEC such as `ts:informed=true` or `mine.py:Cautious`, and creating its agent."""

import hashlib
import inspect
import re
import sys
import traceback
import types
from annotationlib import Format
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import numpy as np

from cosim.core.agent import Agent
from cosim.errors import UserError, suggest_names
from cosim.hosting.modules import collect_sources, load_module
from cosim.hosting.options import get_options, parse_options
from cosim.io import files
from cosim.network.graph import Network


@cache
def get_registry() -> dict[str, EntryPoint]:
    """Return the entry point of each installed agent, by name."""
    return {entry_point.name: entry_point for entry_point in entry_points(group="cosim.agents")}


@dataclass(frozen=True)
class AgentSpec:
    """An agent with validated options. It contains the user's source code, so it also works on another machine.

    Attributes:
        label: The SPEC as the user wrote it.
        name: A registered name, or a class name.
        options: The options that the SPEC sets.
        file: The user's agent file.
        sources: The content of `file` and of the local modules that it imports, by path.
        given: A class passed in from Python.
        remote: The agent's name on the broker.
        load: A checkpoint, or a directory that contains checkpoints.
        checkpoint_paths: The checkpoint of each learner, by seed and pair number (None for a fleet).
        loaded_options: The options stored in those checkpoints. Where they differ, a list of the distinct values.
    """

    label: str
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None
    sources: Mapping[Path, bytes] = field(default_factory=dict)
    given: type[Agent] | None = None
    remote: str | None = None
    load: Path | None = None
    checkpoint_paths: Mapping[tuple[int, int | None], Path] = field(default_factory=dict)
    loaded_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def agent_class(self) -> type[Agent]:
        """The class, loaded on first use."""
        if self.file:
            return _get_agent_class(_load_agent_module(self.file, self.sources), self.name)
        return self.given or get_registry()[self.name].load()

    @property
    def source_checksums(self) -> dict[Path, str]:
        """The SHA-256 of each of `sources`."""
        return {path: hashlib.sha256(source).hexdigest() for path, source in self.sources.items()}

    def resolve_options(self) -> dict[str, Any]:
        """Return the value of every option: that of the checkpoints, or else of the SPEC, or else the default."""
        if self.remote:
            return {}
        defaults = {name: option.default for name, option in get_options(self.agent_class).items()}
        return {**defaults, **self.options, **self.loaded_options}

    def create_agent(self, network: Network, rng: np.random.Generator) -> Agent:
        """Create a learner with `options`, and without a checkpoint.

        Args:
            network: The road network.
            rng: The learner's random generator.

        Returns:
            An instance of the agent's class.
        """
        agent_class = self.agent_class
        parameters = inspect.signature(agent_class, annotation_format=Format.FORWARDREF).parameters
        accepts_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        keywords = {name: value for name, value in self.options.items() if accepts_any or name in parameters}
        agent = agent_class.__new__(agent_class)
        vars(agent).update({name: value for name, value in self.options.items() if name not in keywords})
        agent_class.__init__(agent, network, rng, **keywords)
        return agent


def parse_spec(spec: str | type[Agent] | AgentSpec, base: Path = Path()) -> AgentSpec:
    """Parse and validate a SPEC.

    Args:
        spec: A SPEC, an agent class, or an already parsed SPEC.
        base: The directory that relative paths start from.

    Returns:
        The agent with its options.
    """
    if isinstance(spec, AgentSpec):
        return spec
    if isinstance(spec, type) and issubclass(spec, Agent):
        return AgentSpec(spec.__name__, spec.__name__, parse_options(spec, {}, spec.__name__), given=spec)
    if not isinstance(spec, str):
        raise UserError(f"{spec!r} is not an agent. Give a SPEC, or a subclass of cosim.Agent (not an instance).")
    file = None
    remainder = spec.strip()
    file_match = re.fullmatch(r"(.+?\.py)(?::(.*))?", remainder)
    if file_match:
        file = files.require_file(base / file_match[1], "agent file")
        remainder = file_match[2] or ""
    name, _, option_text = remainder.partition(":")
    values = _split_options(option_text, spec)
    if name == "remote" and not file:
        if list(values) != ["name"] or not values["name"]:
            raise UserError(f"Agent {spec!r} takes only a name: remote:name=NAME. Give options to `cosim agent`.")
        return AgentSpec(spec, name, remote=values["name"])
    if not file and name not in get_registry():
        raise UserError(f"There is no agent {name!r}. {suggest_names(name, get_registry())}")
    parsed = AgentSpec(spec, name, file=file, sources=collect_sources(file) if file else {})
    parsed.agent_class.check_requirements()
    load = (base / Path(values.pop("load")).expanduser()).absolute() if "load" in values else None
    return replace(parsed, options=parse_options(parsed.agent_class, values, spec), load=load)


def parse_specs(specs: Iterable[str | type[Agent] | AgentSpec], base: Path = Path()) -> tuple[AgentSpec, ...]:
    """Parse the agents of a run, whose labels must be distinct.

    Args:
        specs: Values that `parse_spec` accepts.
        base: The directory that relative paths start from.

    Returns:
        The agents, in the same order.
    """
    parsed = tuple(parse_spec(spec, base) for spec in specs)
    for label, count in Counter(spec.label for spec in parsed).items():
        if count > 1:
            raise UserError(f"Agent {label!r} is given {count} times. For repetitions, use `seeds`.")
    return parsed


def describe_failure(error: BaseException) -> str:
    """Describe an exception from an agent's code in one line.

    Args:
        error: The exception, with its traceback.

    Returns:
        Its type and message, and the innermost source location outside this package and the installed libraries.
    """
    excluded_prefixes = (str(Path(__file__).parent), sys.prefix, sys.base_prefix, "<")
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [frame for frame in frames if not frame.filename.startswith(excluded_prefixes)]
    location = f" ({user_frames[-1].filename}, line {user_frames[-1].lineno})" if user_frames else ""
    return f"{type(error).__name__}: {error}{location}"


def _split_options(text: str, spec: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for item in re.split(r",(?=\s*[\w-]+\s*=)", text) if text else ():
        name, separator, value = item.partition("=")
        name = name.strip().replace("-", "_")
        if not separator or name in options:
            raise UserError(f"Agent {spec!r} has {item!r} among its options. Write each once, as key=value,key=value.")
        options[name] = value.strip()
    return options


def _load_agent_module(file: Path, sources: Mapping[Path, bytes]) -> types.ModuleType:
    try:
        return load_module(file, sources)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise UserError(f"The agent file {file} cannot be run: {describe_failure(error)}") from error


def _get_agent_class(module: types.ModuleType, name: str) -> type[Agent]:
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Agent) and value is not Agent
    }
    if name not in classes:
        raise UserError(
            f"{module.__file__} has no subclass of cosim.Agent named {name!r}; write FILE.py:Class. "
            + suggest_names(name, classes)
        )
    return classes[name]

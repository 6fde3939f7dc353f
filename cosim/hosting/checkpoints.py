"""Saving learners, and matching each learner of a run to the checkpoint that it loads."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cosim.core.agent import Agent
from cosim.core.events import LearnerStarted
from cosim.errors import UserError
from cosim.hosting.checkpoint_file import CheckpointHeader, read_header, read_state, write_checkpoint
from cosim.hosting.spec import AgentSpec
from cosim.io import files
from cosim.network.graph import Network
from cosim.network.pairs import Pair
lazy from cosim.io import csv_tables

# A seed, with the edge ids of an origin and a destination, or a pair number if those are unknown, or None for a fleet.
type _Key = tuple[int, tuple[str, str] | int | None]


class CheckpointIndex:
    """The checkpoints at `spec.load` that have the SPEC's agent and options. Each header is read once.

    Args:
        spec: An agent with `load`.
        network: The network of the run that loads them.

    Attributes:
        headers: The header of each checkpoint, by path.
    """

    def __init__(self, spec: AgentSpec, network: Network) -> None:
        assert spec.load
        self.headers = _read_matching_headers(spec)
        self._spec = spec
        self._network = network
        self._is_directory = spec.load.is_dir()
        # For each key: the paths of each saved pair number in ascending order, and the rank of each loading number.
        self._paths: defaultdict[_Key, list[list[Path]]] = defaultdict(list)
        self._ranks: defaultdict[_Key, dict[int | None, int]] = defaultdict(dict)
        if self._is_directory:
            self._index_directory(spec.load)

    def find_checkpoint(self, seed: int, pair: Pair | None) -> Path:
        """Find a learner's checkpoint: the one with its seed, origin and destination, or else that seed's fleet.

        If a pair is listed several times, its k-th learner gets the k-th checkpoint, so query pairs in ascending order.

        Args:
            seed: The learner's seed.
            pair: Its pair; None for a fleet.

        Returns:
            The checkpoint's path. If `spec.load` is a file, every learner gets that one.
        """
        paths = self._match_learner(seed, pair) if self._is_directory else list(self.headers)
        if len(paths) != 1:
            spec = self._spec
            learner = f" for seed {seed} and {self._describe_pair(pair)}" if self._is_directory else ""
            raise UserError(
                f"{spec.load} holds {len(paths) or 'no'} saved {spec.name!r} agents with the options of {spec.label!r}"
                f"{learner}. Train one with `save`, or name the file to load."
            )
        if self.headers[paths[0]].network != self._network.fingerprint:
            raise UserError(f"The agent in {paths[0]} was trained on another network. Train one on this network.")
        return paths[0]

    def _index_directory(self, directory: Path) -> None:
        lacks_edge_ids = any(header.pair is not None and header.origin is None for header in self.headers.values())
        stored_pairs = _read_stored_pairs(directory, self._network) if lacks_edge_ids else {}
        groups: defaultdict[tuple[_Key, int], list[Path]] = defaultdict(list)
        for path, header in self.headers.items():
            for key in _list_header_keys(header, stored_pairs):
                groups[key, header.pair or 0].append(path)
        for key, pair_number in sorted(groups, key=lambda group: group[1]):
            self._paths[key].append(groups[key, pair_number])

    def _match_learner(self, seed: int, pair: Pair | None) -> list[Path]:
        keys: list[_Key] = []
        if pair is not None:
            edge_ids = self._network.edge_ids
            origins = [origin for origin in (pair.origin, pair.drawn_origin) if origin is not None]
            keys = [(seed, (edge_ids[origin], edge_ids[pair.destination])) for origin in origins]
            keys.append((seed, pair.number))
        for key in (*keys, (seed, None)):
            if key in self._paths:
                ranks = self._ranks[key]
                rank = ranks.setdefault(pair.number if pair else None, len(ranks))
                return self._paths[key][rank % len(self._paths[key])]
        # Checkpoints of another network match no pair. Returning one lets the caller report that cause.
        is_other_network = all(header.network != self._network.fingerprint for header in self.headers.values())
        return list(self.headers)[:1] if is_other_network else []

    def _describe_pair(self, pair: Pair | None) -> str:
        if pair is None:
            return "a fleet"
        edge_ids = self._network.edge_ids
        return f"pair {pair.number}, from {edge_ids[pair.origin]!r} to {edge_ids[pair.destination]!r}"


def resolve_checkpoints(
    spec: AgentSpec, network: Network, seeds: Iterable[int], pairs: Sequence[Pair], fleet: bool
) -> AgentSpec:
    """Find the checkpoint of every learner of a run.

    Args:
        spec: The agent. Without `load`, it is returned unchanged.
        network: The run's network.
        seeds: The run's seeds.
        pairs: The run's pairs, in ascending order of their numbers.
        fleet: Whether one learner serves all pairs.

    Returns:
        The agent with `checkpoint_paths` and `loaded_options`.
    """
    if not spec.load:
        return spec
    index = CheckpointIndex(spec, network)
    served_pairs: Sequence[Pair | None] = [None] if fleet else pairs
    paths = {
        (seed, pair.number if pair else None): index.find_checkpoint(seed, pair)
        for seed in seeds
        for pair in served_pairs
    }
    options = _merge_options(index.headers[path] for path in paths.values())
    return replace(spec, checkpoint_paths=paths, loaded_options=options)


def resolve_loaded_options(spec: AgentSpec) -> AgentSpec:
    """Read the options of all checkpoints that an agent may load, for a host that does not know the run's learners.

    Args:
        spec: The agent. Without `load`, it is returned unchanged.

    Returns:
        The agent with `loaded_options`.
    """
    if not spec.load:
        return spec
    return replace(spec, loaded_options=_merge_options(_read_matching_headers(spec).values()))


def check_savable(spec: AgentSpec) -> None:
    """Raise `UserError` if an agent does not implement `state`.

    Args:
        spec: The agent.
    """
    if spec.agent_class.state is Agent.state:
        raise UserError(f"Agent {spec.label!r} cannot be saved. Give it the methods state() and restore(state).")


def save_checkpoint(
    agent: Agent, spec: AgentSpec, learner: LearnerStarted, directory: Path, pair: Pair | None = None
) -> None:
    """Save a learner.

    Args:
        agent: The learner's instance.
        spec: The agent that it was created from.
        learner: Its seed and pair number.
        directory: Receives the file.
        pair: Its pair; None for a fleet.
    """
    edge_ids = agent.network.edge_ids
    header = CheckpointHeader(
        network=agent.network.fingerprint,
        agent=spec.name,
        options={name: getattr(agent, name, value) for name, value in spec.resolve_options().items()},
        seed=learner.seed,
        pair=learner.pair,
        origin=edge_ids[pair.origin] if pair else None,
        destination=edge_ids[pair.destination] if pair else None,
        drawn_origin=edge_ids[pair.drawn_origin] if pair and pair.drawn_origin is not None else None,
        rng=json.dumps(agent.rng.bit_generator.state),
    )
    scope = "fleet" if learner.pair is None else f"pair{learner.pair}"
    name = f"{re.sub(r'\W+', '-', spec.name)}-{files.compute_digest(spec.label)[:6]}-{scope}-seed{learner.seed}.npz"
    write_checkpoint(directory / name, header, agent.state())


def load_checkpoint(
    path: Path, spec: AgentSpec, network: Network, learner: LearnerStarted, rng: np.random.Generator
) -> tuple[Agent, AgentSpec]:
    """Create a learner from a checkpoint, with the checkpoint's options.

    Args:
        path: The checkpoint.
        spec: The agent.
        network: The run's network.
        learner: The new learner.
        rng: Its generator, which resumes from the saved state if the seed and the pair number are the same.

    Returns:
        The instance, and `spec` with the options that the instance was created with.
    """
    header = read_header(path)
    loaded_spec = replace(spec, options=header.options, loaded_options={})
    agent = loaded_spec.create_agent(network, rng)
    agent.restore(read_state(path))
    if (header.seed, header.pair) == (learner.seed, learner.pair):
        rng.bit_generator.state = json.loads(header.rng)
    return agent, loaded_spec


def _read_matching_headers(spec: AgentSpec) -> dict[Path, CheckpointHeader]:
    assert spec.load
    is_directory = spec.load.is_dir()
    paths = sorted(spec.load.glob("agents/*.npz")) if is_directory else [files.require_file(spec.load, "saved agent")]
    headers = {path: read_header(path) for path in paths}
    return {
        path: header
        for path, header in headers.items()
        if header.agent == spec.name and spec.options.items() <= header.options.items()
    }


def _merge_options(headers: Iterable[CheckpointHeader]) -> dict[str, Any]:
    """Return each option's value, or the list of its distinct values if the checkpoints differ."""
    distinct: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for header in headers:
        for name, value in header.options.items():
            distinct[name][repr(value)] = value
    merged = {name: list(values.values()) for name, values in distinct.items()}
    return {name: values[0] if len(values) == 1 else values for name, values in merged.items()}


def _list_header_keys(header: CheckpointHeader, stored_pairs: dict[int, tuple[str, str]]) -> list[_Key]:
    if header.pair is None:
        return [(header.seed, None)]
    if header.destination is None:
        return [(header.seed, stored_pairs.get(header.pair, header.pair))]
    origins = [origin for origin in (header.origin, header.drawn_origin) if origin is not None]
    return [(header.seed, (origin, header.destination)) for origin in origins]


def _read_stored_pairs(directory: Path, network: Network) -> dict[int, tuple[str, str]]:
    """Read the edge ids that formats 1 and 2 lack from `pairs.csv`, which `cosim agent` does not write."""
    directory = directory.resolve()
    path = directory / "pairs.csv"
    if not path.is_file() and directory.parent.name == "saved":  # a study's saved/WORLD
        path = directory.parents[1] / "pairs.csv"
    if not path.is_file():
        return {}
    pairs = {}
    for _, number, *cells in csv_tables.read_csv(path, ("pair", "origin", "destination")).itertuples():
        # A leading apostrophe keeps an id such as -12 as text in a spreadsheet.
        origin, destination = (cell if cell in network.index else cell.removeprefix("'") for cell in cells)
        pairs[int(number)] = (origin, destination)
    return pairs

"""A run's inputs, resolved and checked before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from cosim.core.job import Job
from cosim.errors import UserError
from cosim.hosting import checkpoints
from cosim.hosting.spec import AgentSpec
from cosim.io import files
from cosim.io.snapshot import verify_checksum
from cosim.network.graph import Network
from cosim.network.pairs import Pair, create_pair, draw_pairs, read_pairs
from cosim.run.broker import check_broker
from cosim.run.settings import DEFAULT_PAIRS, LiveSettings, RunSettings, check_run_size


@dataclass(frozen=True)
class Plan:
    """What a run's trips depend on.

    Attributes:
        settings: The run's settings.
        network: The network of the probes' vehicle class.
        agents: The agents, with their checkpoints resolved.
        pairs: The origin-destination pairs.
        inputs: The SHA-256 of every input file, taken before the file was read.
        scenario_files: Those of `inputs` that belong to the scenario.
    """

    settings: RunSettings
    network: Network
    agents: tuple[AgentSpec, ...]
    pairs: tuple[Pair, ...]
    inputs: Mapping[Path, str]
    scenario_files: tuple[Path, ...] = ()

    @classmethod
    def create(
        cls,
        settings: RunSettings,
        agents: tuple[AgentSpec, ...],
        network: Network,
        inputs: Mapping[Path, str],
        *,
        defer_checkpoints: bool = False,
    ) -> Self:
        """Resolve the pairs and checkpoints, and check the agents and the broker.

        Args:
            settings: The run's settings.
            agents: The parsed `settings.agents`.
            network: The scenario's network.
            inputs: The checksums of the scenario's files, taken before `network` was read.
            defer_checkpoints: Leave `resolve_checkpoints` to the caller, who may still change the pairs.

        Returns:
            The plan.
        """
        check_broker(settings, agents)
        checksums = dict(inputs)
        if isinstance(settings.pairs, Path):
            checksums[settings.pairs] = files.compute_checksum(files.require_file(settings.pairs, "pairs file"))
        pairs = tuple(_resolve_pairs(settings, network))
        for path, checksum in checksums.items():
            verify_checksum(path, checksum)
        check_run_size(len(pairs), settings.seeds)
        for recording in (settings.recording, getattr(settings, "switch_to", None)):
            if recording:
                checksums[recording] = files.compute_checksum(files.require_file(recording, "recording"))
        for spec in agents:
            _check_agent_settings(spec, settings)
            checksums |= spec.source_checksums
        plan = cls(settings, network, agents, pairs, checksums, tuple(inputs))
        return plan if defer_checkpoints else plan.resolve_checkpoints()

    def resolve_checkpoints(self) -> Self:
        """Return the plan with a checkpoint for each learner of the agents that load one."""
        settings = self.settings
        agents = tuple(
            checkpoints.resolve_checkpoints(spec, self.network, settings.seed_range, self.pairs, settings.fleet)
            for spec in self.agents
        )
        paths = dict.fromkeys(path for spec in agents for path in spec.checkpoint_paths.values())
        return replace(
            self, agents=agents, inputs={**self.inputs, **{path: files.compute_checksum(path) for path in paths}}
        )

    def split_jobs(self, trips: int) -> list[Job]:
        """List the smallest jobs that do not depend on each other.

        Args:
            trips: The number of trips for each agent, pair and seed.

        Returns:
            The jobs, seed by seed. A live job is one simulation, repeated for each day.
        """
        settings = self.settings
        if isinstance(settings, LiveSettings):
            agents_interact = not settings.isolate
            pairs_interact = True
        else:
            agents_interact = settings.share
            pairs_interact = settings.share or settings.fleet
        labels = tuple(spec.label for spec in self.agents)
        agent_groups = [labels] if agents_interact else [(label,) for label in labels]
        pair_groups = [self.pairs] if pairs_interact else [(pair,) for pair in self.pairs]
        return [
            Job(agents, pairs, seed, trips, settings.fleet, settings.share)
            for seed in settings.seed_range
            for pairs in pair_groups
            for agents in agent_groups
        ]


def _resolve_pairs(settings: RunSettings, network: Network) -> list[Pair]:
    if settings.origin is not None and settings.destination is not None:
        return [create_pair(network, 0, settings.origin, settings.destination)]
    if isinstance(settings.pairs, Path):
        return read_pairs(network, settings.pairs)
    return draw_pairs(network, settings.pairs or DEFAULT_PAIRS, settings.pair_seed)


def _check_agent_settings(spec: AgentSpec, settings: RunSettings) -> None:
    if spec.remote and not settings.broker:
        raise UserError(f"Agent {spec.label!r} is reached through a broker. Set `broker` to mqtt://HOST.")
    if settings.save and not spec.remote:
        checkpoints.check_savable(spec)

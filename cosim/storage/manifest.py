"""`run.json`: the settings, inputs, library versions and status of a run or study."""

import json
import platform
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from cosim.analysis.design import ExperimentDesign
from cosim.core.events import RunStatus
from cosim.errors import UserError, suggest_names
from cosim.io import files
from cosim.network.graph import Network

FORMAT = 2
MANIFEST_FILE = "run.json"
NETWORK_FILE = "network.npz"
LIBRARIES = (
    "bandit-cosim",
    "eclipse-sumo",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "xgboost-cpu",
    "xgboost",
    "torch",
)


def _format_current_time() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


class StudyWorld(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """One world of a study. Each alias is a key of `run.json`, and must not change.

    Attributes:
        settings: The world's settings, by stored key.
        world: Its traffic specification, or None if each simulation is scored against its own traffic.
        facts: Everything that its trips depend on besides agent, pair and seed. A file is given by its checksum.
        key: The prefix of its parts' names.
        measured: Values measured in this world's jobs.
    """

    settings: dict[str, Any] = Field(alias="settings")
    world: dict[str, Any] | None = Field(alias="world")
    facts: dict[str, Any] = Field(alias="facts")
    key: str = Field(alias="key")
    measured: dict[str, Any] = Field(alias="measured", default_factory=dict)


class Manifest(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The content of `run.json`. Each alias is a key of that file, and must not change.

    Attributes:
        format: The version of the directory's format.
        kind: `live`, `replay` or `study`.
        status: Remains `running` if the process was killed.
        error: The message of the error that ended the run.
        started: The start time, in ISO 8601.
        settings: The settings, by stored key.
        agents: Each agent's options, including defaults, by label.
        world: The traffic specification, or None if each simulation is scored against its own traffic.
        network: The network's fingerprint.
        inputs: The SHA-256 checksum of each input, by path.
        versions: The version of Python and of each library.
        measured: Values measured during the run, such as the probes' share of the traffic.
        worlds: A study's worlds, by name.
        sources: In a study, a digest of each agent's code and options.
        simulations: A glob pattern for the directories with SUMO's files. It is not stored.
    """

    format: int = Field(alias="format", default=FORMAT)
    kind: str = Field(alias="kind")
    status: RunStatus = Field(alias="status")
    error: str | None = Field(alias="error", default=None)
    started: str = Field(alias="started", default_factory=_format_current_time)
    settings: dict[str, Any] = Field(alias="settings")
    agents: dict[str, dict[str, Any]] = Field(alias="agents")
    world: dict[str, Any] | None = Field(alias="world", default=None)
    network: str = Field(alias="network")
    inputs: dict[str, str] = Field(alias="inputs")
    versions: dict[str, str] = Field(alias="versions")
    measured: dict[str, Any] = Field(alias="measured", default_factory=dict)
    worlds: dict[str, StudyWorld] = Field(alias="worlds", default_factory=dict)
    sources: dict[str, str] = Field(alias="sources", default_factory=dict)
    simulations: str = Field(default="sumo", exclude=True)

    @property
    def is_live(self) -> bool:
        """Whether this is a live run or a live study."""
        return self.settings.get("mode", self.kind) == "live"

    @property
    def is_incomplete(self) -> bool:
        """Whether the run is in progress, was killed or was interrupted."""
        return self.status in ("running", "interrupted")

    @property
    def world_names(self) -> list[str | None]:
        """The names of a study's worlds. A run has one world, whose name is None."""
        return [*self.worlds] or [None]

    def select_world(self, name: str | None) -> Self:
        """Restrict the manifest to one world.

        Args:
            name: The world's name. It may be None if there is only one world.

        Returns:
            A manifest whose `settings`, `world`, `measured` and `simulations` are those of that world.
        """
        if name is None:
            if not self.worlds:
                return self
            if len(self.worlds) > 1:
                raise UserError(f"The study has several worlds. Set `world` to one of: {', '.join(self.worlds)}.")
            [name] = self.worlds
        if name not in self.worlds:
            raise UserError(f"There is no world {name!r} here. {suggest_names(name, self.worlds)}")
        selected = self.worlds[name]
        update = {
            "settings": self.settings | selected.settings,
            "world": selected.world,
            "measured": self.measured | selected.measured,
            "simulations": f"parts/{selected.key}-*/sumo",
        }
        return self.model_copy(update=update)

    def get_design(self) -> ExperimentDesign:
        """Derive the experiment's design.

        Returns:
            The design. Seeds are resampled if the pairs of any world are not independent, and pairs otherwise.
        """
        world_manifests = [self] if self.world else [self.select_world(name) for name in self.world_names]
        resamples_seeds = any(manifest._requires_seed_resampling() for manifest in world_manifests)
        return ExperimentDesign(
            is_live=self.is_live,
            resample="seed" if resamples_seeds else "pair",
            trip_count=None if self.is_live else self.settings.get("trips"),
            is_incomplete=self.is_incomplete,
        )

    def write(self, directory: Path) -> None:
        """Write `run.json` atomically.

        Args:
            directory: The output directory.
        """
        with files.write_atomically(directory / MANIFEST_FILE) as temporary_path:
            temporary_path.write_text(self.model_dump_json(indent=2, fallback=repr) + "\n", "utf-8")

    def _requires_seed_resampling(self) -> bool:
        """Pairs that share a simulation, a learner or feedback are dependent. Each testbed seed is a new problem."""
        is_testbed = self.world is not None and self.world.get("kind") == "testbed"
        return self.is_live or is_testbed or bool(self.settings.get("fleet") or self.settings.get("share"))


def get_versions() -> dict[str, str]:
    """Look up the versions that can affect results.

    Returns:
        The version of Python and of each installed library in `LIBRARIES`.
    """
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        for distribution in metadata.distributions(name=name):
            versions[name] = distribution.version
    return versions


def read_manifest(directory: Path) -> Manifest:
    """Read `run.json`, in this format or an earlier one.

    Args:
        directory: The output directory of a run or study.

    Returns:
        The manifest.
    """
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise UserError(
            f"{directory} is not a run directory: it has no {MANIFEST_FILE}. "
            "Give the output directory of a run or study."
        )
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise UserError(f"{directory} was written in format {fields['format']} by a newer cosim. Upgrade cosim.")
        return Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or was not written by cosim. Restore it from a copy.") from error


def read_network(directory: Path) -> Network:
    """Read the network that is stored with the trips.

    Args:
        directory: The output directory of a run or study.

    Returns:
        The network.
    """
    return Network.load(files.require_file(directory / NETWORK_FILE, "run's network"))

"""Every option of the commands, the Python functions and study files, each declared once.

The small classes are groups of options. A command's class inherits the groups that it accepts, so the group in which an
option is declared also decides whether a study and `ReplayEnv` accept it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

lazy from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from cosim.bus.config import DEFAULT_RUN_NAME
from cosim.errors import UserError
from cosim.run.option import Condition, Option, declare_option
from cosim.run.option_types import (
    MAX_SEED,
    AgentInput,
    AgentList,
    File,
    PairSource,
    Seed,
    SeedCount,
    Text,
    TextList,
    Time,
    TripCount,
    TripRange,
    WorksInput,
    WorldKind,
)
from cosim.run.settings_base import Settings
from cosim.traffic import rules
from cosim.traffic.rules import Bandwidth, Unrecorded

DEFAULT_PAIRS = 2
DEFAULT_DEADLINE = 60.0  # seconds
MAX_PAIR_SEEDS = 100_000  # pairs x seeds


def check_run_size(pair_count: int, seed_count: int) -> None:
    """Raise `UserError` if pairs x seeds exceeds `MAX_PAIR_SEEDS`.

    Args:
        pair_count: The number of origin-destination pairs.
        seed_count: The number of seeds.
    """
    if pair_count * seed_count > MAX_PAIR_SEEDS:
        raise UserError(
            f"`pairs` ({pair_count:,}) x `seeds` ({seed_count:,}) must be at most {MAX_PAIR_SEEDS:,}. "
            "Split the seeds over several runs with `seed`."
        )


def get_world_kind(world: Any, scenario: Any) -> Any:
    """Return the kind of world that a replay uses.

    Args:
        world: The value of `world`, or None for the scenario's default.
        scenario: The value of `scenario`.
    """
    return world or ("testbed" if scenario == "testbed" else "kde")


def find_inapplicable_options(world_kind: Any, has_works: bool) -> dict[str, str]:
    """Find the options that have no effect in a replay.

    Args:
        world_kind: The result of `get_world_kind`.
        has_works: Whether the replay has road works.

    Returns:
        The reason for each, by Python keyword.
    """
    reasons: dict[Condition | None, str] = {}
    if world_kind == "kde":
        reasons[Condition.SYNTHETIC_WORLD] = "in the kde world, whose variance comes from the recording"
    else:
        reasons[Condition.KDE_WORLD] = f"in the {world_kind} world, which uses no recording"
    if not has_works:
        reasons[Condition.ROAD_WORKS] = "without `works`"
    options = ReplayWorldSettings.get_options()
    return {name: reasons[option.condition] for name, option in options.items() if option.condition in reasons}


class ScenarioSettings(Settings):
    """The scenario and the vehicle type."""

    scenario: Option[str | Path, Text] = declare_option(
        "town, lust or a .sumocfg file. A replay also takes testbed or a .net.xml[.gz] file.",
        default="town",
        kw_only=False,
        metavar="SCENARIO",
        is_result_setting=False,
        is_shared_by_worlds=True,
    )
    vtype: Option[str, Text | None] = declare_option(
        "The scenario's vehicle type that probes copy. Its vehicle class selects the edges and the recorded vehicles.",
        default=None,
        metavar="ID",
        is_shared_by_worlds=True,
    )


class WorldSettings(ScenarioSettings):
    """The origin-destination pairs, and the recording that regret is measured against."""

    pairs: Option[int | str | Path, PairSource | None] = declare_option(
        "A CSV file of origins and destinations, or the number of pairs to draw.",
        default=None,
        default_description=str(DEFAULT_PAIRS),
        metavar="FILE|N",
        is_result_setting=False,
        is_shared_by_worlds=True,
        is_study_flag=True,
        is_pair_source=True,
        file_kind="pairs file",
    )
    pair_seed: Option[int, Seed] = declare_option(
        "The seed for drawing pairs.", default=0, metavar="S", is_result_setting=False, is_shared_by_worlds=True
    )
    origin: Option[str | int, Text | None] = declare_option(
        "The origin of a single pair: an edge id or lon,lat.",
        default=None,
        flag="--from",
        metavar="LOCATION",
        is_result_setting=False,
        is_shared_by_worlds=True,
        is_pair_source=True,
    )
    destination: Option[str | int, Text | None] = declare_option(
        "The destination of a single pair: an edge id or lon,lat.",
        default=None,
        flag="--to",
        metavar="LOCATION",
        is_result_setting=False,
        is_shared_by_worlds=True,
        is_pair_source=True,
    )
    recording: Option[str | Path, File | None] = declare_option(
        "A Parquet or CSV recording of edge times, to which the KDE is fitted.",
        default=None,
        default_description="the scenario's own traffic",
        metavar="FILE",
        is_result_setting=False,
        is_study_flag=True,
        file_kind="recording",
        condition=Condition.KDE_WORLD,
    )
    bandwidth: Option[Bandwidth, Bandwidth] = declare_option(
        "The rule for the KDE's bandwidth in time: cv or silverman.",
        default=rules.DEFAULT_BANDWIDTH,
        metavar="RULE",
        is_study_flag=True,
        condition=Condition.KDE_WORLD,
    )
    unrecorded: Option[Unrecorded, Unrecorded] = declare_option(
        "The travel time of an edge without records: estimate or free-flow.",
        default=rules.DEFAULT_UNRECORDED,
        metavar="RULE",
        is_study_flag=True,
        condition=Condition.KDE_WORLD,
    )

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if (self.origin is None) != (self.destination is None):
            raise UserError("Give both `origin` and `destination`, or neither.")
        if self.origin is not None and self.pairs is not None:
            raise UserError("Give either `pairs`, or `origin` and `destination`.")
        if self.origin is not None or isinstance(self.pairs, Path):
            self._reject_unused(["pair_seed"], "on pairs from `origin` and `destination` or from a file")


class AgentSettings(WorldSettings):
    """The agents, their seeds, and what their learners share."""

    agents: Option[AgentInput | Sequence[AgentInput], AgentList] = declare_option(
        "An agent: NAME or FILE.py:Class, then :key=value,... `cosim agents` lists them. Python also takes classes.",
        default=("pooled", "free-flow"),
        flag="--agent",
        metavar="SPEC",
        cli_syntax="repeated",
        is_stored=False,
        is_result_setting=False,
        is_shared_by_worlds=True,
    )
    seed: Option[int, Seed] = declare_option(
        "The first seed.", default=0, metavar="S", is_result_setting=False, is_shared_by_worlds=True
    )
    seeds: Option[int, SeedCount] = declare_option(
        "The number of seeds.",
        default=1,
        metavar="N",
        is_result_setting=False,
        is_shared_by_worlds=True,
        is_study_flag=True,
    )
    fleet: Option[bool, bool] = declare_option("One learner serves all pairs of an agent.", default=False)
    share: Option[bool, bool] = declare_option(
        "Learners also observe other probes and outside vehicles.", default=False
    )
    save: Option[bool, bool] = declare_option(
        "Save a checkpoint of each learner in the output directory, for NAME:load=DIR.", default=False
    )

    @property
    def seed_range(self) -> range:
        """All seeds of the run."""
        return range(self.seed, self.seed + self.seeds)

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if self.seed_range[-1] > MAX_SEED:
            raise UserError(f"The last seed ({self.seed_range[-1]}) must be at most {MAX_SEED}. Lower `seed`.")
        if isinstance(self.pairs, int):
            check_run_size(self.pairs, self.seeds)


class OutputSettings(Settings):
    """The output directory and the number of processes. Neither changes a trip."""

    out: Option[str | Path, File | None] = declare_option(
        "The output directory.",
        default=None,
        default_description="a directory under runs/",
        metavar="DIR",
        is_result_setting=False,
    )
    jobs: Option[int, PositiveInt | None] = declare_option(
        "The maximum number of processes that run jobs.",
        default=1,
        cli_default_description="up to one for each core",
        metavar="N",
        is_result_setting=False,
    )

    def _reject_parallel_jobs(self, name: str) -> None:
        if self.jobs is not None and self.jobs > 1:
            raise UserError(f"`jobs` ({self.jobs}) must be 1 with `{name}`, which uses one process.")


class ExecutionSettings(OutputSettings):
    """Where a study runs and is stored."""

    scheduler: Option[str, str | None] = declare_option(
        "The address of a Dask scheduler, whose workers run the jobs.",
        default=None,
        metavar="ADDRESS",
        is_result_setting=False,
    )

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if self.scheduler:
            self._reject_unused(["jobs"], "with `scheduler`, which has its own workers")


class RunSettings(OutputSettings, AgentSettings):
    """What a live run and a replay have in common."""

    broker: Option[str, str | None] = declare_option(
        "Send the events through an MQTT broker: mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS.",
        default=None,
        metavar="URL",
        is_stored=False,
        is_secret=True,
        is_result_setting=False,
    )
    run: Option[str, str | None] = declare_option(
        "The run's name on the broker.",
        default=None,
        default_description=DEFAULT_RUN_NAME,
        metavar="NAME",
        is_result_setting=False,
    )
    deadline: Option[float, PositiveFloat] = declare_option(
        "The timeout for a remote agent, in seconds.",
        default=DEFAULT_DEADLINE,
        metavar="SECONDS",
        is_result_setting=False,
    )

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if self.broker is None:
            self._reject_unused(["run", "deadline"], "without `broker`")
        else:
            self._reject_parallel_jobs("broker")


class ReplayWorldSettings(WorldSettings):
    """The traffic model of a replay, and its changes."""

    trips: Option[int, TripCount] = declare_option(
        "The number of trips for each agent, pair and seed.", default=1000, metavar="N", is_study_flag=True
    )
    world: Option[str, WorldKind | None] = declare_option(
        "The traffic model: kde, linear, piecewise or testbed.",
        default=None,
        default_description="kde, except for the testbed",
        metavar="NAME",
    )
    noise: Option[float, NonNegativeFloat] = declare_option(
        "The standard deviation of edge times in a synthetic world, in seconds.",
        default=rules.DEFAULT_NOISE,
        metavar="SECONDS",
        condition=Condition.SYNTHETIC_WORLD,
    )
    switch_to: Option[str | Path, File | None] = declare_option(
        "A second recording, which replaces the first at trip `switch_at`.",
        default=None,
        metavar="FILE",
        is_result_setting=False,
        file_kind="recording",
        condition=Condition.KDE_WORLD,
    )
    switch_at: Option[int, PositiveInt | None] = declare_option(
        "The first trip that uses `switch_to`.", default=None, metavar="TRIP", condition=Condition.KDE_WORLD
    )
    works: Option[WorksInput, TripRange | None] = declare_option(
        "Road works from trip FIRST until just before trip END.", default=None, metavar="FIRST:[END]"
    )
    works_edges: Option[str | Sequence[str], TextList] = declare_option(
        "An edge with road works: an edge id or lon,lat.",
        default=(),
        default_description="the middle of each pair's best route",
        flag="--works-edge",
        metavar="LOCATION",
        cli_syntax="repeated",
        condition=Condition.ROAD_WORKS,
    )
    works_factor: Option[float, PositiveFloat] = declare_option(
        "The factor by which road works multiply an edge's time.",
        default=rules.DEFAULT_WORKS_FACTOR,
        metavar="X",
        condition=Condition.ROAD_WORKS,
    )

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if (self.switch_to is None) != (self.switch_at is None):
            raise UserError("Give both `switch_to` and `switch_at`, or neither.")
        if self.switch_at is not None and self.switch_at >= self.trips:
            raise UserError(f"`switch_at` ({self.switch_at}) must be less than `trips` ({self.trips}).")
        if self.works is not None and self.works[0] >= self.trips:
            raise UserError(f"The first trip of `works` ({self.works[0]}) must be less than `trips` ({self.trips}).")
        world_kind = get_world_kind(self.world, self.scenario)
        for name, reason in find_inapplicable_options(world_kind, self.works is not None).items():
            self._reject_unused([name], reason)
        if self.scenario == "testbed":
            self._reject_unused(["pair_seed", "vtype"], "on the testbed, which has one pair and no vehicle types")


class ReplaySettings(RunSettings, ReplayWorldSettings):
    """The options of `cosim replay` and `run_replay`."""


class ReplayEnvSettings(ReplayWorldSettings):
    """The options of `ReplayEnv`."""

    render_mode: Option[str, str | None] = declare_option(
        "Accepted because training libraries pass it. There are no render modes, so any value gives a warning.",
        default=None,
    )

    @classmethod
    def get_options(cls) -> dict[str, Option[Any, Any]]:
        """Return the options. An environment draws one pair by default."""
        options = super().get_options()
        return options | {"pairs": replace(options["pairs"], default_description="one pair")}

    def to_replay_settings(self) -> ReplaySettings:
        """Return the settings of a replay of the same world, with a placeholder for the agent."""
        values = {name: getattr(self, name) for name in ReplayWorldSettings.get_options() if self.is_given(name)}
        if self.origin is None:
            values.setdefault("pairs", 1)
        return ReplaySettings.parse(agents="free-flow", **values)

    @classmethod
    def _convert_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        unsupported = values.keys() & (ReplaySettings.get_options().keys() - cls.get_options().keys())
        if unsupported:
            name = min(unsupported)
            raise UserError(f"ReplayEnv takes no {name!r}: your loop is the agent, and reset() takes the seed.")
        return super()._convert_values(values)


class SimulationSettings(Settings):
    """The simulated interval, and SUMO's own options."""

    begin: Option[float | str, Time | None] = declare_option(
        "The start of the interval: seconds or HH:MM[:SS].",
        default=None,
        default_description="the scenario's",
        metavar="TIME",
    )
    end: Option[float | str, Time | None] = declare_option(
        "The end of the interval: seconds or HH:MM[:SS].",
        default=None,
        default_description="the scenario's",
        metavar="TIME",
    )
    warmup: Option[float | str, Time] = declare_option(
        "The seconds simulated before `begin`, to fill the network.", default=1800.0, metavar="SECONDS"
    )
    sumo_options: Option[Sequence[str | Path | int], tuple[Text, ...]] = declare_option(
        "Command-line arguments for SUMO.", default=(), metavar="-- SUMO_OPTIONS", cli_syntax="after_separator"
    )


class LiveWorldSettings(SimulationSettings, AgentSettings):
    """The probes' departures in a live run."""

    trips: Option[int, TripCount | None] = declare_option(
        "The number of trips for each agent, pair and seed, over all days.",
        default=None,
        default_description="as many as suit the interval",
        metavar="N",
    )
    every: Option[float, PositiveFloat | None] = declare_option(
        "The seconds between departures.",
        default=None,
        default_description="evenly spaced over the interval",
        metavar="SECONDS",
    )
    days: Option[int, PositiveInt] = declare_option(
        "The number of times that the interval is simulated. Learners keep their state.", default=1, metavar="N"
    )
    isolate: Option[bool, bool] = declare_option("Give each agent a separate simulation.", default=False)

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if not self.recording:
            fit_options = [
                name for name, option in self.get_options().items() if option.condition is Condition.KDE_WORLD
            ]
            self._reject_unused(fit_options, "without `recording`, because no KDE is fitted")
        if self.isolate and self.share:
            raise UserError("With `isolate`, agents drive in separate simulations and cannot `share`. Choose one.")


class LiveSettings(RunSettings, LiveWorldSettings):
    """The options of `cosim live` and `run_live`."""

    gui: Option[bool, bool] = declare_option("Show the run in sumo-gui, with a color for each agent.", default=False)
    connect: Option[str, str | None] = declare_option(
        "Join a running SUMO at its TraCI port.", default=None, metavar="HOST:PORT"
    )
    net: Option[str | Path, File | None] = declare_option(
        "The network file of the SUMO at `connect`.",
        default=None,
        default_description="the file that SUMO reports",
        metavar="FILE",
    )
    order: Option[int, int | None] = declare_option(
        "The TraCI client order in the SUMO at `connect`.", default=None, default_description="last", metavar="N"
    )

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if self.gui:
            self._reject_parallel_jobs("gui")
        if not self.connect:
            self._reject_unused(["net", "order"], "without `connect`")
            return
        self._reject_parallel_jobs("connect")
        is_used = {
            "scenario": self.is_given("scenario"),
            "warmup": self.is_given("warmup"),
            "days": self.days > 1,
            "seeds": self.seeds > 1,
            "isolate": self.isolate,
            "gui": self.gui,
            "sumo_options": bool(self.sumo_options),
        }
        conflicts = [name for name in is_used if is_used[name]]
        if conflicts:
            raise UserError(f"`connect` joins one simulation that is already running. Leave out `{conflicts[0]}`.")


class RecordSettings(SimulationSettings, ScenarioSettings):
    """The options of `cosim record` and `record`."""

    seed: Option[int, Seed] = declare_option("The simulation's seed.", default=0, metavar="S")
    vehroutes: Option[str | Path, File | None] = declare_option(
        "Convert this vehroute output of SUMO instead of simulating. `scenario` then supplies only vehicle types.",
        default=None,
        metavar="FILE",
    )
    log: Option[str | Path, File | None] = declare_option(
        "The log of the simulation that wrote `vehroutes`, which lists its teleports.", default=None, metavar="FILE"
    )
    out: Option[str | Path, File] = declare_option(
        "The recording to write: a .parquet or .csv file.", metavar="FILE", is_result_setting=False
    )

    def _check_conflicts(self) -> None:
        super()._check_conflicts()
        if self.vehroutes:
            simulation_options = [*SimulationSettings.get_options(), "seed"]
            self._reject_unused(simulation_options, "with `vehroutes`, which reads a finished simulation")
        else:
            self._reject_unused(["log"], "without `vehroutes`")
        if self.out.suffix.lower() not in (".parquet", ".csv"):
            raise UserError(f"`out` ({self.out.name}) must be a .parquet or .csv file.")


class StudyKeys(ReplayWorldSettings, LiveWorldSettings):  # type: ignore[misc]
    """The keys of a study file. Both bases declare `trips`, and the study's mode decides which default applies."""

    mode: Option[Literal["replay", "live"], str] = declare_option(
        "Whether the study runs replays or live simulations.", default="replay", is_shared_by_worlds=True
    )
    worlds: Option[Mapping[str, Mapping[str, Any]], Any] = declare_option(
        "The keys of each world, by its name.", default=None, is_shared_by_worlds=True
    )


class StudySettings(ExecutionSettings, StudyKeys):  # type: ignore[misc]
    """The options of `run_study`: the study, its execution, and overrides of the file's keys.

    Overrides are stored as given. They are validated after they are merged with the file.
    """

    study: Option[str | Path, Text] = declare_option(
        "A study file, or thesis, testbed, pooled or roadworks.", kw_only=False, metavar="FILE.toml|NAME"
    )
    # These three take another form in a study: a keyword, and lists that stand for several values.
    scenario: Option[str | Path, Text] = declare_option(
        ScenarioSettings.scenario.description, default=None, metavar="SCENARIO", is_study_flag=True
    )
    world: Option[str | Sequence[str], Any] = declare_option("One traffic model, or a list of them.", default=None)
    agents: Option[AgentInput | Sequence[AgentInput | Mapping[str, Any]], Any] = declare_option(
        "SPECs, classes, or grids of agents.", default=None
    )

    @classmethod
    def get_options(cls) -> dict[str, Option[Any, Any]]:
        """Return the options. The default of an override is the file's value."""
        options = super().get_options()
        for name in StudyKeys.get_options():
            options[name] = replace(options[name], default=None, default_description="as in the file")
        return options

    def get_execution_settings(self) -> ExecutionSettings:
        """Return the options that say where the study runs and is stored."""
        names = ExecutionSettings.get_options()
        return ExecutionSettings.parse(**{name: value for name, value in vars(self).items() if name in names})

    def get_overrides(self) -> dict[str, Any]:
        """Return the values that replace the file's, under the keys by which they were given."""
        other_names = self.get_options().keys() - StudyKeys.get_options().keys()
        return {name: value for name, value in vars(self).items() if name not in other_names}

    @classmethod
    def _convert_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {**values, "study": cls.study.convert_value(values.get("study"))}

    def _check_conflicts(self) -> None:
        self.get_execution_settings()


class ServeSettings(Settings):
    """The options of `cosim agent`."""

    spec: Option[AgentInput, Any] = declare_option(
        "The agent: NAME or FILE.py:Class, then :key=value,...", kw_only=False, metavar="SPEC"
    )
    broker: Option[str, str] = declare_option(
        "The MQTT broker: mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS.", metavar="URL", is_secret=True
    )
    run: Option[str, str | None] = declare_option(
        "The name of the run to join.",
        default=None,
        default_description=DEFAULT_RUN_NAME,
        metavar="NAME",
    )
    name: Option[str, str | None] = declare_option(
        "The name by which the run selects this agent, as remote:name=NAME.",
        default=None,
        default_description="the agent's own",
        metavar="NAME",
    )
    save: Option[str | Path, File | None] = declare_option(
        "Save a checkpoint of each learner in this directory, for NAME:load=DIR.", default=None, metavar="DIR"
    )
    deadline: Option[float, PositiveFloat] = declare_option(
        "The timeout for a message from a run that has been joined, in seconds.",
        default=DEFAULT_DEADLINE,
        metavar="SECONDS",
    )

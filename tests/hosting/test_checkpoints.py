"""Saving learners in one run and loading them in another. The agents' own tests cover exact resumption."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cosim
from cosim.core.events import Feedback, LearnerStarted, Trip
from cosim.hosting import checkpoint_file, checkpoints
from cosim.hosting.host import AgentHost
from cosim.hosting.spec import parse_spec
from cosim.network.pairs import Pair, draw_pairs
from roads import LONG_ROUTE, PAIR, create_feedback_collector, format_flow, write_fork_scenario


class TaggedAgent(cosim.Agent):
    """Stores the pair that it was trained on, and counts its observations."""

    def __init__(self, network, rng, scale=1):
        super().__init__(network, rng)
        self.tag = np.full(3, -1)
        self.observation_count = 0

    def costs(self, trip):
        if self.tag[0] < 0:
            self.tag = np.array([trip.pair, trip.origin, trip.destination])
        decisions.append((trip.pair, self.tag[0], self.observation_count))
        return self.network.free_flow

    def observe(self, feedback):
        self.observation_count += 1

    def state(self):
        return {"tag": self.tag}

    def restore(self, state):
        self.tag = state["tag"]


decisions = []  # the requested pair, the pair that the learner was trained on, and its observation count


@pytest.fixture
def trained(grid_file):
    cosim.run_replay(grid_file, world="linear", agents=["ts:prior=0", "greedy"], trips=300, save=True, out="trained")


def test_loaded_agent_has_lower_regret(trained, grid_file):
    trips = cosim.run_replay(grid_file, world="linear", agents=["ts:prior=0", "ts:load=trained"], trips=20)
    regret = trips.groupby("agent").regret.sum()
    assert regret["ts:load=trained"] < regret["ts:prior=0"] / 2


def test_replay_checkpoint_loads_in_a_live_run(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(100))
    (tmp_path / "congestion.csv").write_text("edge,entered,travel_time\nb,0,300\nb,900,310\n")
    cosim.run_replay(config, recording="congestion.csv", agents="pooled", trips=50, save=True, out="trained", **PAIR)
    [file] = (tmp_path / "trained/agents").iterdir()
    assert cosim.run_live(config, agents=f"pooled:load={file}", trips=1, seed=4, **PAIR).route[0] == LONG_ROUTE


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        ("testbed", {"agents": "ts:load=trained"}, "another network"),
        (None, {"agents": "ts:load=trained", "seed": 9}, "no saved 'ts' agents"),
        (None, {"agents": "ts:load=trained,informed=true"}, "no saved 'ts' agents"),
        (None, {"agents": "pooled:load=trained"}, "no saved 'pooled' agents"),
        (None, {"agents": "ts:load=trained/run.json"}, "not a saved agent"),
        (None, {"agents": [create_feedback_collector()], "save": True}, "cannot be saved"),
    ],
)
def test_mismatched_checkpoint_is_rejected(trained, grid_file, scenario, options, message):
    with pytest.raises(cosim.UserError, match=message):
        cosim.run_replay(scenario or grid_file, world="linear", **options)


def test_pickle_and_newer_formats_are_rejected(trained, grid_file, tmp_path):
    saved = dict(np.load(next((tmp_path / "trained/agents").glob("ts-*"))))
    np.savez("newer.npz", **saved | {"cosim.json": json.dumps(json.loads(str(saved["cosim.json"])) | {"format": 99})})
    np.savez("pickled.npz", **saved | {"t": np.array([{}], object)})
    for name, message in (("newer", "newer cosim"), ("pickled", "pickle")):
        with pytest.raises(cosim.CosimError, match=message):
            cosim.run_replay(grid_file, world="linear", agents=f"ts:load={name}.npz")


@pytest.fixture
def pairs(grid):
    return draw_pairs(grid, 4, 0)


@pytest.fixture
def run_pairs(grid_file, grid, pairs):
    """Return a function that runs on a selection of `pairs`, and lists the pair that each learner was trained on."""

    def run_selection(indices, load=None, agent_options=None, **options):
        rows = [f"{grid.edge_ids[pairs[index].origin]},{grid.edge_ids[pairs[index].destination]}" for index in indices]
        Path("selection.csv").write_text("\n".join(["origin,destination", *rows]))
        spec = replace(parse_spec(TaggedAgent), load=load and Path(load).absolute(), options=agent_options or {})
        decisions.clear()
        cosim.run_replay(grid_file, world="linear", agents=[spec], pairs="selection.csv", trips=1, **options)
        return [trained_pair for _, trained_pair, _ in sorted(decisions)]

    return run_selection


def convert_to_format_2(directory):
    for path in Path(directory).glob("agents/*.npz"):
        header = checkpoint_file.read_header(path).model_dump(exclude={"origin", "destination", "drawn_origin"})
        np.savez(path, **checkpoint_file.read_state(path), **{"cosim.json": json.dumps(header | {"format": 2})})


@pytest.mark.parametrize("layout", ["current", "format 2 run", "format 2 study"])
def test_learners_match_by_origin_and_destination(run_pairs, layout):
    run_pairs([0, 1, 2, 0], save=True, out="trained")
    directory = Path("trained")
    if layout == "current":
        (directory / "pairs.csv").unlink()
    else:
        convert_to_format_2(directory)
    if layout == "format 2 study":
        directory = Path("trained/saved/linear")
        shutil.move("trained/agents", directory / "agents")
    assert run_pairs([2, 0, 0, 1], load=directory) == [2, 0, 3, 1]
    with pytest.raises(cosim.UserError, match=r"no saved 'TaggedAgent' agents.* pair 0, from"):
        run_pairs([3], load=directory)


def test_format_2_without_pairs_file_matches_by_number(run_pairs):
    run_pairs([0, 1], save=True, out="trained")
    convert_to_format_2("trained")
    Path("trained/pairs.csv").unlink()
    assert run_pairs([0, 1], load="trained") == [0, 1]


def test_fleet_checkpoint_serves_unmatched_pairs(run_pairs):
    run_pairs([0, 1], save=True, out="trained")
    run_pairs([2], save=True, fleet=True, out="fleet")
    shutil.copytree("fleet/agents", "trained/agents", dirs_exist_ok=True)
    assert run_pairs([1, 3], load="trained") == [1, 0]


def test_moved_origin_matches_the_drawn_origin(run_pairs, grid, pairs):
    run_pairs([0, 1], save=True, out="trained")
    spec = replace(parse_spec(TaggedAgent), load=Path("trained"))
    moved_pair = Pair(0, pairs[3].origin, pairs[1].destination, drawn_origin=pairs[1].origin)
    [path] = checkpoints.resolve_checkpoints(spec, grid, [0], [moved_pair], False).checkpoint_paths.values()
    assert checkpoint_file.read_header(path).pair == 1

    learner = LearnerStarted(learner="live", agent=spec.label, seed=0, pair=0, horizon=1)
    checkpoints.save_checkpoint(
        spec.create_agent(grid, np.random.default_rng(0)), spec, learner, Path("live/agents"), moved_pair
    )
    assert run_pairs([1], load="live") == [0]


def test_host_without_pairs_matches_on_the_first_trip(run_pairs, grid, pairs):
    run_pairs([0, 1], save=True, out="trained")
    host = AgentHost(replace(parse_spec(TaggedAgent), load=Path("trained")), grid)
    host.handle_event(LearnerStarted(learner="remote", agent="TaggedAgent", seed=0, pair=0, horizon=1))
    times = np.ones(1)
    host.handle_event(Feedback(learner="remote", trip=None, edges=np.array([0]), entered=times, travel_times=times))
    endpoints = {"origin": pairs[1].origin, "destination": pairs[1].destination}
    host.choose_route(Trip(learner="remote", number=0, depart=0.0, horizon=1, pair=0, round=0, **endpoints))
    assert decisions[-1] == (0, 1, 1)


def test_loaded_options_reach_the_manifest_and_the_next_checkpoint(run_pairs):
    run_pairs([0], agent_options={"scale": 7}, save=True, out="trained")
    run_pairs([0], load="trained", save=True, out="resumed")
    manifest = json.loads(Path("resumed/run.json").read_text())
    [path] = Path("resumed/agents").iterdir()
    assert manifest["agents"] == {"TaggedAgent": {"scale": 7}}
    assert checkpoint_file.read_header(path).options == {"scale": 7}


def test_header_reads_are_linear_in_the_learner_count(run_pairs, monkeypatch):
    run_pairs([0, 1, 2, 3], seeds=3, save=True, out="trained")
    paths = []

    def record_read(path):
        paths.append(path)
        return checkpoint_file.read_header(path)

    monkeypatch.setattr(checkpoints, "read_header", record_read)
    run_pairs([0, 1, 2, 3], seeds=3, load="trained")
    assert len(paths) == 2 * 12  # once to match, and once to load

"""Replay runs: exact regret, reproducibility, shared feedback and input validation."""

import json

import numpy as np
import pandas as pd
import pytest

import cosim
from roads import PAIR, create_feedback_collector, format_flow, write_fork_scenario
from support import run_cli

AGENTS = ["ts", "free-flow", "pooled"]


@pytest.fixture
def recording(tmp_path, grid):
    rng = np.random.default_rng(0)
    edges = rng.integers(len(grid) - 4, size=8000)
    entered = rng.uniform(0, cosim.DAY, 8000).round()
    times = rng.gamma(4, (3 + edges % 5 + (edges % 3) * (entered > 50_000)).astype(float)).round(1)
    table = pd.DataFrame({"edge": np.array(grid.edge_ids)[edges], "entered": entered, "travel_time": times})
    table.to_parquet(tmp_path / "day.parquet")
    table.assign(travel_time=times[::-1]).to_parquet(tmp_path / "other.parquet")
    return table


@pytest.fixture
def replay(grid_file, recording):
    def run_replay(**options):
        return cosim.run_replay(grid_file, **{"recording": "day.parquet", "agents": "ts", "trips": 30} | options)

    return run_replay


def assert_same_trips(actual, expected, ignored_columns=()):
    columns = ["compute_time", *ignored_columns]
    tables = [table.drop(columns=columns).reset_index(drop=True) for table in (actual, expected)]
    pd.testing.assert_frame_equal(*tables)


def assert_scored_exactly(trips, grid):
    for trip in trips.itertuples():
        means = cosim.load_world(trips.attrs["out"], seed=trip.seed, trip=trip.trip).means(trip.depart)
        best = grid.shortest_path(means, grid.index[trip.origin], grid.index[trip.destination])
        assert trip.best_time == pytest.approx(means[best].sum())
        assert trip.expected_time == pytest.approx(means[[grid.index[edge] for edge in trip.route]].sum())
        assert 0 <= trip.regret == pytest.approx(trip.expected_time - trip.best_time)


@pytest.mark.parametrize("world", ["kde", "linear", "piecewise"])
def test_regret_is_exact(replay, grid, world):
    trips = replay(world=world, recording="day.parquet" if world == "kde" else None, trips=70, agents="ts:prior=0")
    assert_scored_exactly(trips, grid)
    assert trips.regret.sum() > 0
    assert trips.travel_time.tolist() == pytest.approx(trips.edge_times.map(sum).tolist())


def test_result_is_independent_of_other_agents_and_label(replay):
    all_trips = replay(agents=AGENTS, seeds=2, pairs=3)
    assert_same_trips(
        all_trips.query("agent == 'ts' and seed == 1 and pair < 2"),
        replay(agents="ts:informed=false", seed=1),
        ["agent"],
    )
    assert all_trips.groupby(["pair", "seed", "trip"]).depart.nunique().eq(1).all()
    assert all_trips.depart.nunique() == 3 * 2 * 30
    assert all_trips.groupby("pair").origin.nunique().eq(1).all()


def test_fleet_has_one_learner_for_all_pairs(replay):
    agent = create_feedback_collector()
    fleet = replay(agents=[agent], fleet=True, pairs=3, trips=4)
    assert [(feedback.trip.number, feedback.trip.horizon) for feedback in agent.feedback_log] == [
        (number, 12) for number in range(12)
    ]
    assert len({feedback.learner for feedback in agent.feedback_log}) == 1
    assert_same_trips(fleet, replay(agents=[create_feedback_collector()], pairs=3, trips=4))


def test_feedback_is_shared_only_with_share(replay):
    for share in (False, True):
        agent = create_feedback_collector()
        trips = replay(agents=[agent, "ts"], pairs=1, trips=5, share=share)
        visible = trips if share else trips[trips.agent != "ts"]
        draws = {(trip.trip, edge) for trip in visible.itertuples() for edge in trip.route}
        assert sum(len(feedback.edges) for feedback in agent.feedback_log) == len(draws)
        assert (len(agent.feedback_log) > 5) == share


def test_mutating_feedback_does_not_change_stored_trips(replay):
    class MutatingAgent(create_feedback_collector()):
        def observe(self, feedback):
            feedback.edges[:] = 0
            feedback.travel_times[:] = 0

    assert_same_trips(replay(agents=[MutatingAgent]), replay(agents="free-flow"), ["agent"])


def test_regret_follows_a_switch_of_recording(replay, grid):
    switched = replay(agents="free-flow", switch_to="other.parquet", switch_at=10)
    assert_same_trips(switched.query("trip < 10"), replay(agents="free-flow").query("trip < 10"))
    assert_same_trips(
        switched.query("trip >= 10"), replay(agents="free-flow", recording="other.parquet").query("trip >= 10")
    )
    assert_scored_exactly(switched, grid)


def test_road_works_slow_the_best_route_for_their_trips_only(replay, grid, tmp_path):
    baseline = replay(agents="free-flow")
    works = replay(agents="free-flow", works="10:20", out="run")
    has_works = works.trip.between(10, 19)
    assert_same_trips(works[~has_works], baseline[~has_works])
    assert works.best_time[has_works].mean() > baseline.best_time[has_works].mean()
    assert_scored_exactly(works, grid)
    factors = cosim.load_world("run", trip=10).means(0) / cosim.load_world("run").means(0)
    assert set(factors.round(9)) == {1, 4}
    works_edges = json.loads((tmp_path / "run/run.json").read_text())["world"]["works_edges"]
    assert [grid.edge_ids[edge] for edge in np.flatnonzero(factors > 1)] == works_edges


def test_unrecorded_share_is_reported(replay, recording, grid_file):
    recording[recording.edge == recording.edge[0]].to_parquet("sparse.parquet")
    assert replay(recording="sparse.parquet").unrecorded_share.mean() > 0.9
    assert (
        "on edges without records" in run_cli("replay", grid_file, "--recording", "sparse.parquet", "--trips", 3).stdout
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv("x.csv"),
        lambda table: table.rename(columns=str.upper).to_csv(
            "x.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig"
        ),
        lambda table: table.iloc[:, ::-1].rename(columns={"travel_time": "Travel time"}).to_csv("x.csv", sep="\t"),
        lambda table: (
            table.astype({"edge": "category", "entered": "int32"}).rename(columns=str.title).to_parquet("x.parquet")
        ),
    ],
)
def test_recording_format_variants_give_the_same_trips(replay, recording, tmp_path, save):
    save(recording)
    assert_same_trips(replay(recording=next(tmp_path.glob("x.*"))), replay())


def test_batch_size_does_not_affect_a_recording(replay, recording, monkeypatch):
    expected = replay()
    monkeypatch.setattr("cosim.traffic.recording.BATCH_SIZE", 700)
    recording.to_parquet("groups.parquet", row_group_size=1000)
    assert_same_trips(replay(recording="groups.parquet"), expected)
    for column, message in (("travel_time", "record 2501: travel_time is nan"), ("edge", "without an edge")):
        recording.assign(**{column: recording[column].mask(recording.index == 2500)}).to_parquet("missing.parquet")
        with pytest.raises(cosim.UserError, match=message):
            replay(recording="missing.parquet")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("edge,entered,travel_time\nA0A1,5,2\nelsewhere,5,2", "another network"),
        ("edge,entered,travel_time\nA0A1,5,-2", "travel_time is -2"),
        ("edge,entered,travel_time\nA0A1,5,nan", "travel_time is nan"),
        ("edge,entered,travel_time\nA0A1,5,2\nA0A1,noon,2", "line 3: entered is 'noon'"),
        ('edge,entered,travel_time\nA0A1,"1,234",2', "ambiguous"),
        ("edge;entered;travel_time\nA0A1;1.234;2,5", "ambiguous"),
        ("edge;entered;travel_time\nA0A1;8.882;2", "ambiguous"),
        ("edge,entered,travel_time\n", "no record"),
        ("edge,time\nA0A1,5", "no header"),
    ],
)
def test_invalid_recording_is_rejected(replay, tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(cosim.UserError, match=message):
        replay(recording="x.csv")


def test_recording_of_a_network_with_the_same_ids_is_rejected(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(100))
    cosim.record(config, out="day.parquet")
    net = config.with_name("n.net.xml")
    net.write_text(net.read_text().replace('speed="15.00"', 'speed="5.00"'))
    with pytest.raises(cosim.UserError, match="another network"):
        cosim.run_replay(net, recording="day.parquet", **PAIR)


def test_truncated_parquet_file_is_rejected(replay, tmp_path):
    (tmp_path / "x.parquet").write_bytes((tmp_path / "day.parquet").read_bytes()[:999])
    with pytest.raises(cosim.UserError, match="not a whole Parquet"):
        replay(recording="x.parquet")


def test_load_world_ignores_later_changes_to_the_recording(replay, recording, grid):
    trips = replay(out="run")
    recording.head(99).to_parquet("day.parquet")
    assert_scored_exactly(trips, grid)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": "sumo-router"}, "needs a running SUMO"),
        ({"recording": None}, "has no traffic"),
        ({"world": "linear"}, "uses no recording"),
        ({"trip": 3}, "Did you mean 'trips'"),
        ({"trips": 0}, "`trips`"),
        ({"origin": "A0A1"}, "both `origin` and `destination`"),
        ({"pairs": "missing.csv"}, "does not exist"),
        ({"works": "50:"}, "must be less than `trips`"),
        ({"agents": ["ts", "ts"]}, "given 2 times"),
    ],
)
def test_invalid_options_are_rejected_before_the_run(replay, tmp_path, options, message):
    with pytest.raises(cosim.UserError, match=message):
        replay(out="run", **options)
    assert not (tmp_path / "run").exists()

"""Routes and edge times, against SUMO's own exitTimes."""

import numpy as np
import pytest

import cosim
from cosim.scenario.resolve import open_scenario
from cosim.sumo import binaries
from roads import (
    PAIR,
    assert_matches_vehroutes,
    create_feedback_collector,
    format_flow,
    format_random_trips,
    get_observed_edges,
    read_edge_times,
    start_sumo_server,
    write_config,
    write_fork_scenario,
)
from support import ROOT

REROUTING = ["--device.rerouting.probability", "0.7", "--device.rerouting.period", "20"]
RUSH_HOUR_OPTIONS = {
    "agents": ["epsilon-greedy:epsilon=0.5", "free-flow", "sumo-router"],
    "pairs": 4,
    "trips": 10,
    "every": 40,
}


def assert_rush_hour_matches_sumo(trips, vehroutes):
    assert set(trips.status) == {"arrived"}
    assert trips.route.map(len).sum() > 1000
    assert_matches_vehroutes(trips, vehroutes)
    assert (trips.route == trips.chosen_route).all()
    assert np.allclose(trips.edge_times.map(sum), trips.travel_time)
    assert vehroutes.read_text().count("<routeDistribution") > 20  # the other cars did reroute


def test_edge_times_with_libsumo(tmp_path):
    vehroutes = tmp_path / "vehroutes.xml"
    options = [*REROUTING, "--vehroute-output", vehroutes]
    assert_rush_hour_matches_sumo(
        cosim.run_live("town", begin="07:30", warmup=300, sumo_options=options, **RUSH_HOUR_OPTIONS), vehroutes
    )


def test_edge_times_with_traci(tmp_path):
    vehroutes = tmp_path / "vehroutes.xml"
    options = [*REROUTING, "--begin", 26700, "--vehroute-output", vehroutes, "--vehroute-output.exit-times"]
    with start_sumo_server(open_scenario("town").config, *options) as (port, sumo):
        trips = cosim.run_live(connect=f"127.0.0.1:{port}", begin="07:30", **RUSH_HOUR_OPTIONS)
        assert sumo.wait(60) == 0
    assert_rush_hour_matches_sumo(trips, vehroutes)
    assert trips.regret.isna().all()  # nothing to score against: null, never zero


def test_feedback_is_incremental_and_excludes_the_first_and_last_edge(tmp_path):
    agent = create_feedback_collector()
    config = write_fork_scenario(tmp_path, format_flow(100))
    trip = cosim.run_live(config, agents=[agent], trips=1, **PAIR).iloc[0]
    assert get_observed_edges(agent, config) == ["a", "b", "c"]
    assert len(agent.feedback_log) >= 2
    assert np.concatenate([feedback.travel_times for feedback in agent.feedback_log]).tolist() == trip.edge_times[1:-1]
    assert np.concatenate([feedback.entered for feedback in agent.feedback_log]).tolist() == list(
        trip.depart + np.cumsum(trip.edge_times[:3])
    )


@pytest.mark.parametrize(
    ("net", "options"),
    [
        ("--grid --grid.number 4 --lefthand --default.lanenumber 2", {}),
        ("--grid --grid.number 4 --no-internal-links", {}),
        ("--grid --grid.number 4 --default-junction-type traffic_light --tls.default-type actuated", {}),
        ("--grid --grid.number 4 --sidewalks.guess --crossings.guess --bikelanes.guess", {}),
        ("--spider --spider.omit-center --roundabouts.guess --default.speed 30", {}),
        ("--rand --rand.iterations 40 --rand.min-distance 12 --rand.max-distance 40 --seed 3", {}),
        ("--grid --grid.number 4", {"step_length": 0.1}),
        ("--grid --grid.number 4", {"step_length": 0.25, "step_method.ballistic": "true"}),
        ("--grid --grid.number 4", {"remote_port": 1, "num_clients": 2, "output_suffix": ".x", "random": "true"}),
        ("--grid --grid.number 4", {"human_readable_time": "true", "output_prefix": "TIME", "verbose": "true"}),
        ("--grid --grid.number 4", {"begin": 86300}),
        ("--grid --grid.number 4", {"begin": 200_000}),
    ],
)
def test_network_and_config_variants(tmp_path, net, options):
    directory = tmp_path / "Völklingen 100% été"
    directory.mkdir()
    binaries.run_program("netgenerate", [*net.split(), "-o", tmp_path / "n.net.xml"])
    path = (tmp_path / "n.net.xml").rename(directory / "my net.net.xml")
    begin = options.get("begin", 0)
    config = write_config(directory, path.name, format_random_trips(path, 40, begin, begin + 300), **options)
    trips = cosim.run_live(
        config, agents=["free-flow", "ts"], trips=4, sumo_options=["--vehroute-output", "v.xml"], out=directory / "r un"
    )
    assert set(trips.status) == {"arrived"}
    [vehroutes] = tmp_path.glob("*v*.xml")  # its name has the config's output prefix and suffix
    assert_matches_vehroutes(trips, vehroutes)
    assert (trips.regret >= 0).all()


def test_netedit_network(tmp_path):
    """It has negative coordinates, dead ends without a U-turn, and ids such as -E0."""
    net = ROOT / "tests" / "fixtures" / "drawn.net.xml"
    config = write_config(tmp_path, net, '<flow id="f" from="E0" to="E3" end="600" period="10"/>')
    trips = cosim.run_live(config, trips=4, sumo_options=["--vehroute-output", "v.xml"])
    assert set(trips.status) == {"arrived"}
    assert_matches_vehroutes(trips, tmp_path / "v.xml")
    replayed = cosim.run_replay(config, origin="-E3", destination="-E0", trips=20)
    assert set(replayed.status) == {"arrived"} and replayed.unrecorded_share.min() > 0.9
    assert cosim.Network.read(net).feature("stop").sum() == 4


def test_mesoscopic_edge_times_approximate_sumo_output(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(200), mesosim="true")
    trips = cosim.run_live(config, agents="free-flow", trips=3, sumo_options=["--vehroute-output", "v.xml"], **PAIR)
    expected = read_edge_times(tmp_path / "v.xml")
    assert set(trips.status) == {"arrived"}
    for trip in trips.itertuples():
        assert trip.route == expected[trip.vehicle][1]
        assert np.cumsum(trip.edge_times) == pytest.approx(np.cumsum(expected[trip.vehicle][2]), abs=4)


def test_loaded_state_sets_the_begin_time(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(900))
    binaries.run_program(
        "sumo", ["-c", config, "--save-state.times", "300", "--save-state.files", "state.xml.gz", "-e", "301"]
    )
    config = write_config(tmp_path, "n.net.xml", format_flow(900), load_state="state.xml.gz")
    trips = cosim.run_live(config, agents="free-flow", trips=3, sumo_options=["--vehroute-output", "v.xml"], **PAIR)
    assert trips.scheduled.min() == 300
    assert_matches_vehroutes(trips, tmp_path / "v.xml")

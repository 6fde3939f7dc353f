"""Live regret and ranking when roads are slowed, closed or blocked. SHORT is about 15 s faster than LONG."""

import numpy as np
import pandas as pd
import pytest

import cosim
from cosim.sumo.closures import read_closures
from cosim.traffic.observed import ObservedTrafficModel
from roads import LONG_ROUTE, PAIR, SHORT_ROUTE, format_flow, format_parked_vehicle, write_fork_scenario
from support import run_cli


class Detour(cosim.Agent):
    def choose(self, trip):
        return [self.network.index[edge] for edge in LONG_ROUTE]


def run_both_routes(config, **options):
    """Return the trips on SHORT and on LONG."""
    options = {"begin": 100, "every": 100, "trips": 10, "out": "run"} | options
    trips = cosim.run_live(config, agents=["free-flow", Detour], **PAIR, **options)
    return (trips[trips.agent == agent].set_index("scheduled") for agent in ("free-flow", "Detour"))


def build_closure(attributes=""):
    closing = f'<closingReroute id="b" {attributes}/>'
    return f'<rerouter id="r" edges="in a"><interval begin="450" end="850">{closing}</interval></rerouter>'


def test_slowdown_affects_only_the_trips_during_it(tmp_path):
    steps = '<step time="590" speed="1.5"/><step time="2000" speed="15"/>'
    sign = f'<variableSpeedSign id="v" lanes="b_0">{steps}</variableSpeedSign>'
    short, long = run_both_routes(write_fork_scenario(tmp_path, format_flow(1200, 40), sign))
    time_difference = short.travel_time - long.travel_time
    assert (time_difference.loc[600:] > 80).all()
    assert (short.regret.loc[:500] == 0).all()
    assert long.regret.loc[:500].tolist() == pytest.approx([-time_difference.loc[:500].mean()] * 5, abs=4)
    assert short.regret.loc[600:].mean() == pytest.approx(time_difference.loc[600:].mean(), rel=0.15)
    assert (long.regret.loc[600:] == 0).all()


def test_diverted_probe_keeps_its_time_and_a_closed_road_is_never_best(tmp_path):
    short, long = run_both_routes(write_fork_scenario(tmp_path, format_flow(1200, 40), build_closure()))
    diverted = short.loc[500:800]
    assert set(diverted.status) == {"diverted"}
    assert diverted.travel_time.tolist() == pytest.approx(long.travel_time.loc[500:800].tolist(), abs=5)
    assert diverted.expected_time.tolist() == pytest.approx(diverted.travel_time.tolist(), abs=6)
    assert long.best_route.tolist() == [SHORT_ROUTE] * 4 + [LONG_ROUTE] * 4 + [SHORT_ROUTE] * 2


def test_route_that_cannot_be_driven_costs_the_wait_until_it_opens(tmp_path):
    short, long = run_both_routes(write_fork_scenario(tmp_path, additional=build_closure('disallow="passenger"')))
    assert set(short.status.loc[500:800]) == {"no_route"}
    assert short.expected_time.loc[500] > 350
    assert (long.regret.loc[500:800] == 0).all()


@pytest.mark.parametrize("timeout", [200, -1])
@pytest.mark.parametrize("recorded", [False, True])
def test_blocked_road_has_the_higher_regret(tmp_path, timeout, recorded):
    recording = (
        cosim.record(write_fork_scenario(tmp_path / "free", format_flow(1200)), out="free.parquet").path
        if recorded
        else None
    )
    config = write_fork_scenario(tmp_path, format_parked_vehicle("b", 150, 5000), time_to_teleport=timeout, end=1200)
    short, long = run_both_routes(config, trips=3, every=300, recording=recording)
    assert short.travel_time.isna().all()
    assert (short.regret > 150).all()
    assert long.best_route.tolist() == [LONG_ROUTE] * 3
    summary = pd.read_csv("run/summary.csv")
    assert summary.agent.tolist() == ["Detour", "free-flow"]
    assert summary.gap[1] > 150


def test_trips_outside_the_recorded_hours_have_null_regret(tmp_path):
    recording = cosim.record(write_fork_scenario(tmp_path / "early", format_flow(600)), out="early.parquet")
    short, _ = run_both_routes(
        write_fork_scenario(tmp_path, format_flow(4000, 100)), trips=2, every=3000, recording=recording.path
    )
    assert short.regret.isna().tolist() == [False, True]
    notes = run_cli("report", "run").stdout
    assert "covers 00:00" in notes
    assert "null for 2 trips: they departed outside the hours" in notes


@pytest.mark.parametrize(
    ("closing", "closed"),
    [
        ('<closingReroute id="b" allow="bus"/>', True),
        ('<closingReroute id="b" allow="bus passenger"/>', False),
        ('<closingReroute id="b" disallow="truck"/>', False),
        ('<closingLaneReroute id="b_0"/>', True),
    ],
)
def test_closures_apply_by_vehicle_class(tmp_path, closing, closed):
    write_fork_scenario(
        tmp_path, additional=f'<rerouter id="r" edges="a"><interval begin="5" end="9">{closing}</interval></rerouter>'
    )
    network = cosim.Network.read(tmp_path / "n.net.xml")
    expected = {network.index["b"]: [(5, 9)]} if closed else {}
    assert read_closures([tmp_path / "a.add.xml"], network) == expected


def test_change_points_follow_an_incident_but_not_signal_phases(grid):
    edge = int(grid.feature("signal_wait").argmax())
    entered = np.sort(np.random.default_rng(0).uniform(0, 7200, 1000))
    times = 10 + np.maximum(45 - entered % 90, 0) + 200 * ((entered > 3000) & (entered < 3400))
    records = np.full(1000, edge), entered, times, np.zeros(1000, bool)
    traffic = ObservedTrafficModel.fit(records, grid, grid.free_flow)
    means = [traffic.means(time)[edge] for time in (900, 960, 2960, 3040, 3360, 3440)]
    assert means == pytest.approx([21, 21, 21, 221, 221, 21], abs=5)

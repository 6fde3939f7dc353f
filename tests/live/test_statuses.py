"""Every status, caused in the real simulator."""

import libsumo
import pytest

import cosim
from roads import (
    LONG_ROUTE,
    PAIR,
    SHORT_ROUTE,
    FeedbackCollector,
    create_feedback_collector,
    format_flow,
    format_parked_vehicle,
    get_observed_edges,
    write_fork_scenario,
)


def run_one_trip(config, agent="free-flow", **options):
    return cosim.run_live(config, agents=[agent], trips=1, begin=5, **PAIR, **options).iloc[0]


def create_interfering_agent(edge_id, action):
    """Return an agent that applies `action` to its probe, as another client might, once it observes an edge."""

    class InterferingAgent(FeedbackCollector):
        def observe(self, feedback):
            if self.network.index[edge_id] in feedback.edges:
                action(next(name for name in libsumo.vehicle.getIDList() if name.startswith("cosim")))

    return InterferingAgent


def format_rerouter(elements):
    return f'<rerouter id="r" edges="a"><interval begin="0" end="999">{elements}</interval></rerouter>'


def test_teleported_gives_no_feedback_for_skipped_edges(tmp_path):
    agent = create_feedback_collector()
    config = write_fork_scenario(tmp_path, format_parked_vehicle("b", 100, 500), time_to_teleport=20)
    trip = run_one_trip(config, agent)
    assert trip.status == "teleported"
    assert trip.isna().travel_time
    assert get_observed_edges(agent, config) == ["a", "b"]
    assert [feedback.censored.tolist() for feedback in agent.feedback_log] == [[False], [True]]
    assert trip.chosen_route == SHORT_ROUTE


def test_teleported_beyond_the_last_edge(tmp_path):
    assert (
        run_one_trip(write_fork_scenario(tmp_path, format_parked_vehicle("out", 100, 500), time_to_teleport=20)).status
        == "teleported"
    )


def test_removed_instead_of_teleported_has_not_arrived(tmp_path):
    config = write_fork_scenario(
        tmp_path, format_parked_vehicle("out", 100, 500), time_to_teleport=20, **{"time_to_teleport.remove": "true"}
    )
    assert run_one_trip(config).status in ("removed", "teleported")


def test_diverted_by_a_rerouter_is_scored_on_its_choice(tmp_path):
    trip = run_one_trip(write_fork_scenario(tmp_path, format_flow(60), format_rerouter('<closingReroute id="b"/>')))
    assert (trip.status, trip.route, trip.chosen_route) == ("diverted", LONG_ROUTE, SHORT_ROUTE)
    assert trip.regret >= 0


def test_diverted_onto_a_route_without_the_edges_driven(tmp_path):
    def divert_vehicle(vehicle):
        libsumo.route.add("detour", LONG_ROUTE[1:])
        libsumo.vehicle.setRouteID(vehicle, "detour")

    class Diverting(FeedbackCollector):
        def costs(self, trip):
            if trip.number == 1:
                divert_vehicle(next(name for name in libsumo.vehicle.getIDList()))
            return self.network.free_flow

        def observe(self, feedback):
            pass

    # With a recording there is no vehroute output, which SUMO fails to write after such a change of route.
    recording = cosim.record(write_fork_scenario(tmp_path, format_flow(60)), out="day.parquet").path
    trips = cosim.run_live(
        write_fork_scenario(tmp_path), agents=[Diverting], trips=2, every=14, recording=recording, **PAIR
    )
    assert list(trips.status) == ["diverted", "arrived"]
    assert trips.route[0] == LONG_ROUTE


def test_rerouted_delegated_probe_has_arrived(tmp_path):
    trip = run_one_trip(
        write_fork_scenario(tmp_path, format_flow(60), format_rerouter('<closingReroute id="b"/>')), "sumo-router"
    )
    assert (trip.status, trip.route, trip.chosen_route) == ("arrived", LONG_ROUTE, LONG_ROUTE)


def test_router_avoids_congestion(tmp_path):
    config = write_fork_scenario(
        tmp_path, format_parked_vehicle("b", 100, 900), time_to_teleport=-1, **{"device.rerouting.probability": 1}
    )
    trips = cosim.run_live(config, agents=["sumo-router"], trips=1, begin=400, **PAIR)
    assert trips.route[0] == LONG_ROUTE


@pytest.mark.parametrize("after", ["a", "c"])
def test_removed_by_another_client(tmp_path, after):
    trip = run_one_trip(write_fork_scenario(tmp_path), create_interfering_agent(after, libsumo.vehicle.remove))
    assert trip.status == "removed"
    assert trip.route == SHORT_ROUTE[: SHORT_ROUTE.index(after) + 1]


def test_removed_after_a_collision(tmp_path):
    def disable_braking(vehicle):
        libsumo.vehicle.setSpeedMode(vehicle, 0)
        libsumo.vehicle.setSpeed(vehicle, 10)

    config = write_fork_scenario(tmp_path, format_parked_vehicle("out", 90, 500), **{"collision.action": "remove"})
    assert run_one_trip(config, create_interfering_agent("a", disable_braking)).status == "removed"


@pytest.mark.parametrize("options", [{"max_depart_delay": 10}, {"end": 200}])
def test_not_inserted(tmp_path, options):
    trip = run_one_trip(write_fork_scenario(tmp_path, format_parked_vehicle("in", 6, 900), **options))
    assert (trip.status, trip.route) == ("not_inserted", [])
    assert trip.isna().depart


def test_unfinished_at_the_configs_end(tmp_path):
    trip = run_one_trip(write_fork_scenario(tmp_path, format_parked_vehicle("b", 100, 900), end=150))
    assert (trip.status, trip.route) == ("unfinished", ["in", "a"])


@pytest.mark.parametrize(("closed_edge", "is_delegated"), [("in", False), ("b", False), ("a", True)])
def test_no_route_if_an_edge_is_closed(tmp_path, closed_edge, is_delegated):
    class Closing(FeedbackCollector):
        delegated = is_delegated

        def costs(self, trip):
            libsumo.lane.setDisallowed(f"{closed_edge}_0", ["passenger"] if trip.number == 0 else [])
            return self.network.free_flow

        def observe(self, feedback):
            pass

    trips = cosim.run_live(write_fork_scenario(tmp_path), agents=[Closing], trips=2, every=30, **PAIR)
    assert list(trips.status) == ["no_route", "arrived"]

"""Reports from vehicles outside the run."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import cosim
from bus.harness import REMOTE, call_before_trip, drive_trips, open_context, open_peer, prepare_run, start_agent
from cosim.bus import vehicle_reports
from support import wait_until

REPORT = {"vehicle": "bus #1", "seq": 0, "edges": ["road3", "exit"], "entered": [5, 17.5], "travel_times": [12.5, 1]}
EXPECTED_OBSERVATION = [3, 11], [5, 17.5], [12.5, 1]


@pytest.fixture
def recording_agent():
    class RecordingAgent(cosim.Agent):
        def choose(self, trip):
            return [0, 1, 11]

        def observe(self, feedback):
            if not feedback.trip:
                self.observations.append((list(feedback.edges), list(feedback.entered), list(feedback.travel_times)))

    RecordingAgent.observations = []
    return RecordingAgent


def send_reports(vehicle, *reports):
    """Send the reports, and wait for the receipt of the last."""
    for report in reports:
        vehicle.send("reports", report)
    wait_until(lambda: {name: reports[-1][name] for name in ("vehicle", "seq")} in vehicle.get_messages("receipts"))


def test_each_agent_learns_from_a_valid_report_once(broker, recording_agent):
    invalid_fields = [
        {"edges": ["road3", "nowhere"]},
        {"edges": ["road3"]},
        {"edges": [3, 11]},
        {"travel_times": [-1, 1]},
        {"travel_times": [1e300, 1]},
        {"entered": [float("nan"), 1]},
        {"session": "old"},
        {"padding": " " * 2**20},
    ]
    measured = {}
    reports = [*(REPORT | {"seq": 7} | fields for fields in invalid_fields), REPORT, REPORT, REPORT | {"seq": 1}]
    with open_peer(broker) as vehicle:
        vehicle.send("reports", REPORT | {"vehicle": "yesterday"}, retain=True)
        start_agent(broker, recording_agent)
        listener = call_before_trip(2, lambda: send_reports(vehicle, *reports))
        drive_trips(REMOTE, recording_agent, broker=broker.url, share=True, listeners=[listener], measured=measured)
    assert recording_agent.observations == [EXPECTED_OBSERVATION] * 4
    assert [receipt["seq"] for receipt in vehicle.get_messages("receipts")] == [0, 0, 1]
    dropped = measured["broker"]["dropped"]
    assert (dropped["malformed"], dropped["oversized"], dropped["stale"]) == (6, 1, 2)
    assert measured["broker"]["outside_reports"] == 2


def test_sharing_is_off_by_default_and_recorded(broker, recording_agent):
    class ReportingAgent(recording_agent):
        def choose(self, trip):
            vehicle.send("reports", REPORT | {"seq": trip.number})
            return super().choose(trip)

    with open_peer(broker) as vehicle:
        output_directory = cosim.run_replay("testbed", agents=[ReportingAgent], trips=20, broker=broker.url).attrs[
            "out"
        ]
    assert len(vehicle.get_messages("reports")) == 20
    assert recording_agent.observations == vehicle.get_messages("receipts") == []
    assert json.loads(Path(output_directory, "run.json").read_text())["settings"]["share"] is False


def test_closed_edges_are_skipped_and_the_queue_is_bounded(broker, monkeypatch):
    monkeypatch.setattr(vehicle_reports, "MAX_QUEUED_REPORTS", 2)
    prepared = prepare_run("ts", broker=broker.url, share=True)
    network = replace(prepared.plan.network, closed_ids=("bus lane",))
    prepared = replace(prepared, plan=replace(prepared.plan, network=network))
    with open_context(prepared) as context, open_peer(broker) as vehicle:
        bus = context.broker_bus
        send_reports(vehicle, REPORT | {"edges": ["bus lane", "exit"]}, REPORT | {"seq": 1})
        vehicle.send("reports", REPORT | {"seq": 2})
        wait_until(lambda: any(status["dropped"].get("overflow") for status in vehicle.get_messages("status")))
        assert [(list(feedback.edges), list(feedback.travel_times)) for feedback in bus.take_external_feedback()] == [
            ([11], [1]),
            EXPECTED_OBSERVATION[::2],
        ]
        send_reports(vehicle, REPORT | {"seq": 2})
        assert len(bus.take_external_feedback()) == 1

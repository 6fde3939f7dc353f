"""The messages on the wire, checked against the schemas and the manual."""

import json
import re
import subprocess
import sys
from dataclasses import fields

import jsonschema
import numpy as np
import pytest

from bus.harness import REMOTE, call_before_trip, drive_trips, open_peer, start_agent
from bus.mosquitto import find_program
from cosim.bus import protocol, publisher
from cosim.bus.schemas import generate_schemas
from cosim.core.codec import get_event_codec
from support import ROOT, wait_until

SCHEMA_NAMES = {"to/x": "batch", "from/x": "reply", "events": "events", "status": "status"}
SCHEMA_NAMES |= {"reports": "report", "receipts": "receipt"}


def load_validator(name):
    return jsonschema.Draft202012Validator(json.loads((ROOT / "docs" / "schemas" / f"{name}.json").read_text()))


def test_stored_schemas_are_current():
    stored = {path.name: path.read_text() for path in (ROOT / "docs" / "schemas").iterdir()}
    assert stored == generate_schemas(), "run: python -m cosim.bus.schemas docs/schemas"


def test_every_message_of_a_run_matches_its_schema(broker):
    def send_report():
        subscriber.send("reports", {"vehicle": "v", "seq": 0, "edges": ["exit"], "entered": [1], "travel_times": [1]})
        wait_until(lambda: subscriber.get_messages("receipts"))

    with open_peer(broker) as subscriber:
        start_agent(broker, "ts")
        drive_trips(
            REMOTE, "greedy", broker=broker.url, trips=3, share=True, listeners=[call_before_trip(1, send_report)]
        )
        wait_until(lambda: subscriber.get_messages("status")[-1]["status"] == "finished")
    assert {topic for topic, _ in subscriber.received} == {*SCHEMA_NAMES, "ping"}
    for topic, name in SCHEMA_NAMES.items():
        for message in subscriber.get_messages(topic):
            load_validator(name).validate(message)
    assert not load_validator("reply").is_valid({"session": "s", "seq": 1, "client": "c", "costs": [None]})


def test_documented_messages_match_their_schemas():
    examples = re.findall(r"```json (\w+)\n(.*?)```", (ROOT / "docs" / "protocol.md").read_text(), re.DOTALL)
    assert {name for name, _ in examples} >= {"batch", "reply", "report"}
    for name, text in examples:
        load_validator(name).validate(json.loads(text))


@pytest.mark.parametrize("name", ["grid", "luxembourg"])
def test_network_round_trip_is_exact(request, monkeypatch, name):
    network = request.getfixturevalue(name)
    limit = {"grid": 1000, "luxembourg": protocol.BATCH_BYTES}[name]
    monkeypatch.setattr(protocol, "BATCH_BYTES", limit)
    chunks = protocol.split_network(network)
    assert max(map(len, chunks)) <= limit
    received = protocol.join_network([protocol.NetworkChunk.model_validate_json(chunk) for chunk in chunks])
    for field in fields(network):
        np.testing.assert_array_equal(getattr(received, field.name), getattr(network, field.name), strict=True)
    assert received.fingerprint == network.fingerprint


def test_mosquitto_sub_receives_every_event(broker, start_process, tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "MAX_QUEUED_EVENTS", 200)  # the run has to wait for the publisher
    output_path = tmp_path / "output"
    events = []
    with output_path.open("w") as file, open_peer(broker) as sender:
        start_process(
            find_program("mosquitto_sub"), "-h", "127.0.0.1", "-p", broker.port, "-t", "cosim/v1/+/events", stdout=file
        )
        wait_until(lambda: sender.send("events", {"events": []}) or output_path.read_text())
    drive_trips("ts", "greedy", broker=broker.url, trips=200, listeners=[events.append])
    wait_until(lambda: "run_ended" in output_path.read_text() and output_path.read_text().endswith("\n"))
    messages = [message for message in map(json.loads, output_path.read_text().splitlines()) if message["events"]]
    assert [event for message in messages for event in message["events"]] == [
        {"type": "run_started", "agents": ["ts", "greedy"]},
        *(json.loads(get_event_codec().dump_json(event)) for event in events),
    ]
    assert [message["seq"] for message in messages] == list(range(len(messages)))


def test_run_without_remote_agents_survives_the_loss_of_its_broker(broker, monkeypatch):
    monkeypatch.setattr(publisher, "MAX_QUEUED_EVENTS", 10)
    assert len(drive_trips("ts", broker=broker.url, trips=100, listeners=[call_before_trip(5, broker.kill)])) == 100


def test_run_without_a_broker_imports_no_mqtt():
    code = (
        "import sys, cosim; cosim.run_replay('testbed', agents=['free-flow'], trips=2);"
        "print([name for name in sys.modules if 'mqtt' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"

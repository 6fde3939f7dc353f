"""A remote agent against the same agent in the run's own process, and what happens when either side fails."""

import asyncio
import json
import random
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cosim
from bus.harness import (
    REMOTE,
    assert_same_trips,
    call_before_trip,
    create_responder,
    drive_trips,
    open_context,
    open_peer,
    prepare_run,
    run_in_thread,
    start_agent,
)
from bus.mosquitto import ANONYMOUS_CONFIG, Mosquitto
from cosim.bus import broker_bus, connection, remote
from cosim.core.codec import get_event_codec
from cosim.core.events import LearnerStarted
from cosim.io.interrupts import handle_interrupts
from cosim.io.progress import NULL_PROGRESS
from cosim.replay.runner import drive_job
from cosim.run.broker import get_broker_options
from cosim.storage.journal import read_journal
from cosim.traffic.schedule import TrafficSchedule
from cosim_agents.gaussian import Ts
from support import COSIM_COMMAND, run_cli, wait_until

VALID_REPLY = {"route": [0, 1, 11]}  # on the testbed


def test_remote_and_local_agents_drive_the_same_trips_from_the_cli(broker, start_process, grid_file, tmp_path):
    agent_directory = tmp_path / "agent"
    agent_directory.mkdir()
    agent = start_process(
        *COSIM_COMMAND, "agent", "ts:prior=2", "--broker", broker.url, "--run", "r", "--name", "x", cwd=agent_directory
    )
    assert "Waiting for run 'r'" in agent.stdout.readline()
    world = grid_file, "--world", "linear", "--seeds", 2, "--trips", 30
    run_cli(
        "replay",
        *world,
        "--agent",
        REMOTE,
        "--agent",
        "ts:prior=2",
        "--broker",
        broker.url,
        "--run",
        "r",
        "--out",
        "run",
    )
    assert "Routes chosen: 120." in agent.communicate(timeout=60)[0]
    assert agent.returncode == 0
    trips = cosim.load("run")
    remote_trips = trips[trips.agent == REMOTE]
    assert_same_trips(remote_trips, trips[trips.agent == "ts:prior=2"])
    assert remote_trips.route.map(tuple).nunique() > 4
    assert (remote_trips.compute_time > 0).all()
    manifest = json.loads((tmp_path / "run" / "run.json").read_text())
    assert json.loads(manifest["measured"]["broker"]["remote_agents"][REMOTE])["spec"] == "ts:prior=2"


@pytest.mark.parametrize("mode", [{"fleet": True}, {"share": True}], ids=str)
def test_run_may_start_before_its_agent(broker, grid_options, mode):
    with open_peer(broker) as subscriber:
        run = run_in_thread(drive_trips, REMOTE, broker=broker.url, **grid_options, **mode)
        wait_until(lambda: subscriber.get_messages("to/x"))
    agent = start_agent(broker, "ts")
    assert_same_trips(run.result(60), drive_trips("ts", **grid_options, **mode))
    assert agent.result(60) == 80


def test_remote_and_local_agents_drive_the_same_live_trips(broker):
    options = {"trips": 3, "pairs": 1, "begin": "03:00", "end": "03:40", "warmup": 60, "days": 2, "share": True}
    agents = start_agent(broker, "ts"), start_agent(broker, "sumo-router", "y")
    remote_trips = cosim.run_live("town", agents=[REMOTE, "remote:name=y"], broker=broker.url, **options)
    local_trips = cosim.run_live("town", agents=["ts", "sumo-router"], **options)
    for remote_label, local_label in ((REMOTE, "ts"), ("remote:name=y", "sumo-router")):
        assert_same_trips(
            remote_trips[remote_trips.agent == remote_label], local_trips[local_trips.agent == local_label]
        )
    assert sum(agent.result(60) for agent in agents) == len(local_trips)
    chosen = [event for event in read_journal(Path(remote_trips.attrs["out"])) if event.type == "route_chosen"]
    assert {(event.learner[:2], event.delegated) for event in chosen} == {("a0", False), ("a1", True)}


def test_no_event_is_lost_when_the_broker_is_killed_twice(broker):
    class BrokerRestartingAgent(Ts):
        def choose(self, trip):
            route = super().choose(trip)
            if trip.number == 25:  # the reply is lost, and the request must not be drawn for again
                broker.restart()
            return route

    def drop_request():
        broker.kill()
        threading.Timer(0.5, broker.start).start()

    agent = start_agent(broker, BrokerRestartingAgent)
    trips = drive_trips(REMOTE, broker=broker.url, trips=60, listeners=[call_before_trip(10, drop_request)])
    assert_same_trips(trips, drive_trips("ts", trips=60))
    assert agent.result(60) == 60


@pytest.mark.parametrize("seed", range(3))
def test_lost_duplicate_and_late_messages_do_not_change_trips(broker, monkeypatch, seed):
    rng = random.Random(seed)
    history = []
    send = connection.MqttConnection.send

    def send_unreliably(client, message):
        if "/to/" not in message.topic and "/from/" not in message.topic:
            return send(client, message)
        for copy in [message] * rng.choice([0, 1, 1, 1, 1, 2]) + rng.sample(history, min(len(history), 1)):
            send(client, copy)
        history.append(message)

    monkeypatch.setattr(connection.MqttConnection, "send", send_unreliably)
    monkeypatch.setattr(remote, "MIN_RETRY_INTERVAL", 0)
    monkeypatch.setattr(broker_bus, "SHUTDOWN_ACK_TIMEOUT", 0.1)
    agent = start_agent(broker, "ts")
    measured = {}
    assert_same_trips(
        drive_trips(REMOTE, broker=broker.url, seed=seed, measured=measured), drive_trips("ts", seed=seed)
    )
    assert agent.result(60) == 20
    assert measured["broker"]["dropped"]["repeated"] > 0


def test_remote_agent_receives_exactly_the_events_of_a_local_one(broker, grid_options):
    received_events = []

    class RecordingAgent(cosim.Agent):
        def costs(self, trip):
            received_events.append(json.loads(get_event_codec().dump_json(trip)))
            return self.rng.random(len(self.network))

        def observe(self, feedback):
            received_events.append(json.loads(get_event_codec().dump_json(feedback)))

    drive_trips("free-flow", RecordingAgent, **grid_options)
    expected_events = list(received_events)
    received_events.clear()
    with open_peer(broker) as subscriber:
        start_agent(broker, RecordingAgent)
        drive_trips("free-flow", REMOTE, broker=broker.url, **grid_options)
        wait_until(lambda: subscriber.get_messages("to/x")[-1]["events"][-1]["type"] == "run_ended")
    assert received_events == expected_events
    sent = [
        event
        for batch in {item["seq"]: item for item in subscriber.get_messages("to/x")}.values()
        for event in batch["events"]
    ]
    lifecycle_types = {"network", "learner_started", "learner_ended", "run_ended"}
    assert [event for event in sent if event["type"] not in lifecycle_types] == expected_events
    assert "free-flow" not in json.dumps(sent)


def test_large_feedback_backlog_is_split_into_batches(broker, monkeypatch, grid_options):
    monkeypatch.setattr(remote, "BATCH_BYTES", 300)
    start_agent(broker, "ts")
    assert_same_trips(
        drive_trips(REMOTE, broker=broker.url, share=True, **grid_options),
        drive_trips("ts", share=True, **grid_options),
    )


def test_all_reported_compute_time_is_charged(broker):
    def get_replies(batch):
        counted = [event for event in batch["events"] if event["type"] in ("trip_requested", "edges_driven")]
        return [VALID_REPLY | {"compute_time": {event["learner"]: len(counted) for event in counted}}]

    with open_peer(broker, get_replies):
        assert list(drive_trips(REMOTE, broker=broker.url, trips=3).compute_time) == [1, 2, 3]


def test_very_large_deadline_is_accepted(broker):
    agent = start_agent(broker, "ts", deadline=1e30)
    assert len(drive_trips(REMOTE, broker=broker.url, deadline=1e30)) == agent.result(60) == 20


def test_run_works_inside_a_running_event_loop(broker):
    async def run_notebook_cell():
        return cosim.run_replay("testbed", agents=[REMOTE], trips=5, broker=broker.url)

    start_agent(broker, "ts")
    assert len(asyncio.run(run_notebook_cell())) == 5


def test_checkpoints_load_locally_and_remotely(broker, tmp_path):
    agent = start_agent(broker, "ts", save=tmp_path / "remote")
    drive_trips(REMOTE, broker=broker.url)
    agent.result(60)
    local_directory = cosim.run_replay("testbed", agents=["ts"], trips=20, save=True).attrs["out"]
    start_agent(broker, f"ts:load={local_directory}")
    resumed = drive_trips(REMOTE, broker=broker.url)
    assert_same_trips(resumed, drive_trips(f"ts:load={tmp_path / 'remote'}"))
    assert list(resumed.route.map(tuple)) != list(drive_trips("ts").route.map(tuple))
    with pytest.raises(cosim.UserError, match="never overwritten"):
        start_agent(broker, "ts", save=tmp_path / "remote").result(60)


def test_replay_refuses_a_remote_sumo_router(broker):
    agent = start_agent(broker, "sumo-router")
    with pytest.raises(cosim.UserError, match="needs a running SUMO"):
        drive_trips(REMOTE, broker=broker.url)
    with pytest.raises(cosim.RunError, match="ended as failed after 0 trips"):
        agent.result(60)


def test_agents_that_never_join_are_named(broker):
    options = "--agent", REMOTE, "--agent", "remote:name=y", "--broker", broker.url, "--deadline", 0.3
    stderr = run_cli("replay", "testbed", *options, expected_exit_code=1).stderr
    assert "'remote:name=x' did not join within 0.3 s, nor did 'remote:name=y'" in stderr


def test_killed_agent_is_named_and_cannot_be_replaced(broker, start_process, tmp_path):
    (tmp_path / "exiting.py").write_text(
        "import os, cosim\n"
        "class ExitingAgent(cosim.Agent):\n"
        "    def choose(self, trip):\n"
        "        return os._exit(9) if trip.number == 7 else [0, 1, 11]\n"
    )
    agent = start_process(*COSIM_COMMAND, "agent", "exiting.py:ExitingAgent", "--broker", broker.url, "--name", "x")
    agent.stdout.readline()
    run = run_in_thread(cosim.run_replay, "testbed", agents=[REMOTE], broker=broker.url, deadline=8, out="run")
    assert agent.wait(60) == 9
    with pytest.raises(cosim.UserError, match="Another process already serves 'x'"):
        start_agent(broker, "ts").result(60)
    with pytest.raises(cosim.AgentError, match="'remote:name=x' did not answer the request for trip 7 within 8 s"):
        run.result(60)
    assert list(cosim.load("run").trip) == list(range(7))


def test_agent_exception_ends_the_run_with_its_message(broker):
    class RaisingAgent(Ts):
        def observe(self, feedback):
            raise ZeroDivisionError("bad\x1b[2J value")

    agent = start_agent(broker, RaisingAgent)
    with pytest.raises(
        cosim.AgentError, match=r"'remote:name=x' reported an error: .*ZeroDivisionError: bad \[2J value"
    ):
        drive_trips(REMOTE, broker=broker.url)
    with pytest.raises(cosim.AgentError, match="failed while learning"):
        agent.result(60)


def test_terminated_agent_notifies_the_run(broker, start_process):
    agent = start_process(*COSIM_COMMAND, "agent", "free-flow", "--broker", broker.url, "--name", "x")
    stop = call_before_trip(3, lambda: (agent.terminate(), agent.wait(60)))
    with pytest.raises(cosim.AgentError, match="reported an error: its process was stopped"):
        drive_trips(REMOTE, broker=broker.url, listeners=[stop])
    assert "Traceback" not in agent.stdout.read()


def test_interrupted_run_notifies_its_agents(broker):
    def raise_interrupt():
        raise KeyboardInterrupt

    agent = start_agent(broker, "ts")
    with pytest.raises(KeyboardInterrupt):
        drive_trips(REMOTE, broker=broker.url, listeners=[call_before_trip(4, raise_interrupt)])
    with pytest.raises(cosim.RunError, match="ended as interrupted after 4 trips"):
        agent.result(60)


@pytest.mark.parametrize("stage", ["invitation", "request"])
def test_deferred_signal_ends_a_wait_for_an_agent(broker, stage):
    def get_replies(batch):
        is_request = any(event["type"] == "trip_requested" for event in batch["events"])
        if stage == "request" and not is_request:
            return [{}]
        signal.raise_signal(signal.SIGINT)
        return []

    prepared = prepare_run(REMOTE, broker=broker.url, deadline=30)
    plan = prepared.plan
    bus = broker_bus.BrokerBus(get_broker_options(plan.settings), plan.agents, plan.network, {}, (), NULL_PROGRESS)
    with open_peer(broker, get_replies), pytest.raises(KeyboardInterrupt), handle_interrupts(), bus.open({}):
        drive_job(bus, TrafficSchedule(prepared.traffic, plan.network), prepared.jobs[0])


def test_run_and_agent_both_report_an_unreachable_broker(broker):
    drive_trips("ts")  # compiled code is loaded before any deadline runs
    agent = start_agent(broker, "ts", deadline=3)
    with pytest.raises(cosim.AgentError, match=r"trip 2 within 3 s\. The broker at .* is unreachable"):
        drive_trips(REMOTE, broker=broker.url, deadline=3, listeners=[call_before_trip(2, broker.kill)])
    with pytest.raises(cosim.RunError, match=r"no message for 3 s\. The broker at .* is unreachable"):
        agent.result(60)


def test_heartbeats_keep_an_agent_waiting_for_a_busy_run(broker):
    agent = start_agent(broker, "ts", deadline=3)
    drive_trips(REMOTE, broker=broker.url, listeners=[call_before_trip(2, lambda: time.sleep(4))])
    assert agent.result(60) == 20


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"route": [0, 11]}, "illegal route for trip 0: no legal turn"),
        ({"route": [0, 99, 11]}, "99 is not an edge index"),
        ({"costs": [1.0]}, "unusable costs for trip 0: costs need one number for each of the 12 edges"),
        ({"costs": [None] * 12}, "within 2 s.*dropped: costs.0: Input should be a valid number"),
        ({}, "within 2 s.*dropped: the answer to a request needs either costs or a route"),
    ],
)
def test_unusable_reply_is_explained(broker, reply, message):
    with open_peer(broker, create_responder(reply)), pytest.raises(cosim.AgentError, match=message):
        drive_trips(REMOTE, broker=broker.url, deadline=2)


def test_invalid_replies_are_counted_and_dropped(broker):
    other = {"route": [0, 2, 11]}
    malformed = [{"route": [0, 2.5, 11]}, {"costs": [float("nan")] * 12}, other | {"costs": [1] * 12}, {"seq": "1"}]
    stale = [
        other | {"session": "old"},
        other | {"client": "other"},
        other | {"seq": 999},
        {"session": "a", "error": ""},
    ]
    oversized = other | {"padding": " " * 2**21}
    get_replies = create_responder(*malformed, *stale, oversized, VALID_REPLY, other)
    answered = set()
    measured = {}

    def reply_once(batch):
        is_new = batch["seq"] not in answered
        answered.add(batch["seq"])
        return get_replies(batch) if is_new else []

    with open_peer(broker, reply_once):
        trips = drive_trips(REMOTE, broker=broker.url, trips=3, measured=measured)
    assert set(trips.route.map(tuple)) == {("entry", "road1", "exit")}
    assert measured["broker"]["dropped"] == {"malformed": 12, "stale": 12, "oversized": 3, "repeated": 3}


def test_invalid_messages_on_every_topic_do_not_change_trips(broker):
    invalid_payloads = (
        b"",
        b"\xff\xfe",
        b"null",
        b"[]",
        b"{}",
        b"[" * 10_000,
        b'{"session": "old", "seq": 1, "client": "c"}',
    )

    def send_invalid_messages(retain=False):
        for topic in ("to/x", "from/x", "status", "ping", "reports", "events"):
            for payload in invalid_payloads:
                sender.send(topic, payload, retain)

    with open_peer(broker) as sender:
        send_invalid_messages(retain=True)
        agent = start_agent(broker, "ts")
        send_invalid_messages()
        trips = drive_trips(
            REMOTE, broker=broker.url, share=True, listeners=[call_before_trip(5, send_invalid_messages)]
        )
    assert_same_trips(trips, drive_trips("ts"))
    assert agent.result(60) == 20


def test_only_one_of_two_processes_with_the_same_name_joins(broker):
    agents = start_agent(broker, "ts"), start_agent(broker, "ts")
    assert_same_trips(drive_trips(REMOTE, broker=broker.url), drive_trips("ts"))
    (error,) = [agent.exception(60) for agent in agents if agent.exception(60)]
    assert "Another process already serves" in str(error)


def test_non_finite_number_is_refused_by_the_sender(broker):
    prepared = prepare_run(REMOTE, broker=broker.url)
    feedback = cosim.Feedback(
        learner="a0-p0-s0", trip=None, edges=np.ones(1, int), entered=np.ones(1), travel_times=np.ones(1)
    )
    start_agent(broker, "ts")
    with open_context(prepared) as context:
        bus = context.broker_bus
        bus.publish(LearnerStarted(learner="a0-p0-s0", agent=REMOTE, seed=0, pair=0, horizon=1))
        bus.publish(feedback)
        with pytest.raises(cosim.RunError, match="not finite"):
            bus.publish(replace(feedback, travel_times=np.array([np.nan])))


def test_large_network_passes_a_broker_with_a_small_packet_limit(tmp_path, data):
    options = {"scenario": data / "luxembourg" / "luxembourg.net.xml.gz", "world": "linear", "trips": 5}
    with Mosquitto(tmp_path, f"{ANONYMOUS_CONFIG}max_packet_size 300000\n") as broker:
        start_agent(broker, "ts")
        assert_same_trips(drive_trips(REMOTE, broker=broker.url, **options), drive_trips("ts", **options))


def test_oversized_batch_is_refused_by_the_sender(broker, monkeypatch):
    monkeypatch.setattr(remote, "MAX_BYTES", 1000)
    start_agent(broker, "ts")
    with pytest.raises(cosim.RunError, match="the limit is 1,000"):
        drive_trips(REMOTE, broker=broker.url)

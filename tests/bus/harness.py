"""The clients of a broker in tests: a replay, agent servers, and a plain MQTT client that a test controls."""

import json
import socket
import sys
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import paho.mqtt.client as mqtt
import pandas as pd
import pyarrow as pa

import cosim
from bus.mosquitto import find_program
from cosim.bus.server import serve_agent
from cosim.io.progress import NULL_PROGRESS, Progress
from cosim.io.snapshot import InputSnapshot
from cosim.replay.run import prepare_replay
from cosim.run.connect import open_run_bus
from cosim.run.job import JobContext
from cosim.run.settings import ReplaySettings
from support import ROOT, wait_until

REMOTE = "remote:name=x"
TOPIC_PREFIX = "cosim/v1/default/"


class RecordingProgress(Progress):
    def __init__(self):
        self.notes = []

    def show_note(self, message):
        self.notes.append(message)


def run_in_thread(function, *arguments, **options):
    """Call a function in a daemon thread, and return a future of its result."""
    future = Future()

    def run_function():
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future


def start_agent(broker, spec, name="x", deadline=60, **options):
    """Start `cosim agent` in a thread, and wait until it has subscribed. Return a future of its number of routes."""
    progress = RecordingProgress()
    future = run_in_thread(
        serve_agent, spec, broker=broker.url, name=name, deadline=deadline, progress=progress, **options
    )
    wait_until(lambda: progress.notes or future.done())
    return future


def get_example_command(file_name):
    """Return the command that runs an example agent, without its arguments."""
    interpreter = find_program("node") if file_name.endswith(".js") else sys.executable
    return interpreter, ROOT / "agents" / "examples" / file_name


def prepare_run(*agents, scenario="testbed", trips=20, **options):
    return prepare_replay(ReplaySettings.parse(scenario=scenario, agents=agents, trips=trips, **options))


@contextmanager
def open_context(prepared, measured=None):
    """Connect a prepared run to its broker, if it has one, and yield the context of its jobs."""
    with TemporaryDirectory() as name:
        context = JobContext(Path(name), InputSnapshot.create(Path(name), prepared.job_inputs), NULL_PROGRESS)
        with open_run_bus(prepared.plan, context, (), {} if measured is None else measured) as bus:
            yield replace(context, broker_bus=bus)


def drive_trips(*agents, listeners=(), measured=None, interleave=False, **options):
    """Run a replay without an output directory or a report, and return its trips.

    `listeners` need a broker. With `interleave`, one agent's learners take turns, as in a live run.
    """
    prepared = prepare_run(*agents, **options)
    settings = prepared.plan.settings
    jobs = prepared.jobs
    if interleave:
        jobs = [replace(jobs[0], pairs=prepared.plan.pairs, seed=seed) for seed in settings.seed_range]
    tables = []
    with open_context(prepared, measured) as context:
        for listener in reversed(listeners):
            context.broker_bus.listeners.insert(0, listener)
        for job in jobs:
            result = prepared.runner.run_job(job, context)
            if result.error:
                raise result.error
            tables.append(result.trips)
    return pa.concat_tables(tables).to_pandas()


def assert_same_trips(actual, expected):
    def normalize_trips(trips):
        trips = trips.drop(columns=["agent", "compute_time"])
        return trips.sort_values(["seed", "pair", "trip"]).reset_index(drop=True)

    assert len(actual)
    pd.testing.assert_frame_equal(normalize_trips(actual), normalize_trips(expected), check_exact=True)


def call_before_trip(number, callback):
    """Return a listener that calls `callback` once, before the first request with this number is sent."""
    pending_callbacks = [callback]

    def handle_event(event):
        if isinstance(event, cosim.Trip) and event.number == number and pending_callbacks:
            pending_callbacks.pop()()

    return handle_event


class Peer:
    """A plain MQTT client of the default run. Topics are relative to `TOPIC_PREFIX`."""

    def __init__(self, client):
        self.client = client
        self.received = []

    def send(self, topic, message, retain=False):
        """Publish a message, and wait for the broker's acknowledgment."""
        payload = message if isinstance(message, bytes) else json.dumps(message)
        self.client.publish(TOPIC_PREFIX + topic, payload, qos=1, retain=retain).wait_for_publish(60)

    def get_messages(self, topic):
        return [json.loads(payload) for name, payload in list(self.received) if name == topic and payload]


@contextmanager
def open_peer(broker, get_replies=None):
    """Subscribe to all topics of the default run. As agent `x`, send the replies that `get_replies(batch)` lists."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    subscribed = threading.Event()
    peer = Peer(client)

    def on_message(client, _, message):
        topic = message.topic.removeprefix(TOPIC_PREFIX)
        peer.received.append((topic, message.payload))
        if get_replies and topic == "to/x":
            batch = json.loads(message.payload)
            header = {"session": batch["session"], "seq": batch["seq"], "client": "peer"}
            for reply in get_replies(batch):
                client.publish(TOPIC_PREFIX + "from/x", json.dumps(header | reply))

    client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.on_connect = lambda *_: client.subscribe(TOPIC_PREFIX + "#")
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = on_message
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    try:
        assert subscribed.wait(60)
        yield peer
    finally:
        client.disconnect()
        client.loop_stop()


def create_responder(*replies):
    """Return a `get_replies` for `open_peer` that answers each request with `replies`, and acknowledges the rest."""
    return lambda batch: replies if any(event["type"] == "trip_requested" for event in batch["events"]) else [{}]

"""Measure the latency that a loopback broker adds to a decision, and check that many remote agents lose no event.

usage: python benchmarks/broker.py [--trips 2000] [--agents 50] [--departures 4]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

import cosim
from common import COSIM_COMMAND, LUXEMBOURG_NETWORK, ROOT, print_header, print_row
from cosim.core.events import RouteChosen
from cosim.io.progress import NULL_PROGRESS
from cosim.io.snapshot import InputSnapshot
from cosim.replay.run import prepare_replay
from cosim.replay.runner import drive_job
from cosim.run.connect import open_job_bus, open_run_bus
from cosim.run.job import JobContext
from cosim.run.settings import ReplaySettings
from cosim.traffic.schedule import TrafficSchedule

sys.path.append(str(ROOT / "tests"))
from bus.mosquitto import Mosquitto

EXAMPLE_AGENT = ROOT / "agents" / "examples" / "mqtt_agent.py"
EVENT_HANDLER_HEADER = re.compile(r"^def \w+\(event\):$", re.MULTILINE)  # in EXAMPLE_AGENT
LEARNER_EVENT_TYPES = ("learner_started", "trip_requested", "edges_driven", "learner_ended")
WARMUP_TRIPS = 20  # the first trips load compiled code


@contextmanager
def _run_agents(commands: list[list[object]], log_directory: Path) -> Iterator[None]:
    """Run the commands in the background during the block. Each writes its stdout to `INDEX.log`."""
    processes = []
    try:
        for index, command in enumerate(commands):
            with (log_directory / f"{index}.log").open("w") as log:
                processes.append(subprocess.Popen(list(map(str, command)), stdout=log, stderr=subprocess.DEVNULL))
        yield
        if any(process.wait(60) for process in processes):
            sys.exit("An agent failed.")
    finally:
        for process in processes:
            process.kill()


def _measure_trips(agent: str, directory: Path, **options: object) -> tuple[np.ndarray, list[list[int]]]:
    """Return the milliseconds between requests, which cover choosing, driving and learning; and the routes."""
    prepared = prepare_replay(ReplaySettings.parse(agents=[agent], pairs=1, **options))
    plan = prepared.plan
    context = JobContext(directory, InputSnapshot.create(directory, prepared.job_inputs), NULL_PROGRESS)
    request_times = []
    routes = []

    def record_event(event: object) -> None:
        if isinstance(event, cosim.Trip):
            request_times.append(time.perf_counter())
        elif isinstance(event, RouteChosen):
            routes.append(event.route.tolist())

    with (
        open_run_bus(plan, context, [], {}) as broker_bus,
        open_job_bus(plan, replace(context, broker_bus=broker_bus), [record_event]) as bus,
    ):
        drive_job(bus, TrafficSchedule(prepared.traffic, plan.network), prepared.jobs[0])
    return np.diff(request_times)[WARMUP_TRIPS:] * 1000, routes


def _report_latency(broker: Mosquitto, directory: Path, trip_count: int) -> None:
    worlds = {"testbed": {"scenario": "testbed"}}
    if LUXEMBOURG_NETWORK.is_file():
        worlds["Luxembourg"] = {"scenario": LUXEMBOURG_NETWORK, "world": "linear"}
    print_header("ms a trip, `ts`", "in-process", "remote", "added, mean", "added, median", "added, 99th percentile")
    for name, world in worlds.items():
        options = world | {"trips": trip_count + WARMUP_TRIPS + 1}
        local_times, local_routes = _measure_trips("ts", directory, **options)
        with _run_agents([[*COSIM_COMMAND, "agent", "ts", "--broker", broker.url]], directory):
            remote_times, remote_routes = _measure_trips("remote:name=ts", directory, broker=broker.url, **options)
        if local_routes != remote_routes:
            sys.exit("The remote agent chose other routes than the local one.")
        added_times = remote_times - local_times
        figures = (local_times.mean(), remote_times.mean(), added_times.mean(), *np.percentile(added_times, [50, 99]))
        print_row(name, *(f"{figure:.2f}" for figure in figures))


def _write_logging_agent(path: Path) -> None:
    """Write a copy of the paho example that also prints each event that it handles."""
    source, match_count = EVENT_HANDLER_HEADER.subn(r"\g<0>\n    print(json.dumps(event))", EXAMPLE_AGENT.read_text())
    if match_count != 1:
        sys.exit(f"{EXAMPLE_AGENT} must have one function of `event`, but has {match_count}.")
    path.write_text(source)


def _read_events(path: Path) -> list[dict]:
    events = map(json.loads, path.read_text().splitlines())
    return [event for event in events if event["type"] in LEARNER_EVENT_TYPES]


def _report_delivery(broker: Mosquitto, directory: Path, agent_count: int, trip_count: int) -> None:
    """Compare each agent's log of received events with the run's journal. With `share`, all observe every probe."""
    script = directory / "logging_agent.py"
    _write_logging_agent(script)
    specs = [f"remote:name={index}" for index in range(agent_count)]
    commands = [[sys.executable, script, broker.url, "delivery", index] for index in range(agent_count)]
    options = {"pairs": 1, "trips": trip_count, "begin": "10:00", "every": 300, "warmup": 300, "share": True}
    with _run_agents(commands, directory):
        trips = cosim.run_live(
            "town", agents=specs, broker=broker.url, run="delivery", out=directory / "run", **options
        )
    sent_events = defaultdict(list)
    agent_by_learner = {}
    for event in _read_events(directory / "run" / "events.jsonl"):
        if event["type"] == "learner_started":
            agent_by_learner[event["learner"]] = event["agent"]
        sent_events[agent_by_learner[event["learner"]]].append(event)
    handled_events = {spec: _read_events(directory / f"{index}.log") for index, spec in enumerate(specs)}
    exact_count = sum(handled_events[spec] == sent_events[spec] for spec in specs)
    event_counts = [f"{sum(map(len, events.values())):,}" for events in (sent_events, handled_events)]
    print_header("remote agents", "trips", "events sent", "events handled", "agents with every event once, in order")
    print_row(agent_count, len(trips), *event_counts, exact_count)
    if exact_count != agent_count:
        sys.exit("Events were lost.")


def main() -> None:
    """Start a broker, and run both parts."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trips", type=int, default=2000, help="timed trips in each world; 0 skips this part")
    parser.add_argument("--agents", type=int, default=50, help="remote agents in the live run; 0 skips this part")
    parser.add_argument("--departures", type=int, default=4, help="trips of each of those agents")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Mosquitto(Path(directory)) as broker:
        if arguments.trips:
            _report_latency(broker, Path(directory), arguments.trips)
        if arguments.agents:
            _report_delivery(broker, Path(directory), arguments.agents, arguments.departures)


if __name__ == "__main__":
    main()

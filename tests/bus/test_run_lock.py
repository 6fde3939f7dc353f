"""Runs that share a broker."""

import threading

import pytest

import cosim
from bus.harness import (
    REMOTE,
    assert_same_trips,
    call_before_trip,
    drive_trips,
    open_context,
    open_peer,
    prepare_run,
    run_in_thread,
    start_agent,
)
from cosim.bus import run_lock
from support import COSIM_COMMAND, run_cli, wait_until


def test_concurrent_runs_are_isolated(broker):
    barrier = threading.Barrier(2, timeout=60)
    specs = {"one": "ts", "two": "epsilon-greedy"}
    agents = [start_agent(broker, spec, run=name) for name, spec in specs.items()]
    listeners = [call_before_trip(number, barrier.wait) for number in range(20)]
    runs = {
        name: run_in_thread(drive_trips, REMOTE, broker=broker.url, run=name, listeners=listeners) for name in specs
    }
    for name, spec in specs.items():
        assert_same_trips(runs[name].result(60), drive_trips(spec))
    assert [agent.result(60) for agent in agents] == [20, 20]


def test_name_in_use_is_refused_without_creating_a_directory(broker, tmp_path):
    def start_second_run():
        result = run_cli(
            "replay", "testbed", "--agent", "ts", "--broker", broker.url, "--out", "second", expected_exit_code=2
        )
        assert "A run named 'default' is in progress" in result.stderr

    start_agent(broker, "ts")
    assert_same_trips(
        drive_trips(REMOTE, broker=broker.url, listeners=[call_before_trip(3, start_second_run)]), drive_trips("ts")
    )
    assert not (tmp_path / "second").exists()


def test_name_is_still_held_after_a_broker_restart(broker):
    prepared = prepare_run("ts", broker=broker.url)
    with open_context(prepared):
        broker.restart()
        with open_peer(broker) as subscriber:
            wait_until(lambda: subscriber.get_messages("status"))
        with pytest.raises(cosim.UserError, match="in progress"):
            drive_trips("ts", broker=broker.url)


def test_one_of_several_simultaneous_runs_acquires_the_name(broker):
    prepared = prepare_run("ts", broker=broker.url)
    start = threading.Barrier(4)
    release = threading.Event()

    def hold_name():
        start.wait()
        with open_context(prepared):
            release.wait(60)

    runs = [run_in_thread(hold_name) for _ in range(4)]
    wait_until(lambda: sum(run.done() for run in runs) >= 3)
    release.set()
    assert sorted(type(run.exception(60)).__name__ for run in runs) == ["NoneType", *["UserError"] * 3]


def test_finished_or_killed_run_leaves_no_retained_message(broker, start_process):
    def has_no_retained_message():
        with open_peer(broker) as new_subscriber:
            new_subscriber.send("events", {})
            wait_until(lambda: new_subscriber.get_messages("events"))
        return len(new_subscriber.received) == 1

    drive_trips("ts", broker=broker.url)
    wait_until(has_no_retained_message)
    with open_peer(broker) as subscriber:
        run = start_process(*COSIM_COMMAND, "replay", "testbed", "--agent", REMOTE, "--broker", broker.url)
        wait_until(lambda: subscriber.get_messages("to/x"))
    assert not has_no_retained_message()
    run.kill()
    wait_until(has_no_retained_message)


def test_stale_retained_status_does_not_block_the_name(broker, monkeypatch):
    monkeypatch.setattr(run_lock, "STALE_TIMEOUT", 0.5)
    with open_peer(broker) as peer:
        peer.send("status", {"session": "gone", "status": "running"}, retain=True)
    assert len(drive_trips("ts", broker=broker.url)) == 20

"""`ReplayJobRunner` returns the finished trips, whatever ends a job."""

import signal
from contextlib import suppress

import pytest

import cosim
from cosim.io.interrupts import handle_interrupts
from cosim.io.progress import NULL_PROGRESS
from cosim.io.snapshot import InputSnapshot
from cosim.replay import runner
from cosim.replay.run import prepare_replay
from cosim.run.job import JobContext
from cosim.run.settings import ReplaySettings


def run_job(directory, action):
    """Run 9 trips of an agent that calls `action` on trip 3."""

    class ActingAgent(cosim.Agent):
        def costs(self, trip):
            if trip.number == 3:
                action()
            return self.network.free_flow

    prepared = prepare_replay(ReplaySettings.parse(scenario="testbed", agents=[ActingAgent], trips=9))
    context = JobContext(directory, InputSnapshot(directory, {}), NULL_PROGRESS)
    results = []
    with suppress(KeyboardInterrupt), handle_interrupts():  # raises on exit if a signal has arrived
        results.append(prepared.runner.run_job(prepared.jobs[0], context))
    return results[0]


def send_signal(*_):
    signal.raise_signal(signal.SIGTERM)


def swallow_signal():
    with suppress(KeyboardInterrupt):
        send_signal()


def wrap_signal():
    swallow_signal()
    raise SystemError("a compiled function returned a result with an exception set")


@pytest.mark.parametrize("action", [send_signal, swallow_signal, wrap_signal])
def test_signal_in_an_agent_returns_unscored_trips(tmp_path, action):
    result = run_job(tmp_path, action)
    assert type(result.error) is KeyboardInterrupt
    assert result.trips["regret"].to_pylist() == [None] * 3


def test_signal_during_scoring_returns_all_trips(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "score_trips", send_signal)
    result = run_job(tmp_path, lambda: None)
    assert type(result.error) is KeyboardInterrupt
    assert result.trips["regret"].to_pylist() == [None] * 9
    assert result.trips["travel_time"].null_count == 0


def test_agent_error_returns_scored_trips(tmp_path):
    result = run_job(tmp_path, lambda: 1 / 0)
    assert isinstance(result.error, cosim.AgentError)
    assert len(result.trips) == 3
    assert result.trips["regret"].null_count == 0

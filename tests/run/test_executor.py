import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from jupyter_client import KernelManager

import cosim
from cosim.io.progress import Progress
from cosim.run.executor import execute_jobs
from processes import get_descendants, start_process, wait_until_exited
from support import wait_until

# It has no main guard, and its agent waits while a file named `block` exists.
SCRIPT = """
import os, pathlib, time
import cosim

with open("imports", "a") as file:
    file.write("x")
DIRECTORY = pathlib.Path.cwd()

class Waiting(cosim.Agent):
    def setup(self):
        (DIRECTORY / f"process-{os.getpid()}").touch()
        while (DIRECTORY / "block").exists():
            time.sleep(0.05)

    def costs(self, trip):
        return self.rng.random(len(self.network))

parallel = cosim.run_replay("testbed", agents=[Waiting], seeds=8, trips=5, jobs=2, out="parallel")
assert len(list(DIRECTORY.glob("process-*"))) == 2 and not (DIRECTORY / f"process-{os.getpid()}").exists()
serial = cosim.run_replay("testbed", agents=[Waiting], seeds=8, trips=5, out="serial")
assert (DIRECTORY / f"process-{os.getpid()}").exists()
assert parallel.drop(columns="compute_time").equals(serial.drop(columns="compute_time"))
cosim.run_study("testbed", agents=["ts"], seeds=2, trips=5, jobs=2, out="study")
"""
# Every Python process logs its use of network sockets, and is denied it.
SOCKET_AUDIT = """
import os, sys

def audit_event(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        with open(os.environ["SOCKET_LOG"], "a") as file:
            print(event, arguments[1], file=file)
        raise OSError("no network")

sys.addaudithook(audit_event)
with open(os.environ["SOCKET_LOG"] + ".processes", "a") as file:
    file.write("x")
"""


def test_one_worker_means_this_process():
    results = execute_jobs(lambda job, _: (job, os.getpid()), range(3))
    assert list(results) == [(job, (job, os.getpid())) for job in range(3)]


def test_an_agent_that_cannot_be_pickled_is_refused_and_not_run_serially():
    class Locking(cosim.Agent):
        _lock = threading.Lock()

        def costs(self, trip):
            return self.network.free_flow

    with pytest.raises(cosim.UserError, match=r"cannot be sent to worker processes.*`jobs`"):
        cosim.run_replay("testbed", agents=[Locking], seeds=2, trips=2, jobs=2, out="out")
    assert len(cosim.run_replay("testbed", agents=[Locking], seeds=2, trips=2, out="out")) == 4


def test_a_script_without_a_main_guard_uses_two_workers_and_no_network_socket(tmp_path):
    Path("script.py").write_text(SCRIPT)
    Path("sitecustomize.py").write_text(SOCKET_AUDIT)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "SOCKET_LOG": str(tmp_path / "sockets")}
    command = [sys.executable, "script.py"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (process.returncode, process.stderr) == (0, "")
    assert Path("imports").read_text() == "x"
    assert len(Path("sockets.processes").read_text()) >= 5
    assert not Path("sockets").exists()


def test_an_agent_defined_in_a_notebook_runs_on_workers(tmp_path):
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "kernel"))
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    try:
        client.start_channels()
        reply = client.execute_interactive(SCRIPT, timeout=300)["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["status"] == "ok", reply


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_caller_and_no_directory_blocks_the_retry(tmp_path, signal_number):
    Path("script.py").write_text(SCRIPT)
    Path("block").touch()
    with start_process(sys.executable, "script.py") as script:
        wait_until(lambda: len(list(tmp_path.glob("process-*"))) == 2)
        assert json.loads(Path("parallel/run.json").read_text())["status"] == "running"
        with pytest.raises(cosim.UserError, match="already holds another run"):
            cosim.run_replay("testbed", agents="ts", trips=2, out="parallel")
        workers = get_descendants(script)
        script.send_signal(signal_number)
        script.wait(120)
        wait_until_exited(workers)
    assert len(cosim.run_replay("testbed", agents="ts", trips=2, out="parallel")) == 2


def test_a_job_that_kills_its_worker_fails_alone_and_workers_use_one_thread():
    class NoteCollector(Progress):
        def show_note(self, message):
            notes.append(message)

    def run_job(job, progress):
        import numpy  # noqa: F401
        from threadpoolctl import threadpool_info

        if job == 6:
            os._exit(0)
        if job == 2:
            raise cosim.UserError("no")
        progress.show_note(job)
        return {library["num_threads"] for library in threadpool_info()}

    notes = []
    results = dict(execute_jobs(run_job, range(12), worker_count=2, attempt_count=2, progress=NoteCollector()))
    assert "died" in str(results.pop(6))
    assert isinstance(results.pop(2), cosim.UserError)
    assert list(results.values()) == [{1}] * 10
    assert sorted(notes) == sorted(results)

"""Local worker processes. They communicate through pipes, so no network port is opened."""

import concurrent.futures
import os
import pickle
import signal
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
import loky
from loky.backend import get_context

from cosim.errors import RunError, UserError
from cosim.hosting.modules import get_added_directories
from cosim.io.interrupts import allow_interrupts, is_interrupted, raise_if_interrupted
from cosim.io.progress import Progress
from cosim.run import worker
from cosim.run.executor import JobFunction, Results

POLL_INTERVAL = 0.1  # seconds between checks for signals and progress messages
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**62),  # loky would take a loaded model for a leak, and replace the process
}


def serialize_function(function: object) -> bytes:
    """Pickle a job function for worker processes.

    Args:
        function: The function, with the agents that it refers to.

    Returns:
        The pickle.
    """
    try:
        payload: bytes = cloudpickle.dumps(function)
    except Exception as error:
        raise UserError(
            f"The agents cannot be sent to worker processes: {error}. "
            "Create such objects in setup(), or set `jobs` to 1."
        ) from error
    return payload


def create_worker_error() -> RunError:
    """Return the error of a job whose worker process died."""
    return RunError("The job's process died. An agent may have ended it, crashed, or exhausted the memory.")


class _Worker:
    """One process in a pool of its own, because a dead process fails every job of its loky pool."""

    def __init__(self) -> None:
        self._messages, self._sender = get_context().Pipe(duplex=False)
        self._pool = loky.ProcessPoolExecutor(
            1,
            initializer=worker.initialize_worker,
            initargs=(self._sender, os.getpid(), get_added_directories()),
            env=WORKER_ENVIRONMENT,
        )
        # The process inherits this mask, so that a signal waits until it has installed its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, worker.SIGNALS)
        try:
            self._pid: Future[int] = self._pool.submit(os.getpid)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._is_interrupted = False
        self.has_function = False

    def preload_libraries(self) -> None:
        self._pool.submit(worker.preload_libraries)

    def submit_job(self, job: object, payload: bytes, relays_stages: bool) -> Future[Any]:
        try:
            return self._pool.submit(worker.run_job, job, None if self.has_function else payload, relays_stages)
        except loky.BrokenProcessPool as error:  # it died while idle
            future: Future[Any] = Future()
            future.set_exception(error)
            return future

    def relay_progress(self, progress: Progress) -> None:
        while self._messages.poll():
            method_name, arguments = self._messages.recv()
            getattr(progress, method_name)(*arguments)

    def interrupt_job(self) -> None:
        if self._pid.done() and not self._pid.exception() and not self._is_interrupted:
            self._is_interrupted = True
            with suppress(ProcessLookupError):
                os.kill(self._pid.result(), signal.SIGTERM)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._messages.close()
        self._sender.close()


_early_workers: list[_Worker] = []


@contextmanager
def start_worker_early() -> Iterator[None]:
    """Start a worker for the next `execute_in_pool` of the block, so that it loads its libraries in the meantime."""
    process = _Worker()
    _early_workers.append(process)
    try:
        process.preload_libraries()
        yield
    finally:
        while _early_workers:
            _early_workers.pop().close()


def execute_in_pool[J, R](
    function: JobFunction[J, R], jobs: Sequence[J], worker_count: int, attempt_count: int, progress: Progress
) -> Results[J, R]:
    """Run jobs in local worker processes, as `execute_jobs` describes.

    Args:
        function: The job function.
        jobs: The jobs.
        worker_count: The number of processes.
        attempt_count: How often a job is started if its process dies.
        progress: Receives the jobs' messages.
    """
    payload = serialize_function(function)
    pending = deque((job, 1) for job in jobs)
    running: dict[Future[Any], tuple[_Worker, J, int]] = {}
    idle = _early_workers.copy()
    _early_workers.clear()

    def start_jobs() -> None:
        while pending and len(running) < worker_count and not is_interrupted():
            process = idle.pop() if idle else _Worker()
            job, attempt = pending.popleft()
            running[process.submit_job(job, payload, relays_stages=worker_count == 1)] = (process, job, attempt)

    try:
        start_jobs()
        while running:
            finished = _wait_for_jobs({future: entry[0] for future, entry in running.items()}, progress)
            results: list[tuple[J, R | BaseException]] = []
            for future in finished:
                process, job, attempt = running.pop(future)
                if not isinstance(future.exception(), loky.BrokenProcessPool):
                    process.has_function = process.has_function or not future.exception()
                    idle.append(process)
                    results.append((job, future.exception() or pickle.loads(future.result())))
                    continue
                process.close()
                if attempt < attempt_count:
                    pending.appendleft((job, attempt + 1))
                else:
                    results.append((job, create_worker_error()))
            start_jobs()  # before the caller stores the results, so that no worker waits for that
            yield from results
        if pending:
            raise_if_interrupted()
    finally:
        for process in (*idle, *(entry[0] for entry in running.values())):
            process.close()


def _wait_for_jobs(processes: dict[Future[Any], _Worker], progress: Progress) -> set[Future[Any]]:
    """Wait up to `POLL_INTERVAL`. The first signal is forwarded to the workers, and a later one raises."""
    if is_interrupted():
        for process in processes.values():
            process.interrupt_job()
        with allow_interrupts(ignore_pending=True):
            time.sleep(POLL_INTERVAL)
    finished, _ = concurrent.futures.wait(processes, 0 if is_interrupted() else POLL_INTERVAL, "FIRST_COMPLETED")
    for process in processes.values():
        process.relay_progress(progress)
    return finished

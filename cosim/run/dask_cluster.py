"""Running jobs on the workers of a Dask scheduler."""

import pickle
import queue
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import cloudpickle
import distributed

from cosim.errors import RunError, UserError
from cosim.io.interrupts import allow_interrupts
from cosim.io.progress import NULL_PROGRESS
from cosim.run.executor import JobFunction, Results, call_job
from cosim.run.process_pool import create_worker_error, serialize_function

_JOB_LOCK = threading.Lock()  # libsumo allows one simulation in a process, however many threads its worker has


class _JobFunctionPlugin(distributed.WorkerPlugin):
    """The scheduler sends a plugin to every worker, also to one that joins late or replaces another."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    @cached_property
    def function(self) -> JobFunction[Any, Any]:
        return pickle.loads(self.payload)


def execute_on_cluster[J, R](
    function: JobFunction[J, R], jobs: Sequence[J], address: str, attempt_count: int
) -> Results[J, R]:
    """Run jobs on a Dask cluster, as `execute_jobs` describes. A signal cancels the jobs under way.

    Args:
        function: The job function.
        jobs: The jobs.
        address: The scheduler's address.
        attempt_count: How often a job is submitted if Dask gives up on it because workers died.
    """
    plugin = _JobFunctionPlugin(serialize_function(function))
    plugin_name = f"cosim-{uuid.uuid4().hex}"
    with _connect_client(address) as client:
        try:
            with allow_interrupts():
                client.register_plugin(plugin, name=plugin_name)
            yield from _collect_results(client, plugin_name, jobs, attempt_count)
        finally:
            with suppress(OSError, ValueError, distributed.client.ClosedClientError):  # the scheduler may be gone
                client.unregister_worker_plugin(plugin_name)


def _connect_client(address: str) -> distributed.Client:
    try:
        with allow_interrupts():
            return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}: {error}. Check `scheduler`.") from error


def _collect_results[J](
    client: distributed.Client, plugin_name: str, jobs: Sequence[J], attempt_count: int
) -> Results[J, Any]:
    finished = queue.SimpleQueue[distributed.Future[bytes]]()
    running: dict[distributed.Future[bytes], tuple[J, int]] = {}

    def submit_job(job: J, attempt: int, priority: int) -> None:
        future = client.submit(_run_job, plugin_name, cloudpickle.dumps(job), pure=False, priority=priority)
        running[future] = (job, attempt)
        future.add_done_callback(finished.put)

    with allow_interrupts():
        for index, job in enumerate(jobs):
            submit_job(job, 1, -index)
    while running:
        with allow_interrupts():
            future = finished.get()
        job, attempt = running.pop(future)
        try:
            result = pickle.loads(future.result())
        except distributed.KilledWorker:
            if attempt < attempt_count:  # it may only have waited on the worker that another job killed
                submit_job(job, attempt + 1, -len(jobs))
                continue
            result = create_worker_error()
        except Exception as error:
            raise RunError(f"Dask failed: {type(error).__name__}: {error}") from error
        yield job, result


def _run_job(plugin_name: str, job: bytes) -> bytes:
    plugin: Any = distributed.get_worker().plugins[plugin_name]
    with _JOB_LOCK:
        return cloudpickle.dumps(call_job(plugin.function, pickle.loads(job), NULL_PROGRESS))

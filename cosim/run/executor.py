"""The executor: it applies a function to independent jobs in this process, on local cores or on a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from threadpoolctl import threadpool_limits

from cosim.io.interrupts import raise_if_interrupted
from cosim.io.progress import NULL_PROGRESS, Progress
lazy from cosim.run.dask_cluster import execute_on_cluster
lazy from cosim.run.process_pool import execute_in_pool

type JobFunction[J, R] = Callable[[J, Progress], R]
type Results[J, R] = Generator[tuple[J, R | BaseException]]


def execute_jobs[J, R](
    function: JobFunction[J, R],
    jobs: Sequence[J],
    *,
    worker_count: int = 1,
    isolate: bool = False,
    scheduler: str | None = None,
    attempt_count: int = 1,
    progress: Progress = NULL_PROGRESS,
) -> Results[J, R]:
    """Run jobs, and yield each with its result or its exception as it ends. Call this inside `handle_interrupts`.

    After a signal no job is started. Local jobs under way are interrupted and yielded, then `KeyboardInterrupt` is
    raised. Numerical libraries use one thread everywhere, so that results do not depend on where a job runs.

    Args:
        function: Called with a job and a `Progress`. It is pickled once for each worker process.
        jobs: The jobs, in the order in which they start.
        worker_count: The most local processes to use. With 1, or with one job, jobs run in this process.
        isolate: Use a worker process even then, so that a job that ends its process fails alone.
        scheduler: The address of a Dask scheduler to use in place of local processes.
        attempt_count: How often a job is started if its worker process dies.
        progress: Receives the jobs' notes, and their stages if they run one at a time.
    """
    worker_count = min(worker_count, len(jobs))
    if scheduler:
        results = execute_on_cluster(function, jobs, scheduler, attempt_count)
    elif worker_count > 1 or isolate:
        results = execute_in_pool(function, jobs, worker_count, attempt_count, progress)
    else:
        results = _execute_in_process(function, jobs, progress)
    with closing(results):
        yield from results


def call_job[J, R](function: JobFunction[J, R], job: J, progress: Progress) -> R | BaseException:
    """Run one job.

    Args:
        function: The job function.
        job: Its first argument.
        progress: Its second argument.

    Returns:
        The result, or whatever the function raised.
    """
    try:
        return function(job, progress)
    except BaseException as error:
        return error


def _execute_in_process[J, R](function: JobFunction[J, R], jobs: Sequence[J], progress: Progress) -> Results[J, R]:
    with threadpool_limits(1):
        for job in jobs:
            raise_if_interrupted()
            yield job, call_job(function, job, progress)

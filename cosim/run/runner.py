"""Executing a plain run: one `cosim live` or `cosim replay` command, and its output directory."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from pathlib import Path

from cosim.errors import RunError
from cosim.io.interrupts import allow_interrupts, handle_interrupts
from cosim.io.progress import Progress
from cosim.run.connect import open_run_bus
from cosim.run.execution import Execution, needs_own_process
from cosim.run.job import PreparedRun
from cosim.run.settings import LiveSettings, ReplaySettings
from cosim.run.tasks import Task
from cosim.storage.directory import OutputDirectory, get_default_output_directory
from cosim.storage.journal import open_journal
from cosim.storage.manifest import Manifest, get_versions
lazy from cosim.run.process_pool import start_worker_early


def execute_run(
    settings: LiveSettings | ReplaySettings,
    prepare: Callable[[], AbstractContextManager[PreparedRun]],
    progress: Progress,
) -> Path:
    """Prepare a run, execute its jobs and write its output directory.

    A job that fails with a `RunError` stops no other, unless the jobs share a broker. The first error is raised.

    Args:
        settings: The run's settings.
        prepare: Checks the inputs. The context manager that it returns stays open while the jobs run.
        progress: Receives stages and notes.

    Returns:
        The output directory.
    """
    kind = "live" if isinstance(settings, LiveSettings) else "replay"
    if settings.out:
        OutputDirectory(settings.out).check_unused()
    with handle_interrupts(), ExitStack() as stack:
        if _has_agent_file(settings) and not needs_own_process(settings):
            stack.enter_context(start_worker_early())
        preparation = stack.enter_context(ExitStack())
        with allow_interrupts():
            prepared = preparation.enter_context(prepare())
        directory = OutputDirectory(settings.out or get_default_output_directory(kind))
        stack.enter_context(directory.lock())
        directory.check_unused()
        directory.remove_files()
        execution = Execution(directory, {None: prepared}, _create_manifest(kind, prepared), progress)
        with execution.open(), preparation:  # a joined SUMO is released before the report is written
            _execute_jobs(execution, prepared, settings.jobs)
    return directory.path


def _has_agent_file(settings: LiveSettings | ReplaySettings) -> bool:
    """A guess from the unparsed SPECs, which only decides when the worker process starts."""
    return any(isinstance(agent, str) and ".py:" in agent for agent in settings.agents)


def _create_manifest(kind: str, prepared: PreparedRun) -> Manifest:
    plan = prepared.plan
    return Manifest(
        kind=kind,
        status="running",
        settings=plan.settings.to_stored() | {"agents": [spec.label for spec in plan.agents]},
        agents={spec.label: spec.resolve_options() for spec in plan.agents},
        world=prepared.traffic.model_dump(mode="json") if prepared.traffic else None,
        network=plan.network.fingerprint,
        inputs={str(path): checksum for path, checksum in plan.inputs.items()},
        versions=get_versions(),
        measured=dict(prepared.measured),
    )


def _execute_jobs(execution: Execution, prepared: PreparedRun, jobs: int | None) -> None:
    tasks = [Task(None, job, f"job{index}") for index, job in enumerate(prepared.jobs)]
    with ExitStack() as stack:
        listeners = [stack.enter_context(open_journal(execution.directory.path))] if execution.manifest.is_live else []
        broker_bus = stack.enter_context(open_run_bus(prepared.plan, execution.context, listeners, execution.measured))
        execution.context = replace(execution.context, broker_bus=broker_bus, is_only_job=len(tasks) == 1)
        for error in stack.enter_context(closing(execution.execute_tasks(tasks, jobs))):
            if broker_bus or not isinstance(error, RunError):
                raise error
        if execution.failures:
            raise execution.failures[0][1]

"""Opening the event bus of a run and of its jobs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosim.core.bus import EventBus, Listener
from cosim.core.events import RunEnded, RunStarted
from cosim.errors import get_run_status
from cosim.hosting.host import AgentHost
from cosim.io.interrupts import allow_interrupts
from cosim.io.snapshot import InputSnapshot
from cosim.run.broker import get_broker_options
from cosim.run.job import JobContext
from cosim.run.plan import Plan
from cosim.storage.directory import CHECKPOINT_DIRECTORY
lazy from cosim.bus.broker_bus import BrokerBus


@contextmanager
def open_run_bus(
    plan: Plan, context: JobContext, listeners: Iterable[Listener], measured: dict[str, Any]
) -> Iterator[EventBus | None]:
    """Publish the events that start and end a run, and connect to its broker if it has one.

    Args:
        plan: The run's plan.
        context: The environment of the run's jobs.
        listeners: Receive `RunStarted` and `RunEnded`.
        measured: Receives the broker's counts for the manifest.

    Yields:
        The bus that all jobs must share, or None without a broker.
    """
    options = get_broker_options(plan.settings)
    listeners = list(listeners)
    with ExitStack() as stack:
        broker_bus = None
        if options:
            hosts = _create_hosts(plan, context)
            broker_bus = BrokerBus(options, plan.agents, plan.network, hosts, (), context.progress)
            with allow_interrupts():
                stack.enter_context(broker_bus.open(measured))
            listeners.append(broker_bus.publish)
        run_bus = EventBus({}, listeners)
        run_bus.publish(RunStarted(agents=tuple(spec.label for spec in plan.agents)))
        try:
            yield broker_bus
        except BaseException as error:
            run_bus.publish(RunEnded(status=get_run_status(error)))
            raise
        run_bus.publish(RunEnded(status="finished"))


@contextmanager
def open_job_bus(plan: Plan, context: JobContext, listeners: Iterable[Listener] = ()) -> Iterator[EventBus]:
    """Give a job a bus with an endpoint for each of the plan's agents.

    Args:
        plan: The run's plan.
        context: The job's environment.
        listeners: Receive the job's events.

    Yields:
        The run's broker bus, or else an in-process bus for this job alone.
    """
    bus = context.broker_bus or EventBus(_create_hosts(plan, context))
    previous_listeners = bus.listeners
    bus.listeners = [*listeners, *previous_listeners]
    try:
        yield bus
    finally:
        bus.listeners = previous_listeners


def _create_hosts(plan: Plan, context: JobContext) -> dict[str, AgentHost]:
    save_to = context.directory / CHECKPOINT_DIRECTORY if plan.settings.save else None
    hosts = {}
    for spec in plan.agents:
        if not spec.remote:
            copies = _LocatedPaths(spec.checkpoint_paths, context.inputs)
            hosts[spec.label] = AgentHost(replace(spec, checkpoint_paths=copies), plan.network, save_to, plan.pairs)
    return hosts


class _LocatedPaths[K](Mapping[K, Path]):
    """A view of input paths as their copies. A dictionary of them for each job would take quadratic time."""

    def __init__(self, paths: Mapping[K, Path], inputs: InputSnapshot) -> None:
        self._paths = paths
        self._inputs = inputs

    def __getitem__(self, key: K) -> Path:
        return self._inputs.locate(self._paths[key])

    def __iter__(self) -> Iterator[K]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

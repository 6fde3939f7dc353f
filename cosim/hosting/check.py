"""`cosim.check_agent`: conformance checks for an agent, which need no SUMO."""

import io
import random
import sys
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from cosim.core.agent import Agent
from cosim.errors import AgentError, UserError
from cosim.hosting.feedback_patterns import PATTERNS, TRIP_COUNT, FeedbackPattern, deliver_immediately
from cosim.hosting.harness import (
    AgentHarness,
    CheckFailure,
    Decision,
    InstrumentedNetwork,
    call_agent,
    create_grid_network,
)
from cosim.hosting.options import parse_options
from cosim.hosting.spec import AgentSpec, parse_spec
from cosim.io.arrays import Arrays
from cosim.network.graph import Network
from cosim.network.pairs import draw_pairs


def check_agent(agent: str | type[Agent], network: Network | None = None, **options: Any) -> None:
    """Exercise an agent in every way that a run may, and raise a `cosim.AgentError` that lists the failed checks.

    Args:
        agent: A SPEC, or an agent class.
        network: The network of the trips. By default, a small grid.
        **options: Values for the agent's options.
    """
    if isinstance(agent, type) and issubclass(agent, Agent):  # not parsed, as `options` may hold a required one
        spec = AgentSpec(agent.__name__, agent.__name__, given=agent)
    else:
        spec = parse_spec(agent)
    if spec.remote:
        raise UserError(f"Agent {spec.label!r} runs in another process. Check its class, or its FILE.py:Class.")
    spec.agent_class.check_requirements()
    spec = replace(spec, options=parse_options(spec.agent_class, spec.options | options, spec.label))
    problems = _AgentChecker(spec, network or create_grid_network()).list_problems()
    if problems:
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise AgentError(spec.label, "\n- ".join([f"has {count}:", *problems]))


class _AgentChecker:
    def __init__(self, spec: AgentSpec, network: Network) -> None:
        instrumented = InstrumentedNetwork(**{field.name: getattr(network, field.name) for field in fields(Network)})
        self._agent_class = spec.agent_class
        self._create_harness = partial(AgentHarness, spec, instrumented)
        self._pairs = [draw_pairs(network, 1, seed)[0]._replace(number=seed) for seed in range(3)]

    def list_problems(self) -> list[str]:
        """Run all checks, and return a description of each failure."""
        try:
            expected = self._drive_trips(deliver_immediately)
        except CheckFailure as failure:  # every other check would fail in the same way
            return [f"On ordinary trips, it {failure}."]
        initial_states = _get_global_rng_states()  # only now, since importing a library may change them
        problems = _run_check("Beside another learner", partial(self._check_determinism, expected))
        changed = [name for name, state in _get_global_rng_states().items() if state != initial_states.get(name, state)]
        if changed:
            problems = [f"It uses the global random numbers of {' and '.join(changed)}. Draw from `self.rng`."]
        has_state = self._agent_class.state is not Agent.state
        has_restore = self._agent_class.restore is not Agent.restore
        if has_state != has_restore:
            problems.append("It has only one of `state()` and `restore(state)`. To be saved, it needs both.")
        elif has_state and not problems:  # a nondeterministic agent would fail this check too
            problems += _run_check("Saved and restored", self._check_restore)
        for condition, pattern in PATTERNS.items():
            problems += _run_check(condition, partial(self._drive_trips, pattern))
        check_fleet = partial(self._drive_trips, deliver_immediately, fleet=True)
        return problems + _run_check("With a new origin and destination each trip, as with `fleet`", check_fleet)

    def _drive_trips(self, pattern: FeedbackPattern, fleet: bool = False) -> list[Decision]:
        harness = self._create_harness(self._pairs if fleet else self._pairs[:1])
        return [harness.drive_trip(number, pattern) for number in range(TRIP_COUNT)]

    def _check_determinism(self, expected: list[Decision]) -> None:
        harness = self._create_harness(self._pairs[:1])
        other_harness = self._create_harness(self._pairs[:1], seed=1)
        for number in range(TRIP_COUNT):
            other_harness.drive_trip(number)
            if harness.drive_trip(number) != expected[number]:
                names = _list_mutable_class_attributes(self._agent_class)
                examples = f", such as {' and '.join(names)}" if names else ""
                raise CheckFailure(
                    f"decided trip {number} differently than it did alone, with the same seed and feedback. Draw only "
                    "from `self.rng`, and create all state in `setup`: all learners share the variables of the class "
                    f"and of the module{examples}"
                )

    def _check_restore(self) -> None:
        for saved_trip_count in (0, TRIP_COUNT * 2 // 3):
            original = self._create_harness(self._pairs)
            restored = self._create_harness(self._pairs, seed=1)
            for number in range(saved_trip_count):
                original.drive_trip(number)
            state = _round_trip_state(call_agent("returning its state", original.agent.state))
            call_agent("restoring its state", partial(restored.agent.restore, state))
            restored.seed = original.seed
            restored.rng.bit_generator.state = original.rng.bit_generator.state
            for number in range(saved_trip_count, saved_trip_count + TRIP_COUNT // 3):
                if original.drive_trip(number) != restored.drive_trip(number):
                    raise CheckFailure(
                        f"decided trip {number} differently than the learner that it was saved from before trip "
                        f"{saved_trip_count}. `state()` must contain all that it has learned or drawn, and `restore` "
                        "must restore all of it"
                    )


def _run_check(condition: str, check: Callable[[], object]) -> list[str]:
    try:
        check()
    except CheckFailure as failure:
        return [f"{condition}, it {failure}."]
    return []


def _list_mutable_class_attributes(agent_class: type[Agent]) -> list[str]:
    return [
        f"`{name}`"
        for base in agent_class.__mro__
        for name, value in vars(base).items()
        if type(value) in (list, dict, set, np.ndarray) and not name.startswith("__")
    ]


def _round_trip_state(state: Any) -> Arrays:
    file = io.BytesIO()
    try:
        np.savez(file, allow_pickle=False, **state)
    except (TypeError, ValueError) as error:
        message = f"returned a state that is not a dictionary of named arrays of numbers or text ({error})"
        raise CheckFailure(message) from None
    file.seek(0)
    with np.load(file) as stored:
        return dict(stored)


def _get_global_rng_states() -> dict[str, object]:
    states: dict[str, object] = {"`random`": random.getstate()}
    states["`numpy.random`"] = [np.asarray(part).tobytes() for part in np.random.get_state()]  # noqa: NPY002
    torch = sys.modules.get("torch")
    if torch:
        states["`torch`"] = torch.get_rng_state().tolist()
    return states

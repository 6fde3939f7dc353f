"""The contract of every registered agent. Registering a new agent adds it to these tests."""

import io
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import cosim
from agents.driving import (
    LEARNING_AGENTS,
    PUBLISHED_AGENTS,
    TESTBED,
    create_learner,
    create_trip,
    drive_trips,
    get_fast_options,
    send_feedback,
)
from cosim.hosting.spec import get_registry
from cosim.network.pairs import draw_pairs
from support import ROOT

VARIANTS = [
    *(f"{name}:informed=true" for name in PUBLISHED_AGENTS),
    *("lin-ucb:shared=true", "lin-ts:shared=true", "neural-ts:layers=1", "explore-first:limit=none"),
]

DIGEST_SCRIPT = """
import hashlib, sys, numpy as np, cosim
from agents.driving import LEARNING_AGENTS, create_learner, drive_trips, get_fast_options
network = cosim.Network.read(sys.argv[1])
for spec in [*LEARNING_AGENTS, "lin-ts:shared=true"]:
    learner = create_learner(spec, network, **get_fast_options(spec))
    routes = drive_trips(learner, range(25))
    state = b"".join(np.asarray(array).tobytes() for array in learner.state().values())
    print(spec, hashlib.sha256(state + repr(routes).encode()).hexdigest())
"""


@pytest.mark.parametrize("spec", sorted({*get_registry(), *VARIANTS}))
def test_passes_check_agent(spec):
    assert cosim.check_agent(spec, **get_fast_options(spec)) is None


@pytest.mark.parametrize("name", LEARNING_AGENTS)
def test_passes_check_agent_with_a_window(name):
    assert cosim.check_agent(name, window=5, **get_fast_options(name)) is None


@pytest.mark.parametrize("window", [None, 30])
@pytest.mark.parametrize("name", LEARNING_AGENTS)
def test_restored_learner_continues_identically(name, window, grid):
    original = create_learner(name, grid, seed=0, window=window, **get_fast_options(name))
    restored = create_learner(name, grid, seed=1, window=window, **get_fast_options(name))
    drive_trips(original, range(70))
    state = original.state()
    rng_state = original.rng.bit_generator.state
    expected = drive_trips(original, range(70, 110))  # before `state` is written, to detect a view of the learner
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **state)
    file.seek(0)
    restored.restore(dict(np.load(file)))
    restored.rng.bit_generator.state = rng_state
    assert drive_trips(restored, range(70, 110)) == expected
    np.testing.assert_equal(restored.state(), original.state())


def simulate_temporary_congestion(name, window):
    """Congest the fastest road for 200 of 330 trips. Return its share of the last 40, and the history's length."""
    attributes = TESTBED.attributes.copy()
    attributes[10, TESTBED.feature_names.index("stop")] = 1  # so that a feature-based model can distinguish it
    learner = create_learner(name, replace(TESTBED, attributes=attributes), window=window, **get_fast_options(name))
    is_chosen = []
    for number in range(330):
        rng = np.random.default_rng(number)
        depart = rng.uniform(0, cosim.DAY)
        is_chosen.append(learner.choose(create_trip(depart))[1] == 10)
        send_feedback(learner, range(1, 11), rng.normal([*[20] * 9, 90 if number < 200 else 12], 0.2), depart)
    return np.mean(is_chosen[-40:]), len(learner.history.edges)


@pytest.mark.parametrize("name", LEARNING_AGENTS)
def test_window_discards_past_congestion(name):
    chosen_fraction, observation_count = simulate_temporary_congestion(name, 40)
    assert chosen_fraction > 0.8
    assert 400 <= observation_count <= 440


def test_sample_mean_retains_past_congestion_without_a_window():
    assert simulate_temporary_congestion("greedy", None) == (0, 3300)


@pytest.mark.parametrize("name", PUBLISHED_AGENTS)
def test_first_route_depends_on_free_flow_times_only_if_informed(name, grid):
    greedy_options = {"prior": 0, "nu": 0, "epsilon": 0, "limit": 0, "temperature": 0}
    options = {key: value for key, value in greedy_options.items() if hasattr(get_registry()[name].load(), key)}
    pair = draw_pairs(grid, 1, 100)[0]
    endpoints = (pair.origin, pair.destination)
    attributes = grid.attributes.copy()
    attributes[grid.shortest_path(grid.free_flow, *endpoints)[2], grid.feature_names.index("free_flow")] = 500
    modified = replace(grid, attributes=attributes)

    def choose_first_route(network, informed):
        return list(create_learner(name, network, informed=informed, **options).choose(create_trip(0, *endpoints)))

    expected = list(modified.shortest_path(modified.free_flow, *endpoints))
    assert choose_first_route(modified, True) == expected != choose_first_route(grid, True)
    assert choose_first_route(modified, False) == choose_first_route(grid, False)


def test_all_agents_run_with_fleet_and_share(grid_file):
    specs = [f"{name}:trees=6" if get_fast_options(name) else name for name in LEARNING_AGENTS]
    trips = cosim.run_replay(grid_file, world="piecewise", agents=specs, pairs=2, trips=8, fleet=True, share=True)
    assert trips.groupby("agent", observed=True)["regret"].count().to_dict() == dict.fromkeys(specs, 16)


def test_results_are_independent_of_thread_count_and_process(data):
    def compute_digests(thread_count):
        names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "PYTHONHASHSEED")
        environment = os.environ | dict.fromkeys(names, str(thread_count)) | {"PYTHONPATH": str(ROOT / "tests")}
        command = [sys.executable, "-c", DIGEST_SCRIPT, data / "luxembourg" / "luxembourg.net.xml.gz"]
        process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        return process.stdout.splitlines()

    expected = compute_digests(1)
    assert len(expected) == len(LEARNING_AGENTS) + 1
    assert compute_digests(4) == expected

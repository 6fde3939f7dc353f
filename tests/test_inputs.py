"""Validation of agent options, and the effect of sharing, road works and imports on a replay."""

from types import SimpleNamespace

import numpy as np
import pytest

import cosim
from cosim.errors import UserError
from cosim.hosting import timing
from cosim.hosting.spec import parse_spec


def test_an_unresolvable_annotation_leaves_the_other_options_validated(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "import cosim\nclass Mine(cosim.Agent):\n    model: Missing = None\n    count: int = 1\n"
        "    def choose(self, trip): ...\n"
    )
    with pytest.raises(UserError, match=r"count=1\.5"):
        parse_spec(f"{path}:Mine:count=1.5")


def test_shared_draws_arrive_once_and_after_the_round():
    class Observer(cosim.Agent):
        def __init__(self, network, rng):
            super().__init__(network, rng)
            self.draws = []

        def choose(self, trip):
            expected = [(number, edge) for number in range(trip.round) for edge in (0, 1, 2, 11)]
            assert sorted(self.draws) == expected
            return [0, 1 if type(self) is Observer else 2, 11]

        def observe(self, feedback):
            self.draws += [(feedback.trip.round, edge) for edge in feedback.edges.tolist()]

    class Other(Observer):
        pass

    assert len(cosim.run_replay("testbed", agents=[Observer, Other], share=True, trips=4)) == 8


def test_default_testbed_works_slow_the_best_road_of_each_seed():
    directory = cosim.run_replay("testbed", agents="free-flow", trips=2, seeds=5, works="1:").attrs["out"]
    for seed in range(5):
        before, after = (cosim.load_world(directory, seed=seed, trip=trip).means(0)[1:-1] for trip in (0, 1))
        assert np.flatnonzero(after > before).tolist() == [before.argmin()]


def test_compute_time_excludes_imports(tmp_path, monkeypatch):
    """The imported module advances a simulated clock by 100 s, and the agent's own work by 2 s."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "slow_module.py").write_text("from cosim.hosting import timing\ntiming.time.now += 100\n")

    class Importer(cosim.Agent):
        def choose(self, trip):
            __import__("slow_module")
            clock.now += 2
            return [0, 1, 11]

    assert cosim.run_replay("testbed", agents=Importer, trips=2).compute_time.tolist() == pytest.approx([2, 2])

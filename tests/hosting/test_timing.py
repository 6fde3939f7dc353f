"""The compute timer excludes imports and compilation. The tests replace the clock, so none depends on real time."""

import importlib
import sys
from importlib.machinery import SourceFileLoader
from types import SimpleNamespace

import numba
import pytest

from cosim.hosting import timing


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))
    monkeypatch.setitem(sys.modules, "fake_clock", clock)
    return clock


@pytest.mark.parametrize("import_module", [__import__, importlib.import_module])
def test_imports_are_excluded(clock, tmp_path, monkeypatch, import_module):
    name = f"slow_{import_module.__name__}"
    (tmp_path / f"{name}.py").write_text("import fake_clock\nfake_clock.seconds += 100")
    monkeypatch.syspath_prepend(tmp_path)
    start_time = timing.start_timer()
    module = import_module(name)
    clock.seconds += 2
    assert timing.stop_timer(start_time) == pytest.approx(2)
    assert clock.seconds == 102
    assert type(module.__loader__) is type(module.__spec__.loader) is SourceFileLoader


def test_numba_compilation_is_excluded(clock):
    def get_constant():
        return 1

    @numba.extending.overload(get_constant)
    def compile_constant():
        clock.seconds += 100
        return get_constant

    start_time = timing.start_timer()
    assert numba.njit(lambda: get_constant())() == 1
    clock.seconds += 2
    assert timing.stop_timer(start_time) == pytest.approx(2)
    assert clock.seconds > 100

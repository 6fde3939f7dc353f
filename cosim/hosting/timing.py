"""A timer for agents' computation, which excludes imports and Numba compilation."""

import importlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _ComputeClock(threading.local):
    """The total duration of the paused intervals, for each thread. Pauses may nest."""

    is_timing = False
    pause_depth = 0
    pause_time = 0.0
    excluded_seconds = 0.0

    def start_pause(self) -> None:
        if not self.pause_depth:
            self.pause_time = time.perf_counter()
        self.pause_depth += 1

    def end_pause(self) -> None:
        self.pause_depth -= 1
        if not self.pause_depth:
            self.excluded_seconds += time.perf_counter() - self.pause_time


_clock = _ComputeClock()


def start_timer() -> float:
    """Start timing in this thread, and return the argument for `stop_timer`."""
    if sys.meta_path[0] is not _PausingFinder:
        sys.meta_path[:] = [_PausingFinder, *(finder for finder in sys.meta_path if finder is not _PausingFinder)]
    if "numba" in sys.modules:
        _install_numba_listener()
    _clock.is_timing = True
    return time.perf_counter() - _clock.excluded_seconds


def stop_timer(start_time: float) -> float:
    """Stop timing in this thread.

    Args:
        start_time: The result of `start_timer`.

    Returns:
        The elapsed seconds, without those spent importing modules or compiling and loading Numba functions.
    """
    _clock.is_timing = False
    return time.perf_counter() - _clock.excluded_seconds - start_time


@contextmanager
def _pause_clock() -> Iterator[None]:
    _clock.start_pause()
    try:
        yield
    finally:
        _clock.end_pause()


class _PausingFinder:
    """A meta path finder that delegates to the others. It affects only an outermost import under a running timer."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not _clock.is_timing or _clock.pause_depth:
            return None
        with _pause_clock():  # also makes this finder skip itself
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path)
            spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _PausingLoader(spec)  # type: ignore[assignment]
        return spec


class _PausingLoader:
    """A proxy for a module's loader. It restores the original before the module's code runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        with _pause_clock():
            return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = self._loader
        if getattr(module, "__loader__", None) is self:
            module.__loader__ = self._loader
        with _pause_clock():
            self._loader.exec_module(module)
            if "numba" in sys.modules:
                _install_numba_listener()


@cache
def _install_numba_listener() -> None:
    event: Any = importlib.import_module("numba.core.event")

    class CompilerListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            _clock.start_pause()

        def on_end(self, _: object) -> None:
            _clock.end_pause()

    event.register("numba:compiler_lock", CompilerListener())  # held to compile, and to load from the disk cache

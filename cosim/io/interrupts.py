"""Cooperative handling of SIGINT and SIGTERM.

Inside `handle_interrupts`, a signal sets a flag. It raises `KeyboardInterrupt` only inside `allow_interrupts`, so code
that stores results is never interrupted. The flag outlives an exception that numba or an agent swallows.
"""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from types import FrameType

REPEAT_INTERVAL = 1.0  # seconds: a signal that arrives both directly and through a parent process counts once


@dataclass
class _State:
    is_handling: bool = False
    is_allowed: bool = True
    signal_time: float | None = None


_state = _State()


@contextmanager
def handle_interrupts() -> Iterator[None]:
    """Install the signal handlers, and defer interrupts. A signal that is still pending raises on exit.

    A handler of the caller's own stays in place. A nested block only defers.
    """
    if _state.is_handling or not _is_main_thread():
        with defer_interrupts():
            yield
        return
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    replaced = {number: handler for number, handler in previous.items() if handler in defaults}
    previous_hook = sys.unraisablehook

    def report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if unraisable.exc_type is not KeyboardInterrupt:  # one raised in a C callback is lost, but the flag is set
            previous_hook(unraisable)

    _state.is_allowed = False
    _state.is_handling = True
    try:
        sys.unraisablehook = report_unraisable
        for number in replaced:
            signal.signal(number, _handle_signal)
        yield
        raise_if_interrupted()
    finally:
        _state.is_handling = False
        _state.is_allowed = True
        _state.signal_time = None
        sys.unraisablehook = previous_hook
        for number, handler in replaced.items():
            signal.signal(number, handler)


@contextmanager
def allow_interrupts(*, ignore_pending: bool = False) -> Iterator[None]:
    """Let a signal raise `KeyboardInterrupt` in the block. Any exception that follows a signal becomes one too.

    Args:
        ignore_pending: Run the block even if a signal has arrived before it, so that only a new one ends it.
    """
    ignored_time = _state.signal_time if ignore_pending else None
    try:
        with _set_allowed(True):
            if _state.signal_time != ignored_time:
                raise KeyboardInterrupt
            yield
    except Exception as error:
        if _state.signal_time != ignored_time:  # numba turns an interrupt into a SystemError
            raise KeyboardInterrupt from error
        raise


def defer_interrupts() -> AbstractContextManager[None]:
    """Return a context manager in whose block a signal only sets the flag."""
    return _set_allowed(False)


def request_interrupt() -> None:
    """Set the flag as a signal would. Outside `handle_interrupts`, do nothing."""
    if _state.is_handling and _state.signal_time is None:
        _state.signal_time = time.monotonic()


def is_interrupted() -> bool:
    """Return whether a signal has arrived since `handle_interrupts` was entered."""
    return _state.signal_time is not None


def raise_if_interrupted() -> None:
    """Raise `KeyboardInterrupt` if a signal has arrived since `handle_interrupts` was entered."""
    if _state.signal_time is not None:
        raise KeyboardInterrupt


@contextmanager
def _set_allowed(is_allowed: bool) -> Iterator[None]:
    if not _is_main_thread():  # signal handlers run only there
        yield
        return
    previous = _state.is_allowed
    try:
        _state.is_allowed = is_allowed
        yield
    finally:
        _state.is_allowed = previous


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _handle_signal(number: int, frame: FrameType | None) -> None:
    now = time.monotonic()
    if _state.signal_time is not None and now - _state.signal_time < REPEAT_INTERVAL:
        return
    _state.signal_time = now
    if _state.is_allowed:
        raise KeyboardInterrupt

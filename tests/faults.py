"""Injection of a real signal at a chosen call."""

import pkgutil
import signal
from contextlib import contextmanager
from unittest import mock


@contextmanager
def send_sigterm_at(target, condition=lambda *arguments: True):
    """Send SIGTERM to this process once, on entering a function, and assert that this happened.

    Args:
        target: The function's dotted name.
        condition: Receives the positional arguments of each call, and selects the call.
    """
    function = pkgutil.resolve_name(target)
    is_sent = False

    def signal_and_call(*arguments, **keywords):
        nonlocal is_sent
        if not is_sent and condition(*arguments):
            is_sent = True
            signal.raise_signal(signal.SIGTERM)
        return function(*arguments, **keywords)

    with mock.patch(target, signal_and_call):
        yield
    assert is_sent, f"{target} was not called"

"""Utilities to start background processes and to verify that they have exited."""

import subprocess
from contextlib import contextmanager, suppress

import psutil

from support import wait_until


@contextmanager
def start_process(*command, **options):
    """Start a command, and kill it and its descendants when the block exits.

    Args:
        *command: The program and its arguments.
        **options: Keywords for `subprocess.Popen`. By default, stdout and stderr are text pipes.

    Yields:
        The process.
    """
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in [*get_descendants(process), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def get_descendants(process):
    """List the descendants of a process.

    Args:
        process: A running process.

    Returns:
        A `psutil.Process` for each descendant.
    """
    return psutil.Process(process.pid).children(recursive=True)


def _has_exited(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until_exited(processes):
    """Wait until all processes have exited.

    Args:
        processes: A non-empty list of `psutil.Process`.
    """
    assert processes
    wait_until(lambda: all(map(_has_exited, processes)))

"""`events.jsonl`: a live run's events, one a line, appended as they happen by any number of processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
lazy import fcntl

import pydantic

from cosim.core.bus import Listener
from cosim.core.codec import get_event_codec
from cosim.core.events import Event, Feedback
from cosim.errors import UserError

JOURNAL_FILE = "events.jsonl"
BUFFER_SIZE = 1 << 16  # bytes


@contextmanager
def open_journal(directory: Path) -> Iterator[Listener]:
    """Open a journal for appending.

    Args:
        directory: The directory of the journal. It is created if necessary.

    Returns:
        A context manager of a listener that appends each event, and raises `OSError` if the disk is full.
    """
    serialize = get_event_codec().serializer.to_json
    buffer = bytearray()
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / JOURNAL_FILE).open("a+b", buffering=0) as file:

        def flush_buffer() -> None:
            lines = bytes(buffer)
            buffer.clear()
            _append_lines(file, lines)

        def write_event(event: Event) -> None:
            buffer.extend(serialize(event) + b"\n")
            # A TripEnded repeats the trip's edge times, so Feedback can be buffered.
            if not isinstance(event, Feedback) or len(buffer) >= BUFFER_SIZE:
                flush_buffer()

        try:
            yield write_event
        finally:
            with suppress(OSError):  # Feedback is last only after an error, which is the one to report
                flush_buffer()


def read_journal(directory: Path) -> Iterator[Event]:
    """Read a journal.

    Args:
        directory: The directory of the journal.

    Returns:
        The events, without a last line that a kill or a full disk truncated.
    """
    path = directory / JOURNAL_FILE
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                yield get_event_codec().validate_json(line)
            except pydantic.ValidationError as error:
                raise UserError(f"{path} is damaged at line {line_number}. Restore it from a copy.") from error


def _append_lines(file: FileIO, lines: bytes) -> None:
    """Append under an exclusive lock, so that a line without its end can only come from a write that failed."""
    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        _remove_truncated_line(file)
        while lines:  # after a short write, the next one raises the cause
            lines = lines[file.write(lines) :]
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def _remove_truncated_line(file: FileIO) -> None:
    size = file.seek(0, os.SEEK_END)
    line_end = size
    while line_end and os.pread(file.fileno(), 1, line_end - 1) != b"\n":
        line_end -= 1
    if line_end < size:
        file.truncate(line_end)

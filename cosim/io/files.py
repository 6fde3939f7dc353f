"""Input paths, checksums and atomic writes."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cosim.errors import UserError


def require_file(path: str | Path, description: str) -> Path:
    """Resolve a path that the user gave, or raise `UserError` if it is not a file.

    Args:
        path: The path, which may start with `~`.
        description: What the file is, for the error message.

    Returns:
        The absolute path.
    """
    absolute_path = Path(path).expanduser().absolute()
    if not absolute_path.is_file():
        problem = "is a directory" if absolute_path.is_dir() else "does not exist"
        raise UserError(f"The {description} {path} {problem}. Check the path.")
    return absolute_path


def compute_checksum(path: Path) -> str:
    """Hash a file's content.

    Args:
        path: The file.

    Returns:
        Its SHA-256, in hexadecimal.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_digest(*values: object) -> str:
    """Hash values into a short key.

    Args:
        *values: Values whose `repr` is stable.

    Returns:
        24 hexadecimal digits.
    """
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Write a file so that it is never seen incomplete, even if the process is killed.

    Args:
        path: The file. Its directory is created if necessary.

    Returns:
        A context manager that yields a temporary path, and renames it to `path` if the block succeeds.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)

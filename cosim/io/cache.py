"""The user's cache: directories that are built once, and keyed by the content that they derive from.

An entry is built at its final path, since its files and messages may name that path. It counts as complete once it has
a manifest. The user may delete the cache at any time, so an entry that vanishes is built again.
"""

import json
import os
import uuid
from collections.abc import Callable
from pathlib import Path
lazy import shutil

import platformdirs
lazy import filelock

from cosim.errors import UserError

MANIFEST_NAME = ".sizes.json"
MAX_ATTEMPTS = 5

type EntryBuilder = Callable[[Path], object]


class _EntryDeletedError(Exception):
    """Another process deleted an entry while it was being built or loaded."""


def get_cache_directory() -> Path:
    """Return the absolute path of the cache: `COSIM_CACHE`, or else the platform's cache directory."""
    return Path(os.environ.get("COSIM_CACHE") or platformdirs.user_cache_dir("cosim")).absolute()


def get_or_build(kind: str, key: str, build: EntryBuilder) -> Path:
    """Get an entry's directory, building the entry unless it is complete. To read its files, use `load_entry`.

    Args:
        kind: The subdirectory of the cache.
        key: The entry's name, which must determine its content.
        build: Fills an empty directory. It is called again if the cache is deleted meanwhile.

    Returns:
        The directory.
    """
    return load_entry(kind, key, build, lambda directory: directory)


def load_entry[T](kind: str, key: str, build: EntryBuilder, load: Callable[[Path], T]) -> T:
    """Load an entry, building it unless it is complete. Both steps are repeated if the cache is deleted meanwhile.

    Args:
        kind: The subdirectory of the cache.
        key: The entry's name, which must determine its content.
        build: Fills an empty directory.
        load: Reads the filled directory.

    Returns:
        The result of `load`.
    """
    directory = get_cache_directory() / kind / key
    for _ in range(MAX_ATTEMPTS):
        try:
            if not _is_complete(directory):
                _build_with_lock(directory, build)
            return _load_directory(directory, load)
        except _EntryDeletedError:
            continue
    raise UserError(
        f"The cache entry {directory} was deleted {MAX_ATTEMPTS} times while in use. "
        "Set COSIM_CACHE to a directory that no other program clears."
    )


def _load_directory[T](directory: Path, load: Callable[[Path], T]) -> T:
    try:
        return load(directory)
    except Exception as error:
        if not _is_complete(directory):
            raise _EntryDeletedError from error
        raise


def _build_with_lock(directory: Path, build: EntryBuilder) -> None:
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(directory.with_suffix(".lock")):
            if not _is_complete(directory):
                _build_directory(directory, build)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not directory.exists():
            raise _EntryDeletedError from error
        raise UserError(
            f"Cannot write to the cache at {get_cache_directory()}: {error}. "
            "Free some space, or set COSIM_CACHE to a writable directory."
        ) from error


def _build_directory(directory: Path, build: EntryBuilder) -> None:
    """Build an entry. A marker file reveals a deletion even if `build` or another process recreates the directory."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    marker = directory / f".build-{uuid.uuid4().hex}"
    marker.touch()
    try:
        build(directory)
        paths = [marker, *(path for path in directory.rglob("*") if path.is_file())]
        sizes = {str(path.relative_to(directory)): path.stat().st_size for path in paths}
        (directory / MANIFEST_NAME).write_text(json.dumps(sizes))
    except KeyboardInterrupt:
        if marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
        raise
    except Exception as error:  # the files stay, without a manifest, since the error may refer to a log among them
        if not marker.exists():
            raise _EntryDeletedError from error
        raise


def _is_complete(directory: Path) -> bool:
    """The manifest is written last, so this detects an unfinished build as well as a truncated or deleted file."""
    try:
        sizes = json.loads((directory / MANIFEST_NAME).read_bytes())
        return all((directory / name).stat().st_size == size for name, size in sizes.items())
    except OSError, ValueError:
        return False

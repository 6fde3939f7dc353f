"""Private copies of a run's input files, so that its jobs read the content that was checksummed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cosim.errors import UserError
from cosim.io import files

CHECKSUM_LENGTH = 16  # hexadecimal digits in the name of a copy's directory


def get_copy_path(directory: Path, path: Path, checksum: str) -> Path:
    """Get the path of a file's copy in a snapshot.

    Args:
        directory: The snapshot's directory.
        path: The original file.
        checksum: Its SHA-256.

    Returns:
        A path with the original's name, which need not exist.
    """
    return directory / checksum[:CHECKSUM_LENGTH] / path.name


def verify_checksum(path: Path, checksum: str, copy: Path | None = None) -> None:
    """Raise `UserError` if an input no longer has the content that was checksummed.

    Args:
        path: The input file.
        checksum: Its SHA-256 from before it was first read.
        copy: A copy to check in place of `path`.
    """
    if files.compute_checksum(copy or path) != checksum:
        raise create_changed_input_error(path)


def create_changed_input_error(path: Path) -> UserError:
    """Create the error for an input that was edited while it was being read.

    Args:
        path: The input file.

    Returns:
        The error.
    """
    return UserError(f"{path} changed while the run was starting. Repeat the command once the file is complete.")


@dataclass(frozen=True)
class InputSnapshot:
    """Copies of input files in `directory`. `checksums` has each file's SHA-256 by its original path."""

    directory: Path
    checksums: Mapping[Path, str]

    @classmethod
    def create(cls, directory: Path, checksums: Mapping[Path, str]) -> Self:
        """Copy files, and verify the copies. An intact copy that already exists is reused.

        Args:
            directory: Where the copies go.
            checksums: The SHA-256 of each file, by path.

        Returns:
            The snapshot.
        """
        snapshot = cls(directory, checksums)
        for path, checksum in checksums.items():
            copy = snapshot.locate(path)
            if not copy.is_file() or files.compute_checksum(copy) != checksum:
                with files.write_atomically(copy) as temporary_path:
                    path.copy(temporary_path)
                    verify_checksum(path, checksum, temporary_path)
        return snapshot

    def locate(self, path: Path) -> Path:
        """Get the copy of an input.

        Args:
            path: The input's original path.

        Returns:
            The path of the copy.
        """
        return get_copy_path(self.directory, path, self.checksums[path])

"""The checkpoint format: one `.npz` file of named arrays for each learner, with a JSON header and no pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from cosim.errors import UserError
from cosim.io import files
from cosim.io.arrays import Arrays

FORMAT = 3
HEADER_KEY = "cosim.json"


class CheckpointHeader(pydantic.BaseModel, frozen=True):
    """The metadata of a checkpoint. The field names are the stored JSON keys.

    Attributes:
        format: The format version.
        network: The network's fingerprint.
        agent: The registered name, or the class name.
        options: The value of every option.
        seed: The learner's seed.
        pair: The number of its pair; None for a fleet.
        origin: The edge id of the pair's origin. Since format 3.
        destination: The edge id of the pair's destination. Since format 3.
        drawn_origin: The edge id of the origin as it was drawn, if a live run moved it. Since format 3.
        rng: The generator's state, as a JSON string because it has 128-bit integers.
    """

    format: int = FORMAT
    network: str
    agent: str
    options: dict[str, Any]
    seed: int
    pair: int | None
    origin: str | None = None
    destination: str | None = None
    drawn_origin: str | None = None
    rng: str


def write_checkpoint(path: Path, header: CheckpointHeader, state: Arrays) -> None:
    """Write a checkpoint atomically.

    Args:
        path: The file.
        header: The metadata.
        state: The result of `Agent.state`.
    """
    arrays = state | {HEADER_KEY: np.array(header.model_dump_json(fallback=repr))}
    with files.write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_header(path: Path) -> CheckpointHeader:
    """Read a checkpoint's metadata.

    Args:
        path: The file.

    Returns:
        The header.
    """
    try:
        with np.load(path) as stored:
            fields = json.loads(str(stored[HEADER_KEY]))
        if fields["format"] > FORMAT:
            raise UserError(f"{path} was saved in format {fields['format']} by a newer cosim. Upgrade cosim.")
        return CheckpointHeader(**fields)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a saved agent, or is damaged. Save it again with `save`.") from error


def read_state(path: Path) -> Arrays:
    """Read a checkpoint's arrays.

    Args:
        path: The file.

    Returns:
        The argument for `Agent.restore`.
    """
    with np.load(path) as stored:
        return {name: stored[name] for name in stored if name != HEADER_KEY}

"""Resuming a study: which stored parts still count, and which changes forbid it."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cosim.errors import UserError
from cosim.storage import manifest
from cosim.storage.directory import OutputDirectory
from cosim.storage.reader import PARTIAL_SUFFIX, PARTS_DIRECTORY
from cosim.study.plan import StudyPlan

SET_ASIDE_DIRECTORY = "set-aside"
DECISIVE_LIBRARIES = ("bandit-cosim", "eclipse-sumo")  # another release of these may define a trip differently
MAX_SHOWN_VALUE_LENGTH = 80


def has_part(directory: OutputDirectory, key: str) -> bool:
    """Tell whether a task's trips are stored.

    Args:
        directory: The study's directory.
        key: The task's key.

    Returns:
        True if its part is among the current ones or those set aside, and is not damaged.
    """
    for subdirectory in (PARTS_DIRECTORY, SET_ASIDE_DIRECTORY):
        with suppress(OSError, pa.ArrowException):
            pq.read_metadata(directory.path / subdirectory / f"{key}.parquet")
            return True
    return False


def read_resumable_manifest(directory: OutputDirectory, plan: StudyPlan) -> manifest.Manifest | None:
    """Read the manifest of the study to resume. Raise `UserError` if its results could not be mixed with new ones.

    Args:
        directory: The study's directory.
        plan: The study as it is now.

    Returns:
        The stored manifest, or None if the directory holds no finished job.
    """
    previous = manifest.read_manifest(directory.path) if directory.has_manifest else None
    if previous is None or previous.kind != "study":
        directory.check_unused()
        return None
    subdirectories = (PARTS_DIRECTORY, SET_ASIDE_DIRECTORY)
    parts = (path for name in subdirectories for path in (directory.path / name).glob("*.parquet"))
    if all(path.stem.endswith(PARTIAL_SUFFIX) for path in parts):
        return None
    if previous.format < manifest.FORMAT:
        raise UserError(
            f"The study in {directory.path} is in format {previous.format}, whose trips were recorded and scored by "
            "other rules. Results are never mixed, so choose another `out`. `cosim report` still opens it."
        )
    changes = _list_changes(previous, plan)
    if changes:
        listing = "\n  - ".join([f"The study in {directory.path} was run under other conditions:", *changes])
        raise UserError(f"{listing}\nResults are never mixed. Undo the change, or choose another `out`.")
    return previous


def set_aside_parts(directory: OutputDirectory, keys: Collection[str], done_keys: Collection[str]) -> int:
    """Move the parts that the study no longer has to `set-aside/`, and delete those of unfinished jobs.

    Args:
        directory: The study's directory.
        keys: The keys of the study's tasks.
        done_keys: Those of `keys` that are stored.

    Returns:
        The number of parts moved.
    """
    moved_count = 0
    for path in sorted(directory.parts.glob("*")):
        key = path.name.removesuffix(".parquet")
        if key in done_keys:
            continue
        if key in keys or key.endswith((PARTIAL_SUFFIX, ".tmp")):
            directory.remove_files([f"{PARTS_DIRECTORY}/{path.name}"])
            continue
        (directory.path / SET_ASIDE_DIRECTORY).mkdir(exist_ok=True)
        path.move_into(directory.path / SET_ASIDE_DIRECTORY)
        if path.suffix == ".parquet":
            moved_count += 1
    return moved_count


def restore_parts(directory: OutputDirectory, done_keys: Collection[str]) -> None:
    """Move parts back from `set-aside/`.

    Args:
        directory: The study's directory.
        done_keys: The keys of the parts that the study has again.
    """
    for path in sorted((directory.path / SET_ASIDE_DIRECTORY).glob("*")):
        if path.name.removesuffix(".parquet") in done_keys:
            path.move_into(directory.parts)


def _list_changes(previous: manifest.Manifest, plan: StudyPlan) -> list[str]:
    if previous.settings["mode"] != plan.mode:
        return _describe_changes([("mode", previous.settings["mode"], plan.mode)])
    versions = manifest.get_versions()
    values: list[tuple[str, Any, Any]] = [
        (name, previous.versions.get(name), versions.get(name)) for name in DECISIVE_LIBRARIES
    ]
    common_worlds = [name for name in plan.worlds if name in previous.worlds]
    for name in common_worlds:
        old_inputs = previous.worlds[name].facts
        new_inputs = plan.worlds[name].result_inputs
        values += [(key, old_inputs.get(key), new_inputs.get(key)) for key in old_inputs | new_inputs]
    if not common_worlds:
        values.append(("world", ", ".join(previous.worlds), ", ".join(plan.worlds)))
    changes = _describe_changes(values)
    edge_ids = plan.shared_plan.network.edge_ids
    # Pairs may be appended or removed at the end.
    for pair, (origin, destination) in zip(plan.shared_plan.pairs, previous.measured["pairs"], strict=False):
        if (origin, destination) != (edge_ids[pair.origin], edge_ids[pair.destination]):
            changes.append(f"pairs: pair {pair.number} led from {origin!r} to {destination!r}, and is now another")
            break
    return changes


def _describe_changes(values: Iterable[tuple[str, Any, Any]]) -> list[str]:
    """A distinct line for each (name, old value, new value) whose values differ."""
    return list(dict.fromkeys(_describe_change(name, old, new) for name, old, new in values if old != new))


def _describe_change(name: str, old: Any, new: Any) -> str:
    texts = ["not set" if value is None else str(value) for value in (old, new)]
    if not any(text.startswith("sha256:") or len(text) > MAX_SHOWN_VALUE_LENGTH for text in texts):
        return f"{name} was {texts[0]}, and is now {texts[1]}"
    if old is None:
        return f"{name} is new"
    return f"{name} is gone" if new is None else f"{name} has changed"

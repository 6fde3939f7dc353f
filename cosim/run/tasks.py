"""Tasks: jobs with a world and a name in the output directory, and the function that runs one in any process."""

import os
import shutil
import tempfile
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Self

from cosim.core.job import Job
from cosim.errors import RunError
from cosim.io import files
from cosim.io.progress import Progress
from cosim.io.snapshot import InputSnapshot
from cosim.run.job import JobContext, JobResult, JobRunner
from cosim.storage.reader import PARTS_DIRECTORY

DISTRIBUTION = "bandit-cosim"


@dataclass(frozen=True)
class Task:
    """A job to run and store.

    Attributes:
        world: The name of its world in a study; None in a plain run.
        job: The job.
        key: The name of the part that stores its trips.
    """

    world: str | None
    job: Job
    key: str

    def __str__(self) -> str:
        details = [self.world] if self.world else []
        if len(self.job.pairs) == 1:
            details.append(f"pair {self.job.pairs[0].number}")
        details.append(f"seed {self.job.seed}")
        return f"{' + '.join(self.job.agents)} ({', '.join(details)})"

    def get_directory(self, output_directory: Path) -> Path:
        """Get the directory for the job's files.

        Args:
            output_directory: The directory of the run or study.

        Returns:
            That directory in a plain run, and one of the job's own in a study.
        """
        return output_directory / PARTS_DIRECTORY / self.key if self.world else output_directory


class TaskResult(NamedTuple):
    """A job's result, and the content of its files by relative path if it ran on another machine."""

    result: JobResult
    files: Mapping[str, bytes] = {}


@dataclass(frozen=True)
class TaskFunction:
    """Runs tasks on this machine. `context.directory` is the output directory."""

    runners: Mapping[str | None, JobRunner]
    context: JobContext

    def __call__(self, task: Task, progress: Progress) -> TaskResult:
        directory = task.get_directory(self.context.directory)
        if task.world:
            shutil.rmtree(directory, ignore_errors=True)  # the files of an earlier attempt
        result = self.runners[task.world].run_job(
            task.job, replace(self.context, directory=directory, progress=progress)
        )
        if result.error and os.environ.get("COSIM_TRACEBACK"):  # pickling drops the traceback
            result.error.add_note("".join(traceback.format_exception(result.error)))
        return TaskResult(result)


@dataclass(frozen=True)
class RemoteTaskFunction:
    """Runs tasks on a machine that shares no disk with this one. It carries the inputs, and returns the outputs."""

    runners: Mapping[str | None, JobRunner]
    checksums: Mapping[Path, str]
    contents: Mapping[Path, bytes]
    version: str

    @classmethod
    def create(cls, runners: Mapping[str | None, JobRunner], inputs: InputSnapshot) -> Self:
        """Read the inputs into memory.

        Args:
            runners: The job runner of each world.
            inputs: The files that the jobs read.

        Returns:
            The function.
        """
        contents = {path: inputs.locate(path).read_bytes() for path in inputs.checksums}
        return cls(runners, inputs.checksums, contents, metadata.version(DISTRIBUTION))

    def __call__(self, task: Task, progress: Progress) -> TaskResult:
        if metadata.version(DISTRIBUTION) != self.version:
            raise RunError(
                f"A worker has cosim {metadata.version(DISTRIBUTION)}, not {self.version}. "
                "Install the same version everywhere."
            )
        inputs = InputSnapshot(Path(self._input_directory.name), self.checksums)
        with tempfile.TemporaryDirectory(prefix="cosim-") as name:
            directory = Path(name)
            result = self.runners[task.world].run_job(task.job, JobContext(directory, inputs, progress))
            paths = [path for path in directory.rglob("*") if path.is_file()]
            return TaskResult(result, {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths})

    @cached_property
    def _input_directory(self) -> tempfile.TemporaryDirectory[str]:
        """It is removed when the worker drops this function."""
        directory = tempfile.TemporaryDirectory(prefix="cosim-")
        inputs = InputSnapshot(Path(directory.name), self.checksums)
        for path, content in self.contents.items():
            with files.write_atomically(inputs.locate(path)) as temporary_path:
                temporary_path.write_bytes(content)
        return directory

"""The files that SUMO writes: redirecting them to one directory, and moving them to the user's paths afterwards."""

import itertools
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from cosim.errors import UserError
from cosim.io import xml
from cosim.io.progress import Progress
from cosim.sumo import config, references
from cosim.sumo.log import summarize_losses
from cosim.sumo.scenario import Scenario
from cosim.sumo.user_vehroutes import list_overridden_options, write_user_vehroutes

LOG_FILE = "console.log"
# Files that exist only until `finish_outputs`.
WARNINGS_FILE = ".cosim-warnings.log"
VEHROUTES_FILE = ".cosim-vehroutes.xml"
INPUT_COPY_DIRECTORY = ".cosim-inputs"
RESERVED_NAMES = (LOG_FILE, "traffic.parquet", "observed.npz", "scoring.json")
TIMESTAMP_FORMAT = "%Y-%m-%d-%H-%M-%S"  # SUMO's replacement for TIME in `output-prefix` and `output-suffix`
NON_TABULAR_OPTIONS = (*config.LOGS, *config.OTHER_OUTPUTS)


class OutputNames:
    """A distinct name in the output directory for each output that the scenario asks for.

    Args:
        scenario: The scenario whose options and additional files name the outputs.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.by_option = {
            option: [_normalize_path(name) for name in config.split_paths(value)]
            for option, value in scenario.options.items()
            if config.is_output(option) and not references.is_stream(value)
        }
        declared = (*scenario.map_references.outputs, *scenario.route_references.outputs)
        self.declared = [_normalize_path(path) for path in declared]  # by detectors and the like
        self.names: dict[Path, str] = {}
        for path in dict.fromkeys(itertools.chain(self.declared, *self.by_option.values())):
            candidates = itertools.chain([path.name], (f"{number}-{path.name}" for number in itertools.count(2)))
            self.names[path] = next(name for name in candidates if name not in (*RESERVED_NAMES, *self.names.values()))

    def get_name(self, path: str | Path) -> str:
        """Get an output's final name in the output directory.

        Args:
            path: The path that the user asked for.

        Returns:
            Its base name, with a number in front if an earlier output has the same.
        """
        return self.names[_normalize_path(path)]

    def get_written_name(self, path: Path) -> str:
        """Get the name under which SUMO writes an output.

        SUMO would apply `output.format` to its logs and to cosim's files too, so an extension selects it instead.

        Args:
            path: The path that the user asked for.

        Returns:
            The name in the output directory.
        """
        path = _normalize_path(path)
        name = self.names[path]
        output_format = self.scenario.options.get("output.format", "xml")
        if output_format == "xml" or any(path in self.by_option.get(option, ()) for option in NON_TABULAR_OPTIONS):
            return name
        return f"{name}.{output_format}" + (".gz" if output_format == "csv" and name.endswith(".gz") else "")


def create_output_directory(recording: Path) -> Path:
    """Create a new directory for SUMO's outputs beside a recording.

    Args:
        recording: The recording's path, such as `day.parquet`.

    Returns:
        `day.sumo`, or the first of `day.sumo-2`, `day.sumo-3` and so on that did not exist.
    """
    recording.parent.mkdir(parents=True, exist_ok=True)
    number = 1
    while True:
        directory = recording.with_suffix(".sumo" if number == 1 else f".sumo-{number}")
        with suppress(FileExistsError):
            directory.mkdir()
            return directory
        number += 1


def redirect_outputs(scenario: Scenario, directory: Path) -> dict[str, str]:
    """Build the options that make SUMO write every file, and its warnings, into one directory.

    Args:
        scenario: The scenario to simulate.
        directory: The output directory.

    Returns:
        SUMO options that override the scenario's.
    """
    directory = directory.resolve()
    if "TIME" in str(directory):
        raise UserError(f"SUMO replaces the word TIME in {directory} by the time. Choose another `out`.")
    names = OutputNames(scenario)
    # SUMO puts the prefix before each file's last name, and takes no absolute one. Excess `../` stop at the root.
    options = {"output-prefix": "../" * 64 + directory.as_posix().lstrip("/") + "/"}
    for option, paths in names.by_option.items():
        options[option] = ",".join(f"/{names.get_written_name(path)}" for path in paths)
    if any(names.get_written_name(path) != path.name or not path.parent.is_dir() for path in names.declared):

        def rename_output(path: Path) -> Path:
            return Path("/", names.get_written_name(path))

        additional_files = (scenario.original or scenario).get_paths("additional-files")
        targets = scenario.map_references.targets
        options["additional-files"] = ",".join(
            str(
                references.relocate_file(
                    path, directory / INPUT_COPY_DIRECTORY, targets, scenario.locate, rename_output
                )
            )
            for path in additional_files
        )
    # `no-warnings` keeps warnings off the console; the error log still gets them.
    options |= {"no-warnings": "true", "error-log": f"/{WARNINGS_FILE}", "aggregate-warnings": "-1", "language": "C"}
    return options | {"output.format": "xml"}


def finish_outputs(scenario: Scenario, directory: Path, progress: Progress, deliver: bool) -> list[str]:
    """Complete the outputs of a simulation that has closed, remove cosim's temporary files, and tell the user.

    Args:
        scenario: The scenario that was simulated.
        directory: The output directory. It is removed if it ends up empty.
        progress: Receives the notes.
        deliver: Whether to move the outputs named on the command line to the paths given there.

    Returns:
        The warnings about lost vehicles.
    """
    if not directory.is_dir():
        return []
    names = OutputNames(scenario)
    for path, name in names.names.items():
        with suppress(FileNotFoundError):  # SUMO may have stopped before it opened the file
            (directory / names.get_written_name(path)).rename(directory / name)
    _finish_vehroutes(names, directory, progress)
    _finish_logs(names, directory)
    shutil.rmtree(directory / INPUT_COPY_DIRECTORY, ignore_errors=True)
    if deliver:
        _deliver_outputs(names, directory, progress)
    if scenario.is_enabled("random"):
        progress.show_note("SUMO's option random was ignored, so that the run is reproducible. Vary `seed` instead.")
    warnings = report_outputs(directory, progress)
    if not any(directory.iterdir()):
        directory.rmdir()
    return warnings


def report_outputs(directory: Path, progress: Progress) -> list[str]:
    """Tell the user of lost vehicles, and of the outputs in a finished output directory.

    Args:
        directory: The output directory, which need not exist.
        progress: Receives the notes.

    Returns:
        The warnings about lost vehicles.
    """
    log = directory / LOG_FILE
    warnings = summarize_losses(log) if log.is_file() else []
    for warning in warnings:
        progress.show_note(f"{warning} See {log}.")
    names = sorted(path.name for path in directory.glob("*") if path.name not in RESERVED_NAMES)
    if names:
        progress.show_note(f"SUMO's outputs are in {directory}: {_abbreviate_list(names)}.")
    return warnings


def _finish_vehroutes(names: OutputNames, directory: Path, progress: Progress) -> None:
    source = directory / VEHROUTES_FILE
    if not source.exists():
        return
    for path in names.by_option.get("vehroute-output", ()):
        target = directory / names.names[path]
        try:
            write_user_vehroutes(names.scenario, source, target)
        except xml.XmlParseError:  # SUMO was killed: keep all that it wrote
            source.replace(target)
        overridden = list_overridden_options(names.scenario)
        if overridden:
            progress.show_note(
                f"{path.name} was written without {', '.join(overridden)}, which would distort edge times."
            )
    source.unlink(missing_ok=True)


def _finish_logs(names: OutputNames, directory: Path) -> None:
    """Append the warnings to cosim's log and to those of the user's logs that SUMO would have written them to."""
    source = directory / WARNINGS_FILE
    log = directory / LOG_FILE
    if source.exists():
        options = ["error-log"] if names.scenario.is_enabled("no-warnings") else ["error-log", "log"]
        user_logs = {directory / names.names[path] for option in options for path in names.by_option.get(option, ())}
        for target in (log, *user_logs):
            with source.open("rb") as warnings, target.open("ab") as file:
                shutil.copyfileobj(warnings, file)
        source.unlink()
    if log.exists() and not log.stat().st_size:
        log.unlink()


def _deliver_outputs(names: OutputNames, directory: Path, progress: Progress) -> None:
    options = names.scenario.options
    moves: dict[Path, Path] = {}
    for option in names.by_option.keys() & names.scenario.command_line_options.keys():
        for path in names.by_option[option]:
            name = names.names[path]
            if option == "save-state.prefix":
                states = (state for state in directory.iterdir() if state.name.startswith(f"{name}_"))
                moves |= {state: path.with_name(path.name + state.name.removeprefix(name)) for state in states}
            elif (directory / name).is_file():
                moves[directory / name] = path
    timestamp = time.strftime(TIMESTAMP_FORMAT)
    prefix = options.get("output-prefix", "").replace("TIME", timestamp, 1)
    suffix = options.get("output-suffix", "").replace("TIME", timestamp, 1)
    delivered = []
    for source, path in sorted(moves.items()):
        stem, dot, extensions = path.name.partition(".")
        target = path.parent / f"{prefix}{stem}{suffix}{dot}{extensions}"
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            delivered.append(str(shutil.move(source, target)))
        except OSError as error:
            progress.show_note(f"Cannot move {source} to {target}: {error.strerror}.")
    if delivered:
        progress.show_note(f"SUMO wrote {_abbreviate_list(delivered)}.")


def _abbreviate_list(names: list[str], limit: int = 8) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _normalize_path(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))

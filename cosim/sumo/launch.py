"""Starting SUMO: inside this process with libsumo, or as a sumo-gui process with a TraCI connection."""

import io
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

lazy import traci
lazy from sumolib.miscutils import getFreeSocketPort

from cosim.errors import RunError, UserError
from cosim.sumo import binaries, config
from cosim.sumo.log import DISCARD_PREFIX
from cosim.sumo.outputs import INPUT_COPY_DIRECTORY, LOG_FILE, VEHROUTES_FILE, redirect_outputs
from cosim.sumo.scenario import Scenario
from cosim.sumo.vehroute_options import get_output_options
from cosim.sumo.vtypes import ProbeType

type Sumo = Any  # libsumo or a TraCI connection; they have one interface and no annotations

QUIET_OPTIONS = {"no-step-log": "true", "verbose": "false", "duration-log.statistics": "false"}
DEFAULT_OPTIONS = {"remote-port": "0", "num-clients": "1", "output-suffix": ""}
POLL_INTERVAL = 0.05  # seconds between two connection attempts
GUI_EXIT_TIMEOUT = 10.0  # seconds for sumo-gui to write its outputs


def get_exception_types(sumo: Sumo) -> tuple[type[Exception], type[Exception]]:
    """Get the exception classes that a simulation raises.

    Args:
        sumo: libsumo or a TraCI connection.

    Returns:
        The class for a rejected command, and the class for a simulation that has ended.
    """
    module = sumo if is_in_process(sumo) else traci
    return module.TraCIException, module.FatalTraCIError


def is_in_process(sumo: Sumo) -> bool:
    """Tell whether a simulation runs inside this process.

    Args:
        sumo: libsumo or a TraCI connection.

    Returns:
        True for libsumo.
    """
    return getattr(sumo, "__name__", "") == "libsumo"


def get_vehroute_path(scenario: Scenario, output_directory: Path) -> Path:
    """Get the path of the vehroute file that cosim reads. It is plain XML, and exists until `finish_outputs`.

    Args:
        scenario: The simulated scenario.
        output_directory: The directory of SUMO's outputs.

    Returns:
        The path.
    """
    return output_directory / VEHROUTES_FILE


def build_sumo_options(
    scenario: Scenario,
    output_directory: Path,
    start: float,
    seed: int,
    vehroutes: bool,
    probe_type: ProbeType | None = None,
) -> dict[str, str]:
    """Build the options that override the config's, and write the files that they name.

    Args:
        scenario: The scenario to simulate.
        output_directory: The directory that receives every file that SUMO writes.
        start: The time of the first step. A loaded state overrides it.
        seed: SUMO's seed.
        vehroutes: Whether to write the file at `get_vehroute_path`.
        probe_type: A vehicle type to define before the first step.

    Returns:
        The options for `launch_sumo`.
    """
    options = QUIET_OPTIONS | dict(scenario.command_line_options)
    options |= {name: value for name, value in scenario.options.items() if name in config.INPUTS}
    options |= redirect_outputs(scenario, output_directory) | {"seed": str(seed), "random": "false"}
    if not scenario.get_paths("load-state"):
        options["begin"] = str(start)
    # A config that was written for a TraCI script would have SUMO wait for its clients.
    options |= {name: value for name, value in DEFAULT_OPTIONS.items() if name in scenario.options}
    if probe_type:
        path = output_directory.absolute() / INPUT_COPY_DIRECTORY / "probe.add.xml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"<additional>{probe_type.definition}</additional>", "utf-8")
        options["additional-files"] = ",".join([*config.split_paths(options.get("additional-files", "")), str(path)])
    if vehroutes:
        options |= get_output_options(scenario.options) | {"vehroute-output": f"/{VEHROUTES_FILE}"}
    return {"configuration-file": str(scenario.config)} | options


@contextmanager
def launch_sumo(options: Mapping[str, str], output_directory: Path, gui: bool = False) -> Iterator[Sumo]:
    """Start a simulation, and close it on exit. An error from SUMO in the block becomes a `RunError`.

    Args:
        options: The result of `build_sumo_options`.
        output_directory: The directory of SUMO's outputs, which receives its console log.
        gui: Whether to start sumo-gui in place of libsumo.

    Returns:
        A context manager for libsumo or the TraCI connection.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    start_sumo = _start_gui if gui else _start_libsumo
    with start_sumo(options, output_directory / LOG_FILE) as sumo, translate_sumo_errors(sumo):
        yield sumo
        discarded_count = _count_discarded_vehicles(sumo)
    if discarded_count > 0:
        with (output_directory / LOG_FILE).open("a", encoding="utf-8") as log:
            log.write(
                f"{DISCARD_PREFIX}SUMO discarded {discarded_count:,} vehicles before they departed. The count covers "
                "waits longer than max-depart-delay, invalid routes and a scale below 1.\n"
            )


def _count_discarded_vehicles(sumo: Sumo) -> int:
    """Count the vehicles that were loaded but neither departed nor still wait, if `max-depart-delay` is set."""
    if sumo.simulation.getOption("max-depart-delay").startswith("-"):
        return 0
    names = ("loaded", "inserted", "running")
    counts = {name: int(sumo.simulation.getParameter("", f"stats.vehicles.{name}")) for name in names}
    waiting_count = len(sumo.vehicle.getLoadedIDList()) - counts["running"]
    return counts["loaded"] - counts["inserted"] - waiting_count


@contextmanager
def translate_sumo_errors(sumo: Sumo) -> Iterator[None]:
    """Convert SUMO's exceptions and connection errors in the block to `RunError`.

    Args:
        sumo: libsumo or a TraCI connection.
    """
    try:
        yield
    except (*get_exception_types(sumo), ConnectionError) as error:
        raise RunError(f"SUMO stopped: {' '.join(str(error).split()).rstrip('.')}.") from error


@contextmanager
def _start_libsumo(options: Mapping[str, str], log: Path) -> Iterator[Sumo]:
    try:
        with redirect_stdout(io.StringIO()):  # libsumo prints a warning about pyarrow, although the two are compatible
            import libsumo
    except ImportError as error:
        binaries.check_libraries(str(error))
        raise
    if libsumo.isLoaded():
        raise UserError("libsumo already runs a simulation in this process. Close it first, or use `connect`.")
    try:
        with _redirect_console(log):
            libsumo.start(["sumo", *config.build_arguments(options)])
    except get_exception_types(libsumo) as error:
        with _redirect_console(log), suppress(*get_exception_types(libsumo)):
            libsumo.close()
        raise _create_startup_error(log, str(error)) from error
    try:
        yield libsumo
    finally:
        with _redirect_console(log), translate_sumo_errors(libsumo):
            libsumo.close()


@contextmanager
def _start_gui(options: Mapping[str, str], log: Path) -> Iterator[Sumo]:
    port = getFreeSocketPort()
    arguments = config.build_arguments({"start": "true", "quit-on-end": "true", **options, "remote-port": str(port)})
    with (
        log.open("wb") as console,
        binaries.start_program("sumo-gui", arguments, stdout=console, stderr=console) as process,
    ):
        try:
            connection = _connect_to_gui(process, port, log)
            try:
                yield connection
            except KeyboardInterrupt:  # perhaps in the middle of a reply
                process.terminate()
                raise
            finally:
                with suppress(Exception):
                    connection.close()
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.wait(GUI_EXIT_TIMEOUT)
            process.kill()


def _connect_to_gui(process: subprocess.Popen[bytes], port: int, log: Path) -> Sumo:
    while process.poll() is None:
        connection = try_connect("127.0.0.1", port)
        if connection:
            return connection
        time.sleep(POLL_INTERVAL)
    raise _create_startup_error(log, "")


def try_connect(host: str, port: int) -> Sumo | None:
    """Make one attempt to open a TraCI connection.

    Args:
        host: The name or address of SUMO's machine.
        port: SUMO's `remote-port`.

    Returns:
        The connection, or None if nothing listens on the port.
    """
    try:
        return traci.connection.Connection(host, port, None, None, True)
    except ConnectionRefusedError:
        return None


def _create_startup_error(log: Path, reason: str) -> UserError:
    output = log.read_text("utf-8", "replace")
    binaries.check_libraries(output)
    if "Error: " in output or not reason:
        reason = binaries.extract_error_message(output)
    return UserError(f"SUMO could not start: {reason}")


@contextmanager
def _redirect_console(log: Path) -> Iterator[None]:
    """Redirect the file descriptors of stdout and stderr, to which libsumo writes directly, to `log`."""
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with log.open("ab") as file:
            for descriptor in originals:
                os.dup2(file.fileno(), descriptor)
            yield
    finally:
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)

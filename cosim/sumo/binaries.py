"""Running the SUMO programs that pip installed. On Linux, they are killed when cosim exits."""

import ctypes
import importlib.util
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
lazy from importlib import metadata

from cosim.errors import UserError

# Debian and Ubuntu's package for each system library that SUMO's wheels do not include.
SYSTEM_PACKAGES = {
    "libGL": "libgl1",
    "libX11": "libx11-6",
    "libXext": "libxext6",
    "libXrender": "libxrender1",
    "libatomic": "libatomic1",
    "libexpat": "libexpat1",
}
PR_SET_PDEATHSIG = 1


def get_sumo_home() -> Path:
    """Get the directory of the installed SUMO.

    Returns:
        The value for `SUMO_HOME`.
    """
    spec = importlib.util.find_spec("sumo")
    assert spec and spec.origin, "eclipse-sumo is a dependency"
    return Path(spec.origin).parent


def start_program(program: str, arguments: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Start a program's binary. The command on the PATH is a wrapper, and killing that would orphan the binary.

    Args:
        program: The name of a SUMO program.
        arguments: Its command line.
        **options: Keywords for `subprocess.Popen`.

    Returns:
        The process, in a session of its own.
    """
    environment = os.environ | {"SUMO_HOME": str(get_sumo_home()), "PROJ_DATA": str(get_sumo_home() / "data" / "proj")}
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        options["preexec_fn"] = lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    command = [get_sumo_home() / "bin" / program, *arguments]
    return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True, **options)


def get_version() -> str:
    """Get the version of the installed SUMO.

    Returns:
        The version, such as "1.28.0".
    """
    return metadata.version("eclipse-sumo")


def run_program(program: str, arguments: Sequence[str | Path], cwd: Path | None = None) -> bytes:
    """Run a program until it exits. Raise `UserError` with its message if it fails.

    Args:
        program: The name of a SUMO program.
        arguments: Its command line.
        cwd: Its working directory, by default that of this process.

    Returns:
        Its standard output.
    """
    with start_program(program, arguments, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        output, errors = process.communicate()
    if process.returncode:
        message = errors.decode(errors="replace")
        check_libraries(message)
        raise UserError(f"{program} refused its input: {extract_error_message(message)}")
    return output


def check_libraries(message: str) -> None:
    """Raise `UserError` with the package to install if a system library is missing.

    Args:
        message: The output of a program that failed to start, or the text of an `ImportError`.
    """
    match = re.search(r"(lib[\w+-]+)(\.so[.\d]*): cannot open shared object", message)
    if match:
        raise UserError(
            f"SUMO needs the system library {match[1]}{match[2]}, "
            f"from the package {SYSTEM_PACKAGES.get(match[1], match[1])}. "
            f"On Debian or Ubuntu, this installs all that it needs: "
            f"apt-get install {' '.join(SYSTEM_PACKAGES.values())}"
        )


def extract_error_message(output: str) -> str:
    """Extract the error from a SUMO program's output.

    Args:
        output: Its console output.

    Returns:
        One line with the text from the first error on, or with the end of `output` if it has no error.
    """
    _, separator, remainder = output.partition("Error: ")
    text = remainder.replace("Error: ", "").replace("Quitting (on error).", "") if separator else output[-300:]
    return " ".join(text.split())[:600]

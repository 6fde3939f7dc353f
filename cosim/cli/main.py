"""The entry point of the `cosim` command."""

import atexit
import gc
import signal

lazy from cosim.cli.commands import create_command_group


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    # A KeyboardInterrupt inside an extension module's import prints a traceback, or is lost. Until a command installs
    # its handlers there is nothing to save, so SIGINT terminates the process, as SIGTERM does.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Collecting cycles among the libraries' objects, during import and again on exit, takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    create_command_group().main(prog_name="cosim")

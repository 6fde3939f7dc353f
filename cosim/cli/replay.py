"""`cosim replay`."""

from cosim.cli.display import print_results
from cosim.cli.flags import apply_jobs_default
from cosim.cli.progress import ConsoleProgress
from cosim.replay.run import execute_replay
from cosim.run.settings import ReplaySettings


def run_replay_command(settings: ReplaySettings, progress: ConsoleProgress) -> None:
    """Execute a replay and print its results.

    Args:
        settings: The command's options.
        progress: The display for stages and notes.
    """
    with progress:
        directory = execute_replay(apply_jobs_default(settings), progress)
    print_results(directory)

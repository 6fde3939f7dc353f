"""`cosim live` and `cosim demo`."""

from cosim.cli.commands import DemoSettings
from cosim.cli.display import print_results
from cosim.cli.flags import apply_jobs_default
from cosim.cli.progress import ConsoleProgress
from cosim.live.run import execute_live
from cosim.run.settings import LiveSettings


def run_live_command(settings: LiveSettings, progress: ConsoleProgress) -> None:
    """Execute a live run and print its results.

    Args:
        settings: The command's options.
        progress: The display for stages and notes.
    """
    with progress:
        directory = execute_live(apply_jobs_default(settings), progress)
    print_results(directory)


def run_demo_command(settings: DemoSettings, progress: ConsoleProgress) -> None:
    """Execute a live run with fixed settings and print its results.

    Args:
        settings: The command's options.
        progress: The display for stages and notes.
    """
    live_settings = LiveSettings(
        scenario="town",
        agents=("pooled", "ts", "bayes-ucb:informed=true", "free-flow", "sumo-router"),
        origin="A2B2",
        destination="F4G4",
        begin="07:00",
        end="09:00",
        warmup=600,
        days=3,
        trips=90,
        out=settings.out,
    )
    run_live_command(live_settings, progress)

"""`cosim report`."""

from cosim.cli.commands import ReportSettings
from cosim.cli.display import print_results
from cosim.cli.progress import ConsoleProgress
from cosim.report.writer import write_report
from cosim.storage.scoring import complete_scoring


def run_report_command(settings: ReportSettings, progress: ConsoleProgress) -> None:
    """Score the trips that lack a score, write the report with its PDF and LaTeX files, and print the results.

    Args:
        settings: The command's options.
        progress: The display for stages and notes.
    """
    with progress:
        complete_scoring(settings.directory, progress)
        progress.start_stage("Writing the report")
        write_report(settings.directory, paper=True)
    print_results(settings.directory)
    print(f"PDF and LaTeX: {settings.directory / 'paper'}")

"""`cosim study`."""

from cosim.cli.commands import StudyCommandSettings
from cosim.cli.display import print_results, print_table
from cosim.cli.flags import apply_jobs_default
from cosim.cli.progress import ConsoleProgress
from cosim.study.run import Study, open_study


def run_study_command(settings: StudyCommandSettings, progress: ConsoleProgress) -> None:
    """Run or resume a study and print its results. A dry run lists its jobs instead.

    Args:
        settings: The command's options.
        progress: The display for stages and notes.
    """
    execution = apply_jobs_default(settings.get_execution_settings())
    with progress:
        study = open_study(settings.study, settings.get_overrides(), execution, progress)
        if settings.dry_run:
            study.check_resumable()
        else:
            study.execute()
    if settings.dry_run:
        _print_jobs(study)
    else:
        print_results(study.directory)
        study.raise_failures()


def _print_jobs(study: Study) -> None:
    jobs = [task.job for task in study.tasks]
    states = ["done" if study.is_done(task) else "to do" for task in study.tasks]
    columns = {
        "world": [str(task.world) for task in study.tasks],
        "agent": [" + ".join(job.agents) for job in jobs],
        "pair": [str(job.pairs[0].number) if len(job.pairs) == 1 else "all" for job in jobs],
        "seed": [str(job.seed) for job in jobs],
        "trips": [f"{job.trip_count:,}" for job in jobs],
        "state": states,
    }
    print_table(columns, text_column_count=2)
    print(f"\nJobs: {states.count('done'):,} done, {states.count('to do'):,} to do, in {study.directory}.")

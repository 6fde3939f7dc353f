"""The Python functions that correspond to the commands.

`accept_options` gives each function the parameters that its settings class declares, and documents them.
"""

from pathlib import Path
from typing import Any

lazy import pandas as pd

from cosim.io.progress import NULL_PROGRESS
from cosim.run.settings import LiveSettings, RecordSettings, ReplaySettings, StudySettings
from cosim.run.settings_base import accept_options
lazy from cosim.live.record import create_recording
lazy from cosim.live.run import execute_live
lazy from cosim.replay.run import execute_replay
lazy from cosim.storage.reader import load
lazy from cosim.study.run import open_study
lazy from cosim.sumo.recorder import RecordingResult


@accept_options(LiveSettings)
def run_live(scenario: str | Path | None = None, **options: Any) -> pd.DataFrame:
    """Drive probes (extra cars) through SUMO while their agents learn, as `cosim live` does.

    Returns:
        The trips. `attrs["out"]` is the output directory.
    """
    return load(execute_live(LiveSettings.parse(scenario=scenario, **options), NULL_PROGRESS))


@accept_options(ReplaySettings)
def run_replay(scenario: str | Path | None = None, **options: Any) -> pd.DataFrame:
    """Run agents on recorded or synthetic traffic, with exact regret, as `cosim replay` does.

    Returns:
        The trips. `attrs["out"]` is the output directory.
    """
    return load(execute_replay(ReplaySettings.parse(scenario=scenario, **options), NULL_PROGRESS))


@accept_options(RecordSettings)
def record(scenario: str | Path | None = None, **options: Any) -> RecordingResult:
    """Record every vehicle's edge times for replay, as `cosim record` does.

    Returns:
        The recording's path and counts.
    """
    return create_recording(RecordSettings.parse(scenario=scenario, **options), NULL_PROGRESS)


@accept_options(StudySettings)
def run_study(study: str | Path, **options: Any) -> pd.DataFrame:
    """Run or resume a study, as `cosim study` does. A keyword that is a key of study files overrides the file's value.

    Returns:
        The trips. `attrs["out"]` is the output directory.

    Raises:
        RunError: Jobs failed. The other jobs are completed first.
    """
    settings = StudySettings.parse(study=study, **options)
    opened = open_study(settings.study, settings.get_overrides(), settings.get_execution_settings(), NULL_PROGRESS)
    opened.execute()
    opened.raise_failures()
    return load(opened.directory)

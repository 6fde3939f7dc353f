"""Conversion, validation and storage of settings."""

import json
import pickle
from pathlib import Path

import pytest

from cosim.errors import UserError
from cosim.run.settings import (
    ExecutionSettings,
    LiveSettings,
    RecordSettings,
    ReplayEnvSettings,
    ReplaySettings,
    StudySettings,
)
from support import ROOT

BROKER_URL = "mqtt://user:secret@127.0.0.1"


def test_text_and_python_values_give_equal_settings():
    from_text = LiveSettings.parse(begin="07:00", trips="5", pairs="3", agents="ts", out="run", origin=None)
    from_python = LiveSettings.parse(begin=25_200, trips=5, pairs=3, agents=["ts"], out=Path.cwd() / "run")
    assert from_text == from_python
    assert from_text != from_python.copy_with(trips=6)
    assert (from_text.begin, from_text.pairs, from_text.agents) == (25_200.0, 3, ("ts",))
    assert ReplaySettings.parse(works="5:").works == ReplaySettings.parse(works=[5, None]).works == (5, None)


def test_settings_are_immutable_and_picklable():
    settings = ReplaySettings.parse(seed=0)
    with pytest.raises(AttributeError):
        settings.seed = 1
    with pytest.raises(TypeError, match="sed"):
        settings.copy_with(sed=1)
    copy = pickle.loads(pickle.dumps(settings.copy_with(trips=7)))
    assert (copy.trips, settings.trips) == (7, 1000)
    assert copy.is_given("seed")
    assert not copy.is_given("seeds")


@pytest.mark.parametrize(
    ("settings_class", "values", "expected"),
    [
        (ReplaySettings, {"trip": 1}, "Did you mean 'trips'?"),
        (ReplaySettings, {"trips": True}, "`trips` (True) must not be true or false."),
        (ReplaySettings, {"trips": 1.5, "seeds": 0}, "`seeds` (0) must be greater than 0."),
        (ReplaySettings, {"pairs": 0}, "`pairs` (0) must be a file, or a number from 1 to 100,000."),
        (ReplaySettings, {"pairs": 1000, "seeds": 1000}, "must be at most 100,000"),
        (ReplaySettings, {"agents": []}, "must name at least one agent"),
        (ReplaySettings, {"world": "linear", "noise": "nan"}, "`noise` (nan) must be a finite number."),
        (ReplaySettings, {"works": "5:5"}, "`works` (5:5) must end after it begins."),
        (ReplaySettings, {"works": "5"}, "`works` (5) must be a range of trips"),
        (ReplaySettings, {"works": "9:", "trips": 9}, "`works` (9) must be less than `trips` (9)."),
        (
            ReplaySettings,
            {"switch_to": "a.csv", "switch_at": 400, "trips": 300},
            "`switch_at` (400) must be less than `trips` (300).",
        ),
        (ReplaySettings, {"noise": 2}, "`noise` has no effect"),
        (ReplaySettings, {"world": "linear", "bandwidth": "cv"}, "`bandwidth` has no effect"),
        (ReplaySettings, {"works_factor": 2}, "`works_factor` has no effect"),
        (ReplaySettings, {"origin": "a"}, "both `origin` and `destination`"),
        (ReplaySettings, {"origin": "a", "destination": "b", "pair_seed": 1}, "`pair_seed` has no effect"),
        (ReplaySettings, {"jobs": 2, "broker": BROKER_URL}, "`jobs` (2) must be 1 with `broker`"),
        (LiveSettings, {"jobs": 2, "broker": BROKER_URL}, "`jobs` (2) must be 1 with `broker`"),
        (LiveSettings, {"jobs": 2, "gui": True}, "`jobs` (2) must be 1 with `gui`"),
        (LiveSettings, {"jobs": 2, "connect": "127.0.0.1:1"}, "`jobs` (2) must be 1 with `connect`"),
        (LiveSettings, {"days": 2, "connect": "127.0.0.1:1"}, "Leave out `days`."),
        (LiveSettings, {"begin": "7h"}, "`begin` (7h) must be a time"),
        (LiveSettings, {"deadline": 5}, "`deadline` has no effect"),
        (LiveSettings, {"unrecorded": "estimate"}, "`unrecorded` has no effect"),
        (LiveSettings, {"seed": 2**63 - 1, "seeds": 2}, "last seed"),
        (RecordSettings, {}, "`out` is required."),
        (RecordSettings, {"out": "day.txt"}, "`out` (day.txt) must be a .parquet or .csv file."),
        (RecordSettings, {"out": "day.csv", "vehroutes": "v.xml", "begin": 0}, "`begin` has no effect"),
        (ExecutionSettings, {"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}, "`jobs` has no effect with `scheduler`"),
        (StudySettings, {"study": "thesis", "jobs": 0}, "`jobs` (0) must be greater than 0."),
        (ReplayEnvSettings, {"seed": 1}, "reset() takes the seed"),
    ],
)
def test_invalid_settings_are_rejected_by_keyword(settings_class, values, expected):
    with pytest.raises(UserError) as raised:
        settings_class.parse(**values)
    assert expected in str(raised.value)
    assert "--" not in str(raised.value)


def test_the_broker_url_is_not_stored_or_shown():
    settings = LiveSettings.parse(broker=BROKER_URL)
    assert "secret" not in f"{settings!r} {settings.to_stored()} {settings.get_result_settings()}"


def test_the_keys_of_stored_runs_are_still_written():
    classes = {"replay": ReplaySettings, "live": LiveSettings}
    manifests = [json.loads(path.read_text()) for path in (ROOT / "tests" / "fixtures").rglob("run.json")]
    runs = [manifest for manifest in manifests if manifest["kind"] in classes]
    assert runs
    for manifest in runs:
        assert manifest["settings"].keys() - classes[manifest["kind"]].parse().to_stored().keys() == {"agents"}


def test_result_settings_omit_defaults_job_selection_and_files():
    settings = ReplaySettings.parse(
        trips=1000, seeds=3, pairs=4, recording="day.csv", jobs=2, out="run", works="2:", works_factor=3, fleet=True
    )
    assert settings.get_result_settings() == {"works": [2, None], "works-factor": 3.0, "fleet": True}

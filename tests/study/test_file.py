"""Keys, grids, worlds and overrides of study files."""

from importlib import resources
from pathlib import Path

import pytest

import cosim
from cosim.io.progress import NULL_PROGRESS
from cosim.run.settings import ExecutionSettings
from cosim.study.file import ErrorCollector, StudyFile
from cosim.study.run import open_study
from support import run_cli


def list_tasks(path, **overrides):
    return open_study(path, overrides, ExecutionSettings()).tasks


def read_study_file(path, **overrides):
    errors = ErrorCollector()
    study_file = StudyFile.read(path, overrides, errors)
    assert errors == []
    return study_file


def test_grids_multiply_options_and_worlds(project):
    grid = '{ agent = ["ts", "bayes-ucb:noise=2"], informed = [true, false], nu = 0.5 }'
    text = f'agents = ["greedy", {grid}]\n[worlds.works]\nworks = "2:5"\nworks-factor = 9'
    path = project(text, agents=None, world=["linear", "kde"], seeds=3)
    study = open_study(path, {}, ExecutionSettings())
    assert [spec.label for spec in study.plan.shared_plan.agents] == [
        "greedy",
        "ts:informed=true,nu=0.5",
        "ts:informed=false,nu=0.5",
        "bayes-ucb:noise=2,informed=true,nu=0.5",
        "bayes-ucb:noise=2,informed=false,nu=0.5",
    ]
    specs = {name: world.prepare_run(NULL_PROGRESS).traffic for name, world in study.plan.worlds.items()}
    worlds = {name: (spec.kind, bool(spec.recording), spec.works) for name, spec in specs.items()}
    assert worlds == {"linear": ("linear", False, None), "kde": ("kde", True, None), "works": ("kde", True, (2, 5))}
    assert len({task.key for task in study.tasks}) == 5 * 3 * 2 * 3


def test_flag_spellings_are_keys_and_overrides_are_relative_to_the_working_directory(project, grid):
    path = project('works = "1:"\nworks-factor = 3\nfrom = "A0A1"\nto = "E3E4"\nagent = "ts"', agents=None)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_study_file(path).worlds["kde"].works_factor == 3
    [task] = list_tasks(path)
    assert [(pair.origin, pair.destination) for pair in task.job.pairs] == [(grid.index["A0A1"], grid.index["E3E4"])]
    Path("pairs.csv").write_text("origin,destination\nB0B1,D3D4\n")
    assert list_tasks(path, pairs="pairs.csv")[0].job.pairs[0].origin == grid.index["B0B1"]
    assert len(list_tasks(path, pairs="3")) == 3


def test_all_errors_are_reported_together_and_nothing_is_written(project):
    agents = ["tss", "ts:nuu=1", "gone.py:X", "greedy", "greedy"]
    path = project("[worlds.other]\nseeds = 2", agents=agents, recording="night.csv", trip=5, seeds=0, jobs=2)
    stderr = run_cli("study", path, "--out", "out", expected_exit_code=2).stderr
    for expected in (
        "mean 'ts'",
        "mean 'nu'",
        "gone.py",
        "2 times",
        "night.csv",
        "mean 'trips'",
        "`seeds` (0)",
        "--jobs",
        "share",
    ):
        assert expected in stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("trips = = 3", {}, "not valid TOML.*line 5"),
        ("", {"mode": "liv"}, "Did you mean 'live'"),
        ("", {"world": ["kde", "kde"]}, "each only once"),
        ("", {"world": ["kde", "linaer"]}, "linaer"),
        ("", {"world": "linear"}, "uses no recording"),
        ("", {"agents": []}, "empty"),
        ("", {"agents": ["sumo-router"]}, "needs a running SUMO"),
        ("", {"agents": [3]}, "not an agent"),
        ("agents = [{ nu = [1, 2] }]", {"agents": None}, "names no agent"),
        ('agents = [{ agent = "ts", nu = [] }]', {"agents": None}, "no value for 'nu'"),
        ("seeds = true", {}, "must not be true or false"),
        ("pair-seed = 1\npair_seed = 2", {}, "twice"),
        ('from = "A0A1"\nto = "nowhere"', {}, "no edge 'nowhere'"),
        ('[worlds."../up"]', {}, "a unique name"),
        ("", {"worlds": ["kde"]}, r"\[worlds.NAME\]"),
        ("", {"broker": "mqtt://127.0.0.1"}, "takes no 'broker'"),
        ("", {"scenario": "twon"}, "Did you mean 'town'"),
        ("", {"mode": "live", "recording": None}, "no traffic to simulate"),
    ],
)
def test_an_error_names_its_cause(project, text, keys, expected):
    with pytest.raises(cosim.UserError, match=expected):
        list_tasks(project(text, **keys))


def test_an_empty_file_is_rejected():
    Path("empty.toml").touch()
    with pytest.raises(cosim.UserError, match="no settings"):
        cosim.run_study("empty.toml")


def test_a_dry_run_lists_the_jobs_and_records_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "cache"))
    stdout = run_cli("study", "thesis", "--dry-run", "--seeds", 1, "--out", "out").stdout
    assert sum(line.rstrip().endswith("to do") for line in stdout.splitlines()) == 14 * 3 * 2
    Path("bad.toml").write_text('works = "1:"\nworks-edge = "nowhere"')
    with pytest.raises(cosim.UserError, match="nowhere"):
        cosim.run_study("bad.toml")
    assert not (tmp_path / "cache" / "recordings").exists()
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "path", sorted((resources.files("cosim_scenarios") / "studies").iterdir()), ids=lambda path: path.stem
)
def test_the_named_studies_are_valid(path):
    assert list_tasks(path.stem)


def test_an_unknown_study_name_gets_a_suggestion():
    with pytest.raises(cosim.UserError, match="Did you mean 'thesis'"):
        list_tasks("theses")

"""The fetch of `lust`, against a local repository of the same shape."""

import shutil
import subprocess

import pytest

import cosim
from cosim.scenario import resolve
from roads import PAIR, format_flow, write_fork_scenario


def run_git(directory, *arguments):
    identity = ["-c", "user.name=cosim", "-c", "user.email=cosim@example.org"]
    return subprocess.check_output(["git", "-C", directory, *identity, *arguments], text=True).strip()


@pytest.fixture
def repository(tmp_path, monkeypatch):
    directory = tmp_path / "upstream"
    description = resolve._read_description("lust")
    directory.mkdir()
    run_git(directory, "init")
    for number, name in enumerate(description["configs"]):
        config = write_fork_scenario(directory / "scenario", format_flow(), begin=number, summary_output="s.xml")
        config.rename(config.with_stem(name))
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-m", str(tmp_path))
    description |= {"repository": directory.as_uri(), "commit": run_git(directory, "rev-parse", "HEAD")}
    run_git(directory, "rm", "scenario/n.net.xml")
    run_git(directory, "commit", "-m", "Add a commit after the pinned one")
    monkeypatch.setattr(resolve, "_read_description", lambda name: description)
    return directory


def test_scenario_is_fetched_once_at_the_pinned_commit(repository):
    assert resolve.open_scenario("lust").config.name == "dua.actuated.sumocfg"
    shutil.rmtree(repository)
    assert resolve.open_scenario("lust:due.static").get_time("begin") == 3
    assert set(cosim.run_live("lust", agents="free-flow", trips=2, **PAIR).status) == {"arrived"}


def test_failed_fetch_leaves_no_cache_entry(repository):
    moved = repository.rename(repository.with_name("moved"))
    with pytest.raises(cosim.UserError, match="Cannot fetch"):
        resolve.open_scenario("lust")
    moved.rename(repository)
    assert resolve.open_scenario("lust").net.is_file()


def test_misspelled_config_gets_a_suggestion(repository):
    with pytest.raises(cosim.UserError, match=r"Did you mean 'due\.static'"):
        resolve.open_scenario("lust:due.statik")

import json
import os
import signal
from pathlib import Path

import pandas as pd
import pytest

import cosim
from processes import get_descendants, start_process, wait_until_exited
from support import COSIM_COMMAND, run_cli, wait_until


def assert_same_trips(trips, expected):
    columns = [name for name in expected if name not in ("compute_time", "world")]
    assert len(expected)
    pd.testing.assert_frame_equal(trips[columns].reset_index(drop=True), expected[columns].reset_index(drop=True))


def test_each_world_has_the_trips_of_a_replay(project):
    path = project(agents=["ts", "greedy"], world=["linear", "kde"], seeds=2)
    output = run_cli("study", path, "--jobs", 1).stdout
    trips = cosim.load("runs/study")
    for world, options in (("linear", {"world": "linear"}), ("kde", {"recording": path.with_name("day.csv")})):
        expected = cosim.run_replay(
            path.with_name("city.net.xml"), agents=["ts", "greedy"], seeds=2, trips=8, **options
        )
        assert_same_trips(trips[trips["world"] == world], expected)
        totals = expected.query("agent == 'ts' and pair == 1").groupby("seed")["regret"].sum()
        assert f"{totals.mean():,.1f} ± {totals.std():,.1f}" in output.split(f"World: {world}")[1].split("World")[0]
        means = cosim.load_world("runs/study", world=world).means(3000)
        assert (means == cosim.load_world(expected.attrs["out"]).means(3000)).all()
    with pytest.raises(cosim.UserError, match="several worlds"):
        cosim.load_world("runs/study")


def test_only_what_is_missing_is_run(project, starts):
    first = cosim.run_study(project(agents=["mine.py:Mine"]), out="out")
    assert cosim.run_study(project(agents=["mine.py:Mine"]), out="out").equals(first)
    assert len(starts()) == 2
    extended = cosim.run_study(project(seeds=2, pairs=3), out="out")
    assert len(starts()) == 6
    assert set(cosim.run_study(project(agents=["ts"]), out="out")["agent"]) == {"ts"}
    moved = project(seeds=2, pairs=3).parent.move("moved")
    assert cosim.run_study(moved / "study.toml", out="out").equals(extended)
    assert len(starts()) == 6
    assert_same_trips(extended, cosim.run_study(moved / "study.toml", out="fresh"))


def test_a_damaged_part_is_made_again(project):
    first = cosim.run_study(project(), out="out")
    next(Path("out/parts").iterdir()).write_bytes(b"")
    assert_same_trips(cosim.run_study(project(), out="out"), first)


@pytest.mark.parametrize(("file", "edit"), [("mine.py", "SPREAD = 2\n"), ("beside.py", "SPREAD = 2.0\n")])
def test_an_edit_to_an_agents_code_outdates_only_its_jobs(project, file, edit):
    path = project()
    first = cosim.run_study(path, out="out")
    path.with_name(file).write_text(path.with_name(file).read_text() + edit)
    output = run_cli("study", path, "--out", "out", "--jobs", 1).stderr
    assert "'mine.py:Mine' has changed" in output
    assert "2 done, 2 to do" in output
    second = cosim.load("out")
    mine = first["agent"] != "ts"
    assert second[~mine].equals(first[~mine])
    assert not second[mine]["route"].equals(first[mine]["route"])
    assert_same_trips(cosim.run_study(path, out="here"), second)  # as in a notebook, which has imported the old code


def test_a_changed_input_or_setting_is_named_and_nothing_is_touched(project):
    path = project()
    cosim.run_study(path, out="out")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*") if path.name != ".lock"}
    with path.with_name("day.csv").open("a") as file:
        file.write("A0A1,5,5\n")
    with pytest.raises(cosim.UserError) as caught:
        cosim.run_study(project("fleet = true", trips=9, pair_seed=1), out="out")
    for fragment in ("recording has changed", "trips was 8, and is now 9", "fleet was not set", "pair 0 led from"):
        assert fragment in str(caught.value)
    with pytest.raises(cosim.UserError, match="world was kde, and is now linear"):
        cosim.run_study(project(world="linear", recording=None), out="out")
    assert {path: path.read_bytes() for path in before} == before


def test_the_pairs_that_place_the_road_works_may_not_change(project):
    cosim.run_study(project(works="2:"), out="out")
    with pytest.raises(cosim.UserError, match="place the road works"):
        cosim.run_study(project(works="2:", pairs=3), out="out")


def test_road_works_on_the_testbed_do_not_depend_on_the_first_seed(project):
    keys = {"scenario": "testbed", "recording": None, "works": "2:"}
    both = cosim.run_study(project(seeds=2, **keys), out="both")
    assert_same_trips(both[both["seed"] == 1], cosim.run_study(project(seed=1, **keys), out="second"))


def test_jobs_of_another_release_are_not_mixed_in(project):
    cosim.run_study(project(), out="out")
    manifest = json.loads(Path("out/run.json").read_text())
    manifest["versions"]["numpy"] = "1.0"
    Path("out/run.json").write_text(json.dumps(manifest))
    cosim.run_study(project(), out="out")
    assert "earlier 1.0" in Path("out/report.html").read_text()
    manifest["versions"]["bandit-cosim"] = "0.0.1"
    Path("out/run.json").write_text(json.dumps(manifest))
    with pytest.raises(cosim.UserError, match=r"bandit-cosim was 0\.0\.1"):
        cosim.run_study(project(), out="out")


def test_studies_and_runs_refuse_each_others_directories(project):
    cosim.run_replay("testbed", agents="ts", trips=2, out="run")
    cosim.run_study(project(), out="study")
    with pytest.raises(cosim.UserError, match="already holds another run"):
        cosim.run_study(project(), out="run")
    with pytest.raises(cosim.UserError, match="already holds another run"):
        cosim.run_replay("testbed", agents="ts", out="study")


def test_a_failing_job_stops_no_other_and_is_retried(project, starts):
    path = project(agents=["mine.py:Mine:fail_on=0", "ts"])
    process = run_cli("study", path, "--out", "out", "--jobs", 1, expected_exit_code=1)
    assert "1 of 4 jobs failed" in process.stderr
    assert "(kde, pair 0, seed 0)" in process.stderr and "no idea" in process.stderr
    assert "Not ranked, for lack of trips: mine.py:Mine:fail_on=0" in process.stdout
    assert len(cosim.load("out")) == 3 * 8 + 2
    Path("fixed").touch()
    assert len(cosim.run_study(path, out="out")) == 4 * 8
    assert len(starts()) == 3


def test_a_study_in_which_no_job_finished_may_be_corrected(project):
    with pytest.raises(cosim.RunError, match="1 of 1 jobs failed"):
        cosim.run_study(project(agents=["mine.py:Mine:fail_on=0"], pairs=1), out="out")
    assert len(cosim.run_study(project(agents=["mine.py:Mine:fail_on=0"], pairs=1, trips=2), out="out")) == 2


def test_saved_learners_can_be_loaded_by_another_study(project):
    path = project("save = true", agents=["ts"])
    first = cosim.run_study(path, out=path.with_name("trained"))
    second = cosim.run_study(project(agents=["ts:load=trained/saved/kde"]), out="out")
    assert second["regret"].sum() < first["regret"].sum()


def test_a_class_from_python_is_an_agent(project):
    class Plain(cosim.Agent):
        def costs(self, trip):
            return self.network.free_flow

    first = cosim.run_study(project(), agents=[Plain], out="out")
    assert cosim.run_study(project(), agents=[Plain], out="out").equals(first)
    Plain.costs = lambda self, trip: self.rng.random(len(self.network))
    assert not cosim.run_study(project(), agents=[Plain], out="out")["route"].equals(first["route"])


@pytest.mark.parametrize(("signal_number", "jobs"), [(signal.SIGKILL, 2), (signal.SIGTERM, 1)])
def test_a_killed_study_ends_with_the_trips_of_an_uninterrupted_one(project, starts, signal_number, jobs):
    path = project(seeds=4)
    Path("block").touch()
    with start_process(*COSIM_COMMAND, "study", path, "--out", "out", "--jobs", jobs) as study:
        wait_until(lambda: len(starts()) > 3 and len(list(Path("out/parts").glob("*.parquet"))) > 3)
        with pytest.raises(cosim.UserError, match="Another run or study is using"):
            cosim.run_study(path, out="out")
        processes = [*get_descendants(study)]
        study.send_signal(signal_number)
        assert "Traceback" not in study.communicate()[1]
        if jobs > 1:
            wait_until_exited(processes)
    assert 0 < len(cosim.load("out")) < 16 * 8
    assert cosim.load_world("out").means(0).min() > 0
    Path("block").unlink()
    assert_same_trips(cosim.run_study(path, out="out"), cosim.run_study(path, out="alone"))


def test_a_study_that_loses_a_worker_ends_with_the_same_trips(project, starts):
    path = project(seeds=4)
    Path("block").touch()
    with start_process(*COSIM_COMMAND, "study", path, "--out", "out", "--jobs", 2) as study:
        wait_until(lambda: len(starts()) > 3)
        os.kill(starts()[3], signal.SIGKILL)
        Path("block").unlink()
        output = study.communicate(timeout=300)[1]
        assert study.returncode == 0, output
    assert len(starts()) > 8
    assert "Traceback" not in output
    assert_same_trips(cosim.load("out"), cosim.run_study(path, out="alone"))

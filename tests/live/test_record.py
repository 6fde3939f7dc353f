"""`cosim record`, from a simulation and from a vehroute file."""

import gzip
import re
from contextlib import contextmanager

import pandas as pd
import pytest

import cosim
from cosim.sumo import binaries, launch, outputs
from faults import send_sigterm_at
from roads import PAIR, format_flow, format_parked_vehicle, read_edge_times, write_fork_scenario
from support import run_cli

STOPPING_VEHICLE = (
    '<vehicle id="bus" depart="0"><route edges="in a b c out"/><stop busStop="s" duration="400"/></vehicle>'
)
BUS_STOP = '<busStop id="s" lane="a_0" startPos="50" endPos="70"/>'


def read_rows(recorded):
    return pd.read_parquet(recorded).sort_values(["entered", "edge"], ignore_index=True)


def run_sumo(config, *options):
    binaries.run_program("sumo", ["-c", config, "--vehroute-output", "v.xml", "--vehroute-output.exit-times", *options])
    return config.with_name("v.xml")


def test_records_are_sumos_edge_times_without_first_and_last(tmp_path):
    recorded = cosim.record(
        write_fork_scenario(tmp_path, format_flow(200)), out="day.parquet", sumo_options=["--vehroute-output", "v.xml"]
    )
    expected = [
        (edges[i], depart + sum(times[:i]), times[i], edges[i + 1], False)
        for depart, edges, times in read_edge_times(tmp_path / "v.xml").values()
        for i in range(1, len(edges) - 1)
    ]
    assert sorted(read_rows(recorded).itertuples(index=False)) == sorted(expected)
    assert (recorded.counts["records"], recorded.counts["first and last edges"]) == (60, 40)


def test_planned_stops_are_omitted(tmp_path):
    config = write_fork_scenario(tmp_path, STOPPING_VEHICLE, BUS_STOP)
    for recorded in cosim.record(config, out="1.parquet"), cosim.record(vehroutes=run_sumo(config), out="2.parquet"):
        assert set(read_rows(recorded).edge) == {"b", "c"}
        assert recorded.counts["planned stops"] == 1


def test_the_wait_before_a_teleport_is_a_lower_bound_however_teleports_are_known(tmp_path):
    config = write_fork_scenario(tmp_path, format_parked_vehicle("b", 100, 500) + format_flow(1), time_to_teleport=20)
    vehroutes = run_sumo(config, "--log", "log.txt")
    for recorded, reason in (
        (cosim.record(config, out="1.parquet"), "teleports"),
        (cosim.record(vehroutes=vehroutes, log="log.txt", out="2.parquet"), "teleports"),
        (cosim.record(vehroutes=vehroutes, out="3.parquet"), "possible teleports"),
    ):
        rows = read_rows(recorded)
        assert list(zip(rows.edge, rows.censored, strict=True)) == [("a", False), ("b", True)]
        assert 20 < rows.travel_time[1] < 40  # 100 m of driving, then 20 s of standing
        assert recorded.counts[reason] == 1


@pytest.mark.parametrize(
    "options", [["--human-readable-time"], ["--vehroute-output.internal"], ["--device.rerouting.probability", "1"]]
)
def test_output_options_do_not_change_the_records(tmp_path, options):
    config = write_fork_scenario(tmp_path, format_flow(100))
    plain = cosim.record(vehroutes=run_sumo(config), out="plain.parquet")
    other = cosim.record(vehroutes=run_sumo(config, *options), out="other.parquet")
    pd.testing.assert_frame_equal(read_rows(plain), read_rows(other))


@pytest.mark.parametrize("compressed", [False, True])
def test_truncated_file_yields_the_complete_vehicles(tmp_path, compressed):
    text = run_sumo(write_fork_scenario(tmp_path, format_flow(3000))).read_bytes()
    complete = cosim.record(vehroutes="v.xml", out="complete.parquet")
    truncated_path = tmp_path / ("cut.xml.gz" if compressed else "cut.xml")
    content = gzip.compress(text) if compressed else text
    truncated_path.write_bytes(content[: len(content) * 2 // 3])
    partial = cosim.record(vehroutes=truncated_path, out="partial.parquet")
    assert partial.cut_off and not complete.cut_off
    assert 100 < partial.counts["vehicles"] < 300
    pd.testing.assert_frame_equal(
        pd.read_parquet(partial), pd.read_parquet(complete).head(3 * partial.counts["vehicles"])
    )


def test_corrupt_file_is_not_treated_as_truncated(tmp_path):
    path = run_sumo(write_fork_scenario(tmp_path, format_flow(100)))
    path.write_text(path.read_text().replace('id="f.5"', "id=<<"))
    with pytest.raises(cosim.UserError, match="not valid XML"):
        cosim.record(vehroutes=path, out="day.parquet")
    assert not (tmp_path / "day.parquet").exists()


def test_a_file_without_exit_times_names_the_missing_option(tmp_path):
    path = run_sumo(write_fork_scenario(tmp_path, format_flow(100)))
    path.write_text(re.sub(r'exitTimes=".*?"', "", path.read_text()))
    assert (
        "--vehroute-output.exit-times"
        in run_cli("record", "--vehroutes", path, "--out", "d.parquet", expected_exit_code=2).stderr
    )


def test_interval_is_recorded_as_csv(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(9000))
    assert "left out" in run_cli("record", config, *"--begin 01:00 --end 01:10 --out day.csv".split()).stdout
    entered = pd.read_csv("day.csv").entered
    assert 3600 <= entered.min() < 3610 and 4180 < entered.max() <= 4200
    assert (
        cosim.run_replay(config, recording="day.csv", origin="in", destination="out", trips=50)
        .depart.between(3600, 4201)
        .all()
    )
    assert "never overwritten" in run_cli("record", config, "--out", "day.csv", expected_exit_code=2).stderr


def test_replay_records_on_first_use_and_again_after_a_change(tmp_path, cache):
    def get_last_departure(routes):
        trips = cosim.run_replay(
            write_fork_scenario(tmp_path, routes), agents="free-flow", origin="in", destination="out", trips=20
        )
        return trips.depart.max()

    assert get_last_departure(format_flow(100)) < 200 < get_last_departure(format_flow(2000))


@pytest.mark.parametrize("option", [["--no-warnings"], ["--aggregate-warnings", "2"], ["--language", "de"]])
def test_log_with_incomplete_teleports_is_rejected(tmp_path, option):
    config = write_fork_scenario(
        tmp_path, format_parked_vehicle("b", 100, 500) + format_flow(200, 40), time_to_teleport=20
    )
    with pytest.raises(cosim.UserError, match="cannot tell which vehicles teleported"):
        cosim.record(vehroutes=run_sumo(config, "--log", "log.txt", *option), log="log.txt", out="day.parquet")


@pytest.mark.parametrize("begin", [0, 500])
def test_a_standing_queue_is_recorded_and_every_vehicle_is_counted(tmp_path, begin):
    config = write_fork_scenario(
        tmp_path, format_parked_vehicle("b", 100, 5000) + format_flow(600, 5), time_to_teleport=-1, end=600
    )
    recorded = cosim.record(config, begin=begin, out="day.parquet")
    blocked = read_rows(recorded).query("edge == 'b'")
    assert len(blocked) >= 12  # 100 m of cars, 7.5 m apart
    assert blocked.censored.all()
    assert (blocked.entered + blocked.travel_time == 600).all()
    assert blocked.entered.min() >= begin
    assert recorded.counts["vehicles"] == 121
    assert recorded.counts["never inserted"] > 60  # the 400 m before the blockage hold 54


def test_only_vehicles_of_the_probes_class_count(tmp_path):
    bicycle = '<vType id="bike" vClass="bicycle"/><trip id="k" type="bike" depart="300" from="in" to="out"/>'
    config = write_fork_scenario(tmp_path, format_flow(100) + bicycle)
    vehroutes = run_sumo(config)
    for number, source in enumerate([{"scenario": config}, {"vehroutes": vehroutes}]):
        cars = cosim.record(**source, out=f"cars{number}.parquet")
        assert (cars.counts["records"], cars.counts["other vehicle classes"]) == (30, 1)
        bicycles = cosim.record(**source, vtype="bike", out=f"bicycles{number}.parquet")
        assert len(read_rows(bicycles)) == 3
        assert read_rows(bicycles).entered.min() > 300
    (tmp_path / "r.rou.xml").unlink()
    with pytest.raises(cosim.UserError, match="class of 'bike' is unknown"):
        cosim.record(vehroutes=vehroutes, out="unknown.parquet")


def test_a_taxi_counts_except_where_its_lanes_differ(tmp_path):
    config = write_fork_scenario(
        tmp_path, '<vType id="t" vClass="taxi"/><trip id="t" type="t" depart="0" from="in" to="out"/>'
    )
    net = tmp_path / "n.net.xml"
    net.write_text(net.read_text().replace('<lane id="b_0"', '<lane id="b_0" allow="taxi bus"'))
    recorded = cosim.record(config, out="day.parquet")
    assert list(read_rows(recorded).edge) == ["a", "c"]
    assert recorded.counts["other lane permissions"] == 1


def test_recording_continues_on_an_empty_road_until_a_calibrator_has_finished(tmp_path):
    calibrator = (
        '<route id="r" edges="in a b c out"/><calibrator id="k" edge="a" pos="10">'
        '<flow begin="600" end="900" vehsPerHour="120" speed="10" route="r"/></calibrator>'
    )
    recorded = cosim.record(write_fork_scenario(tmp_path, format_flow(1), calibrator), out="day.parquet")
    assert recorded.counts["vehicles used"] == 11
    assert set(read_rows(recorded).query("entered > 600").edge) == {"b", "c"}


def test_mesoscopic_teleports_are_censored(tmp_path):
    speed_sign = '<variableSpeedSign id="s" lanes="c_0"><step time="0" speed="0.01"/></variableSpeedSign>'
    cars = '<flow id="f" end="100" period="10"><route edges="in a b c out"/></flow>'
    config = write_fork_scenario(tmp_path, cars, speed_sign, mesosim="true", time_to_teleport=50, end=1000)
    rows = read_rows(cosim.record(config, out="day.parquet"))
    assert rows.query("edge == 'b' and travel_time > 50").censored.tolist().count(True) >= 3
    assert rows.query("edge == 'c' and not censored").empty  # 18 m at 0.01 m/s outlast the simulation


def truncate_file(text):
    return text[:-500]


def remove_vehicle(text):
    return re.sub(r'<vehicle id="f.7".*?</vehicle>', "", text, flags=re.DOTALL)


def corrupt_vehicle(text):
    return text.replace('id="f.7"', "id=<<")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate_file, "of the vehicles that departed"),
        (remove_vehicle, "lacks 1 of"),
        (corrupt_vehicle, "not valid XML"),
    ],
)
def test_incomplete_sumo_output_is_neither_recorded_nor_scored(tmp_path, monkeypatch, damage, message):
    launch_sumo = launch.launch_sumo

    @contextmanager
    def launch_and_damage(options, directory, *arguments):
        with launch_sumo(options, directory, *arguments) as sumo:
            yield sumo
        path = directory / outputs.VEHROUTES_FILE
        path.write_text(damage(path.read_text()))

    monkeypatch.setattr(launch, "launch_sumo", launch_and_damage)
    config = write_fork_scenario(tmp_path, format_flow(200))
    with pytest.raises(cosim.RunError, match=f"{message}.*disk full"):
        cosim.record(config, out="day.parquet")
    assert not (tmp_path / "day.parquet").exists()
    with pytest.raises(cosim.RunError, match=f"{message}.*disk full"):
        cosim.run_live(config, agents="free-flow", begin=0, every=100, trips=2, out="run", **PAIR)
    trips = cosim.load("run")
    assert list(trips.status) == ["arrived"] * 2
    assert trips.regret.isna().all()


def test_vehicles_without_a_vehroute_device_are_counted_and_are_no_error(tmp_path):
    untracked = (
        '<vType id="t"><param key="has.vehroute.device" value="false"/></vType>'
        '<trip id="t" type="t" depart="200" from="in" to="out"/>'
    )
    recorded = cosim.record(write_fork_scenario(tmp_path, format_flow(100) + untracked), out="day.parquet")
    assert (recorded.counts["vehicles used"], recorded.counts["missing from the output"]) == (10, 1)


@pytest.mark.parametrize(
    "target",
    [
        "cosim.sumo.simulation.Simulation.step",
        "cosim.sumo.trajectory.Trajectory.align",
    ],
)
def test_sigterm_leaves_no_recording_and_allows_a_retry(tmp_path, target):
    config = write_fork_scenario(tmp_path, format_flow(200))
    with send_sigterm_at(target), pytest.raises(KeyboardInterrupt):
        cosim.record(config, out="day.parquet")
    assert not [*tmp_path.glob("day*"), *tmp_path.rglob(".*")]
    assert cosim.record(config, out="day.parquet").counts["records"] == 60


def test_sigterm_after_the_last_write_keeps_the_recording(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(200))
    with send_sigterm_at("cosim.sumo.outputs.report_outputs"), pytest.raises(KeyboardInterrupt):
        cosim.record(config, out="day.parquet")
    assert len(pd.read_parquet("day.parquet")) == 60

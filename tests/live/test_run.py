"""Live runs in which cosim starts SUMO."""

import json
import os
import shutil
import signal
import subprocess

import libsumo
import numpy as np
import pandas as pd
import psutil
import pytest

import cosim
from cosim.sumo import binaries
from roads import LONG_ROUTE, PAIR, FeedbackCollector, create_feedback_collector, format_flow, write_fork_scenario
from support import COSIM_COMMAND, run_cli, wait_until

FREE_FLOW = "--from in --to out --agent free-flow".split()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_nothing_is_written_beside_the_config(tmp_path):
    directory = tmp_path / "scenario"
    (directory / "out").mkdir(parents=True)
    (directory / "trips.xml").write_text("existing content")
    detector = '<inductionLoop id="d" lane="a_0" pos="5" period="60" file="out/loop.xml"/>'
    config = write_fork_scenario(
        directory, format_flow(), detector, tripinfo_output="trips.xml", log="sumo.log", summary_output="out/s.xml"
    )
    original_files = read_files(directory)
    cosim.run_live(config, agents="free-flow", out="run", **PAIR)
    cosim.record(config, out="day.parquet")
    assert read_files(directory) == original_files
    assert {"trips.xml", "loop.xml", "s.xml", "sumo.log"} <= {p.name for p in (tmp_path / "run/sumo").rglob("*")}


def test_wildau_with_default_settings(data, tmp_path):
    directory = shutil.copytree(data / "wildau", tmp_path / "wildau")
    original_files = read_files(directory)
    trips = cosim.run_live(directory / "flow1_Spaet.sumocfg", out="run")
    assert read_files(directory) == original_files
    assert (trips.status == "arrived").mean() > 0.9
    assert json.loads((tmp_path / "run/run.json").read_text())["measured"]["probe_share"] < 0.06


def test_bologna_with_an_early_end(data, tmp_path):
    directory = shutil.copytree(data / "bologna", tmp_path / "bologna")
    original_files = read_files(directory)
    trips = cosim.run_live(directory / "run.sumocfg", end=600)
    assert read_files(directory) == original_files
    assert "arrived" in set(trips.status)


def test_command_line_additional_files_extend_the_config(tmp_path):
    config = write_fork_scenario(
        tmp_path, '<flow id="f" type="van" from="in" to="out" end="99" period="9"/>', '<vType id="van"/>'
    )
    (tmp_path / "more.xml").write_text('<additional><vType id="slow" maxSpeed="5" speedDev="0"/></additional>')
    run_cli("live", config, *FREE_FLOW, *"--trips 1 --vtype slow --out run -- -a more.xml".split())
    assert cosim.load("run").travel_time[0] > 130


def test_probes_obey_vehicle_class_permissions(tmp_path):
    config = write_fork_scenario(tmp_path, additional='<vType id="lorry" vClass="truck"/>')
    net = tmp_path / "n.net.xml"
    net.write_text(net.read_text().replace('<lane id="b_0"', '<lane id="b_0" disallow="truck"'))
    assert cosim.run_live(config, agents="free-flow", vtype="lorry", trips=1, **PAIR).route[0] == LONG_ROUTE


def test_warmup_inserts_traffic_before_the_first_departure(tmp_path):
    class VehicleCounter(FeedbackCollector):
        feedback_log = []  # noqa: RUF012
        samples = []  # noqa: RUF012

        def costs(self, trip):
            self.samples.append((libsumo.simulation.getTime(), libsumo.vehicle.getIDCount()))
            return super().costs(trip)

    config = write_fork_scenario(tmp_path, format_flow(9000))
    for warmup in (None, 0):
        cosim.run_live(config, agents=[VehicleCounter], begin="01:00", trips=1, warmup=warmup, **PAIR)
    assert VehicleCounter.samples[0][0] == VehicleCounter.samples[1][0] == 3600
    assert VehicleCounter.samples[0][1] > 3 > VehicleCounter.samples[1][1]


def test_learners_persist_across_days_with_different_traffic(tmp_path):
    instances = []

    class InstanceCounter(create_feedback_collector()):
        def setup(self):
            instances.append(self)

    config = write_fork_scenario(tmp_path, '<flow id="f" from="in" to="out" end="600" probability="0.3"/>')
    trips = cosim.run_live(config, agents=[InstanceCounter], trips=5, days=2, every=60, seeds=2, out="run", **PAIR)
    assert len(instances) == 2
    first = trips[trips.seed == 0]
    assert (list(first.trip), list(first.day)) == ([0, 1, 2, 3, 4], [0, 0, 0, 1, 1])
    assert first.scheduled.iloc[0] == first.scheduled.iloc[3]
    assert not np.array_equal(*(cosim.load_world("run", day=day).means(300) for day in (0, 1)))


def test_runs_are_deterministic_and_the_departure_order_rotates(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow())
    runs = [cosim.run_live(config, agents=["free-flow", "ts"], trips=4, **PAIR) for _ in range(2)]
    pd.testing.assert_frame_equal(*(run.drop(columns="compute_time") for run in runs))
    departs = runs[0].pivot(index="trip", columns="agent", values="depart")
    assert list(departs["free-flow"] < departs["ts"]) == [True, False, True, False]


def test_isolated_agents_do_not_interact(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow())
    trips = cosim.run_live(config, agents=["free-flow", create_feedback_collector()], trips=3, isolate=True, **PAIR)
    assert trips.groupby("trip").travel_time.nunique().eq(1).all()


def test_regret_is_scored_against_the_other_vehicles(tmp_path):
    class Detour(FeedbackCollector):
        feedback_log = []  # noqa: RUF012

        def choose(self, trip):
            return [self.network.index[edge] for edge in LONG_ROUTE]

    trips = cosim.run_live(
        write_fork_scenario(tmp_path, format_flow()), agents=[Detour, "free-flow"], trips=4, out="run", **PAIR
    )
    recorded = pd.read_parquet(tmp_path / "run/sumo/seed0-day0/traffic.parquet").edge.value_counts()
    assert recorded["up"] == 4  # only probes drove it
    assert recorded["a"] - recorded["b"] < 4  # so the four more probes on `a` are not among these
    index = cosim.Network.load(tmp_path / "run/network.npz").index
    world = cosim.load_world("run")
    for trip in trips.itertuples():
        means = world.means(trip.depart)
        chosen_time = means[[index[edge] for edge in trip.chosen_route]].sum()
        best_time = means[[index[edge] for edge in trip.best_route]].sum()
        assert trip.regret == pytest.approx(chosen_time - best_time)
    assert (trips[trips.agent == "Detour"].regret > 5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trips": 100, "every": 60}, "do not fit"),
        ({"trips": 1, "end": 20}, "do not fit"),
        ({"begin": "05:00"}, "no departure after"),
        ({"begin": "5 o'clock"}, "must be a time"),
        ({"begin": 100, "end": 50}, "would end at"),
        ({"vtype": "lorry"}, "no vehicle type"),
        ({"trips": 2, "days": 3}, "cannot fill"),
        ({"sumo_options": ["--no-such-option"]}, "no-such-option"),
        ({"connect": "127.0.0.1:1"}, "Leave out `scenario`"),
    ],
)
def test_invalid_options_are_rejected_before_any_output(tmp_path, options, message):
    with pytest.raises(cosim.UserError, match=message):
        cosim.run_live(write_fork_scenario(tmp_path, format_flow()), agents="free-flow", out="run", **PAIR, **options)
    assert not (tmp_path / "run").exists()


def test_sumo_startup_error_is_reported_once(tmp_path):
    config = write_fork_scenario(tmp_path, additional='<busStop id="s" lane="nowhere_0"/>')
    result = run_cli("live", config, *FREE_FLOW, *"--out run".split(), expected_exit_code=2)
    assert result.stderr.count("nowhere_0") == 1
    assert not result.stdout
    run_cli("live", write_fork_scenario(tmp_path), *FREE_FLOW, *"--trips 1 --out run".split())  # `out` is still unused


def test_sumo_error_during_the_run_preserves_the_trips(tmp_path):
    routes = format_flow(300) + '<vehicle id="bad" depart="400"><route edges="in b out"/></vehicle>'
    with pytest.raises(cosim.RunError, match=r"SUMO stopped.*'bad'"):
        cosim.run_live(
            write_fork_scenario(tmp_path, routes),
            agents="free-flow",
            begin=0,
            end=900,
            every=100,
            trips=6,
            out="run",
            **PAIR,
        )
    trips = cosim.load("run")
    assert list(trips.status[:4]) == ["arrived"] * 4
    assert trips.regret[:4].notna().all()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_loses_no_finished_trip(tmp_path, signal_number):
    journal = tmp_path / "run/events.jsonl"
    config = write_fork_scenario(tmp_path, format_flow(10**7))
    options = ["--from", "in", "--to", "out", "--agent", "free-flow", "--begin", "0", "--every", "60", "--out", "run"]
    with subprocess.Popen([*COSIM_COMMAND, "live", config, *options], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: journal.exists() and journal.read_text().count("trip_ended") > 5)
        process.send_signal(signal_number)
        stderr = process.communicate()[1]
    ended_count = sum("trip_ended" in line for line in journal.read_text().split("\n")[:-1])
    assert (cosim.load("run").status == "arrived").sum() == ended_count
    assert "Traceback" not in stderr
    if signal_number != signal.SIGKILL:
        assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "interrupted"
        assert "finished trips are in" in stderr


def test_a_missing_system_library_is_named_with_its_package():
    with pytest.raises(cosim.UserError, match=r"libXrender\.so\.1, from the package libxrender1"):
        binaries.check_libraries(
            "sumo: error while loading shared libraries: libXrender.so.1: cannot open shared object"
        )


@pytest.fixture
def display():
    read_descriptor, write_descriptor = os.pipe()
    with subprocess.Popen(
        ["Xvfb", "-displayfd", str(write_descriptor), "-nolisten", "tcp"], pass_fds=[write_descriptor]
    ) as server:
        os.close(write_descriptor)
        with os.fdopen(read_descriptor) as pipe:
            yield {**os.environ, "DISPLAY": f":{pipe.readline().strip()}"}
        server.terminate()


def test_gui_runs_and_exits_with_cosim(tmp_path, display):
    options = [
        write_fork_scenario(tmp_path, format_flow(10**7)),
        *FREE_FLOW,
        *"--gui --begin 0 --every 60".split(),
    ]
    run_cli("live", *options, "--trips", 2, "--out", "run", env=display)
    assert list(cosim.load("run").status) == ["arrived"] * 2
    with subprocess.Popen([*COSIM_COMMAND, "live", *options], env=display) as process:
        children = psutil.Process(process.pid).children
        gui = wait_until(lambda: next((c for c in children() if c.is_running() and c.name() == "sumo-gui"), None))
        process.kill()
    wait_until(lambda: not gui.is_running() or gui.status() == "zombie")


def test_each_agent_has_a_distinct_color(tmp_path):
    colors = {}

    class ColorReader(FeedbackCollector):
        def observe(self, feedback):
            colors.update({name.split("-")[0]: libsumo.vehicle.getColor(name) for name in libsumo.vehicle.getIDList()})

    cosim.run_live(write_fork_scenario(tmp_path), agents=[ColorReader, "free-flow", "ts"], trips=1, **PAIR)
    assert len(set(colors.values())) == 3

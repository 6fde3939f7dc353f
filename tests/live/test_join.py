"""Joining a SUMO that has other clients."""

import signal
import subprocess
import threading
from contextlib import contextmanager

import psutil
import pytest
import traci

import cosim
from cosim.sumo import join
from roads import PAIR, format_flow, start_sumo_server, write_config, write_fork_scenario
from support import COSIM_COMMAND, wait_until

JOIN_OPTIONS = {"agents": ["free-flow"], "trips": 3, "every": 20, **PAIR}


class SignalController(threading.Thread):
    """A second client with its own subscription. It switches a signal until 100 steps after `stop_requested`."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.port = port
        self.stop_requested = threading.Event()
        self.finished = False
        self.departed_ids = set()

    def run(self):
        sumo = wait_until(lambda: join.try_connect("127.0.0.1", self.port))
        sumo.setOrder(1)
        sumo.simulation.subscribe([traci.constants.VAR_DEPARTED_VEHICLES_IDS])
        remaining_steps = 100
        while remaining_steps:
            if self.stop_requested.is_set():
                remaining_steps -= 1
            sumo.simulationStep()
            sumo.trafficlight.setRedYellowGreenState(
                "C2", "G" * 20 if sumo.simulation.getTime() % 20 < 10 else "r" * 20
            )
            results = sumo.simulation.getSubscriptionResults()
            self.departed_ids.update(results[traci.constants.VAR_DEPARTED_VEHICLES_IDS])
        self.types = {sumo.vehicle.getTypeID(name) for name in sumo.vehicle.getIDList() if name.startswith("f.")}
        self.default_speed_deviation = sumo.vehicletype.getSpeedDeviation("DEFAULT_VEHTYPE")
        sumo.close()
        self.finished = True


@pytest.fixture
def start_shared_simulation(tmp_path, grid_file):
    @contextmanager
    def start_simulation():
        config = write_config(tmp_path, grid_file, '<flow id="f" from="A2B2" to="D2E2" end="9999999" period="15"/>')
        with start_sumo_server(config, "--num-clients", 2) as (port, sumo):
            client = SignalController(port)
            client.start()
            yield f"127.0.0.1:{port}", client
            client.stop_requested.set()
            client.join(60)
            assert client.finished
            assert (client.types, client.default_speed_deviation) == ({"DEFAULT_VEHTYPE"}, 0.1)
            assert sumo.wait(60) == 0

    return start_simulation


def test_second_client_continues_after_a_run(start_shared_simulation):
    with start_shared_simulation() as (address, client):
        trips = cosim.run_live(connect=address, order=2, agents="ts", trips=3, origin="A2B2", destination="D2E2")
    assert list(trips.status) == ["arrived"] * 3
    assert set(trips.vehicle) <= client.departed_ids


class FailingAgent(cosim.Agent):
    def costs(self, trip):
        return self.network.free_flow / (2 - trip.number) if trip.number < 2 else 1 / 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": [FailingAgent]}, "ZeroDivisionError"),
        ({"origin": "nowhere", "destination": "A2B2"}, "no edge 'nowhere'"),
        ({"vtype": "lorry"}, "no vehicle type"),
    ],
)
def test_second_client_continues_after_an_error(start_shared_simulation, options, message):
    with start_shared_simulation() as (address, _), pytest.raises(cosim.CosimError, match=message):
        cosim.run_live(connect=address, **{"agents": "free-flow"} | options)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_second_client_continues_after_a_kill(start_shared_simulation, tmp_path, signal_number):
    journal = tmp_path / "run" / "events.jsonl"
    with start_shared_simulation() as (address, _):
        options = f"live --connect {address} --agent free-flow --trips 100000 --every 10 --out run"
        with subprocess.Popen([*COSIM_COMMAND, *options.split()]) as process:
            wait_until(lambda: journal.exists() and journal.read_text().count("trip_ended") > 3)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal_number)
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    assert (cosim.load("run").status == "arrived").sum() > 3


def test_killed_sumo_loses_no_finished_trip(tmp_path):
    with start_sumo_server(write_fork_scenario(tmp_path, format_flow())) as (port, sumo):

        class SumoKiller(cosim.Agent):
            def costs(self, trip):
                if trip.number == 2:
                    sumo.kill()
                return self.network.free_flow

        with pytest.raises(cosim.RunError, match="SUMO stopped"):
            cosim.run_live(
                connect=f"127.0.0.1:{port}", out="run", **JOIN_OPTIONS | {"agents": [SumoKiller], "every": 100}
            )
    assert list(cosim.load("run").status) == ["arrived", "arrived", "unfinished"]


def test_another_network_is_rejected(tmp_path, grid_file):
    with (
        start_sumo_server(write_fork_scenario(tmp_path)) as (port, _),
        pytest.raises(cosim.UserError, match="not the network that SUMO runs"),
    ):
        cosim.run_live(connect=f"127.0.0.1:{port}", net=grid_file, agents="free-flow")


def test_another_version_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(traci.connection.Connection, "getVersion", lambda self: (20, "SUMO 1.15.0"))
    with start_sumo_server(write_fork_scenario(tmp_path)) as (port, sumo):
        with pytest.raises(cosim.UserError, match=r"SUMO 1\.15\.0"):
            cosim.run_live(connect=f"127.0.0.1:{port}", **JOIN_OPTIONS)
        assert sumo.wait(60) == 0


def test_regret_is_scored_against_a_recording(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow())
    recording = cosim.record(config, out="day.parquet")
    with start_sumo_server(config) as (port, _):
        trips = cosim.run_live(connect=f"127.0.0.1:{port}", recording=recording.path, **JOIN_OPTIONS)
    assert (trips.regret == 0).all()

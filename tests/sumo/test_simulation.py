"""Stepping a simulation."""

import signal

import pytest

from cosim.io.interrupts import handle_interrupts
from cosim.io.progress import Progress
from cosim.scenario.resolve import open_scenario
from cosim.sumo import launch
from cosim.sumo.simulation import Simulation
from roads import format_flow, write_fork_scenario


def test_deferred_signal_stops_the_simulation_before_the_next_step(tmp_path):
    options = launch.build_sumo_options(
        open_scenario(str(write_fork_scenario(tmp_path, format_flow()))), tmp_path / "out", 0, 1, False
    )
    with launch.launch_sumo(options, tmp_path / "out") as sumo:
        simulation = Simulation(sumo, Progress(), track_vehicles=True)
        with pytest.raises(KeyboardInterrupt), handle_interrupts():
            simulation.step()
            signal.raise_signal(signal.SIGTERM)
            simulation.step()
        assert simulation.now == sumo.simulation.getTime() == 1


@pytest.mark.parametrize("vehroutes", [True, False])
def test_traffic_log_records_whether_a_vehicle_has_a_vehroute_device(tmp_path, vehroutes):
    options = launch.build_sumo_options(
        open_scenario(str(write_fork_scenario(tmp_path, format_flow()))), tmp_path / "out", 0, 1, vehroutes
    )
    with launch.launch_sumo(options, tmp_path / "out") as sumo:
        simulation = Simulation(sumo, Progress(), track_vehicles=True)
        simulation.step()
    assert simulation.traffic_log.departures["f.0"].has_vehroute_device == vehroutes

"""Start SUMO on one of cosim's scenarios, for `cosim live --connect`: python simulate.py SCENARIO [SUMO options]."""

import sys

from cosim.scenario.resolve import open_simulation
from cosim.sumo import binaries

scenario, *options = sys.argv[1:]
sys.exit(binaries.start_program("sumo", ["-c", open_simulation(scenario, ()).config, *options]).wait())

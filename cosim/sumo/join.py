"""Connecting to a SUMO that another program started, and disconnecting without ending its simulation."""

import os
import re
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

lazy import traci

from cosim.errors import UserError
from cosim.io.interrupts import raise_if_interrupted
from cosim.network.graph import Network
from cosim.sumo import config, disconnect_guard, references
from cosim.sumo.demand import read_demand
from cosim.sumo.launch import POLL_INTERVAL, Sumo, translate_sumo_errors, try_connect
from cosim.sumo.scenario import Scenario
from cosim.sumo.vtypes import DEFAULT_TYPE, PROBE_TYPE

CONNECT_TIMEOUT = 30.0  # seconds for SUMO to open its port
DISCONNECT_TIMEOUT = 5.0  # seconds for SUMO to confirm the close command


def get_default_order() -> int:
    """Get the TraCI client order to use if the user gives none.

    Returns:
        An order after any that a user would choose, and different for each process on one machine.
    """
    return 1_000_000 + os.getpid()


@contextmanager
def join_sumo(address: str, order: int | None) -> Iterator[Sumo]:
    """Connect to a SUMO that waits for its clients. On exit, the simulation continues for its other clients.

    Args:
        address: `HOST:PORT`, or a port on this machine.
        order: The TraCI client order, or None for `get_default_order`.

    Returns:
        A context manager for the TraCI connection.
    """
    connection = _open_connection(address)
    # traci has no public access to its socket, and `close` cannot be used once this process has been killed.
    traci_socket: socket.socket = connection._socket
    guard = subprocess.Popen(
        [sys.executable, "-I", "-S", disconnect_guard.__file__, str(traci_socket.fileno())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[traci_socket.fileno()],
        start_new_session=True,
    )
    try:
        with translate_sumo_errors(connection):
            _set_order(connection, order)
            _check_version(connection.getVersion()[1])
            yield connection
    finally:
        traci_socket.close()
        with suppress(subprocess.TimeoutExpired):  # if other clients block SUMO, the guard outlives this process
            guard.communicate(timeout=DISCONNECT_TIMEOUT)


def create_live_probe_type(sumo: Sumo, vtype: str | None) -> str:
    """Create the probes' vehicle type in a joined simulation.

    TraCI answers for a distribution with a random member, so the member is chosen from SUMO's files where they
    can be read.

    Args:
        sumo: The connection.
        vtype: The id of a loaded type or distribution, or None for the default type.

    Returns:
        The id of a type that is not a distribution.
    """
    name = vtype or DEFAULT_TYPE
    _require_vehicle_type(sumo, name)
    options = {name: ",".join(map(str, _get_live_files(sumo, name))) for name in ("additional-files", "route-files")}
    types = read_demand(Scenario("the simulation", None, options)).types
    source_id = types.get_probe_type(name).source_id if name in types.distributions else name
    if source_id in types.distributions or source_id not in sumo.vehicletype.getIDList():
        raise UserError(f"{name} is a distribution without a loaded passenger car. Give `vtype` one vehicle type.")
    type_id = f"{PROBE_TYPE}.{uuid.uuid4().hex}"  # several cosim processes may join one simulation
    sumo.vehicletype.copy(source_id, type_id)
    if name == DEFAULT_TYPE:
        sumo.vehicletype.setSpeedDeviation(type_id, 0.0)
    return type_id


def read_live_network(sumo: Sumo, net: Path | None, vtype: str) -> tuple[Network, tuple[Path, ...]]:
    """Read a joined simulation's network, and check it against the edges that SUMO has loaded.

    Args:
        sumo: The connection.
        net: The network file, or None for the one that SUMO names.
        vtype: The id of the probes' vehicle type.

    Returns:
        The network, and the files that it was read from.
    """
    _require_vehicle_type(sumo, vtype)
    net = net or next(iter(_get_live_files(sumo, "net-file")), Path(sumo.simulation.getOption("net-file")).absolute())
    if not net.is_file():
        raise UserError(f"SUMO's network is not at {net}; it may have run in another directory. Give `net` its path.")
    additional_files = _get_live_files(sumo, "additional-files")
    signals_off = sumo.simulation.getOption("tls.all-off").lower() in config.TRUE_VALUES
    network = Network.read(net, additional_files, sumo.vehicletype.getVehicleClass(vtype), signals_off=signals_off)
    differing_ids = _find_differing_edges(sumo, network)
    if differing_ids:
        raise UserError(
            f"{net} is not the network that SUMO runs: edge {min(differing_ids)!r} differs. Give `net` SUMO's file."
        )
    return network, tuple(references.scan_files((net, *additional_files)).checksums)


def _require_vehicle_type(sumo: Sumo, type_id: str) -> None:
    if type_id not in sumo.vehicletype.getIDList():
        raise UserError(f"The simulation has no vehicle type {type_id!r}. Choose one that it has loaded.")


def _find_differing_edges(sumo: Sumo, network: Network) -> set[str]:
    """Find the edge ids that only one side has or, if there are none, a sample of those whose lengths differ."""
    live_ids = {edge_id for edge_id in sumo.edge.getIDList() if not edge_id.startswith(":")}
    # SUMO lists a source and a sink for each traffic zone among its edges.
    zones = {edge_id.removesuffix("-source") for edge_id in live_ids if edge_id.endswith("-source")}
    live_ids -= {f"{zone}-{end}" for zone in zones if f"{zone}-sink" in live_ids for end in ("source", "sink")}
    differing_ids = live_ids ^ {*network.edge_ids, *network.closed_ids}
    if differing_ids:
        return differing_ids
    # Generated networks share their ids.
    lengths = list(zip(network.edge_ids, network.feature("length"), strict=True))[:: len(network) // 50 + 1]
    return {edge_id for edge_id, length in lengths if abs(sumo.lane.getLength(f"{edge_id}_0") - length) > 0.1}


def _get_live_files(sumo: Sumo, option: str) -> tuple[Path, ...]:
    """Get the files of a SUMO option that exist on this machine."""
    paths = []
    for name in config.split_paths(sumo.simulation.getOption(option)):
        # SUMO reports the config's directory followed by the entry as written, with any space after the comma.
        candidates = (name, unquote(name.replace("/ ", "/")))
        expanded = (Path(config.expand_variables(candidate)).absolute() for candidate in candidates)
        paths += [path for path in expanded if path.is_file()][:1]
    return tuple(paths)


def _open_connection(address: str) -> Sumo:
    match = re.fullmatch(r"(?:(.+):)?:?(\d+)", address)
    if not match or int(match[2]) > 65535:
        raise UserError(f"`connect` takes HOST:PORT, not {address!r}.")
    deadline = time.monotonic() + CONNECT_TIMEOUT
    try:
        while True:
            connection = try_connect(match[1] or "127.0.0.1", int(match[2]))
            if connection:
                return connection
            if time.monotonic() > deadline:
                raise ConnectionRefusedError("nothing listens there")
            raise_if_interrupted()
            time.sleep(POLL_INTERVAL)
    except OSError as error:
        raise UserError(
            f"Cannot reach SUMO at {address}: {error}. Start it with --remote-port, and with --num-clients if others "
            "join too. A simulation that has begun takes no more clients."
        ) from error


def _set_order(sumo: Sumo, order: int | None) -> None:
    try:
        sumo.setOrder(get_default_order() if order is None else order)
    except traci.TraCIException as error:
        sumo.setOrder(get_default_order())  # the close command of a client without an order ends the simulation
        raise UserError(f"SUMO refused `order` {order}: {error} Give each client its own.") from error


def _check_version(version: str) -> None:
    supported_version = metadata.version("traci")
    if re.findall(r"\d+", version)[:2] != supported_version.split(".")[:2]:
        raise UserError(
            f"The simulation runs on {version}, but cosim's edge times are exact only on SUMO {supported_version}. "
            "Start it with the `sumo` command that was installed with cosim."
        )

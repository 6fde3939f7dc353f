"""The state that the components of a run's `BrokerBus` share."""

from dataclasses import dataclass

from cosim.bus.connection import MqttConnection
from cosim.bus.validator import MessageValidator
from cosim.network.graph import Network


@dataclass(frozen=True)
class BrokerSession:
    """One run on a broker. `deadline` is the timeout for each reply of a remote agent, in seconds."""

    run_name: str
    session_id: str
    network: Network
    deadline: float
    connection: MqttConnection
    validator: MessageValidator

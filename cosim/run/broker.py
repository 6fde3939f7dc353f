"""From a run's settings to the options of its broker connection."""

from collections.abc import Iterable

from cosim.hosting.spec import AgentSpec
from cosim.run.settings import LiveSettings, RunSettings
lazy from cosim.bus.broker_bus import check_broker_access
lazy from cosim.bus.config import BrokerOptions


def get_broker_options(settings: RunSettings) -> BrokerOptions | None:
    """Get the options for `BrokerBus`.

    Args:
        settings: The run's settings.

    Returns:
        The options, or None if the run has no broker.
    """
    if settings.broker is None:
        return None
    is_live = isinstance(settings, LiveSettings)
    return BrokerOptions(settings.broker, settings.run, settings.deadline, settings.share, is_live)


def check_broker(settings: RunSettings, agents: Iterable[AgentSpec]) -> None:
    """Raise `UserError` for a bad URL or name, a broker that denies access, or a run name in use.

    Args:
        settings: The run's settings. Without a broker, nothing is checked.
        agents: The run's agents.
    """
    options = get_broker_options(settings)
    if options:
        check_broker_access(options, agents)

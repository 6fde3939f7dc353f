"""Reference agents that do not learn."""

from typing import ClassVar

from numpy.typing import ArrayLike

import cosim
from cosim_agents.checkpoint import State


class FreeFlow(cosim.Agent):
    """The fastest route at the speed limits."""

    def costs(self, trip: cosim.Trip) -> ArrayLike:
        """Use the free-flow times as costs.

        Args:
            trip: Unused.

        Returns:
            The free-flow time of each edge.
        """
        return self.network.free_flow

    def state(self) -> State:
        """Return no arrays, because the agent has no state."""
        return {}

    def restore(self, state: State) -> None:
        """Do nothing, because the agent has no state.

        Args:
            state: Unused.
        """


class SumoRouter(FreeFlow):
    """SUMO's router, which knows every edge's recent speed and each signal's mean wait. Live only."""

    delegated: ClassVar[bool] = True

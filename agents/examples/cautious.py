"""An example of a custom agent. Compare it with a built-in agent, or check it:

cosim replay town --agent agents/examples/cautious.py:Cautious:caution=0.5 --agent free-flow
cosim agents --check agents/examples/cautious.py:Cautious
"""

import numpy as np

import cosim


class Cautious(cosim.Agent):
    """Avoids edges with variable times: an edge costs its mean plus `caution` standard deviations."""

    caution = 0.2  # an option

    def setup(self):
        # Each edge's count, sum and sum of squares. The free-flow time counts as one observation.
        self.moments = self.network.free_flow[:, None] ** [0, 1, 2]

    def costs(self, trip):
        count, total, square_sum = self.moments.T
        mean = total / count
        return mean + self.caution * np.sqrt(np.maximum(square_sum / count - mean**2, 0))

    def observe(self, feedback):
        # `self.moments[edges] += ...` would count an edge only once if it occurs twice.
        np.add.at(self.moments, feedback.edges, feedback.travel_times[:, None] ** [0, 1, 2])

    # These two methods are needed only for --save and load=.
    def state(self):
        return {"sums": self.moments}

    def restore(self, state):
        self.moments = state["sums"].copy()

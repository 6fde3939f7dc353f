"""The `pooled` agent: the delay model, the change detector and the blockage penalties, with the detour policy."""

import numpy as np
from pydantic import NonNegativeFloat

import cosim
from cosim_agents.checkpoint import State
from cosim_agents.learner import Ints, Learner, Observations
from cosim_agents.pooled.blockages import Blockages
lazy from cosim_agents.pooled.change_detector import ChangeDetector
lazy from cosim_agents.pooled.detour_policy import DetourPolicy
lazy from cosim_agents.pooled.model import HierarchicalDelayModel
lazy from cosim_agents.pooled.network_prior import PRIOR_VERSION, compute_network_prior


class Pooled(Learner):
    """Starts from the map, pools its observations over edges and hours, and detects change."""

    optimism: NonNegativeFloat = 0.42  # scales the confidence bounds of detours; 0 disables exploration

    def setup(self) -> None:
        """Create the model, the blockage penalties and the policy."""
        super().setup()
        self.blockages = Blockages()
        self.policy = DetourPolicy(self.network, self.optimism)

    def reset(self) -> None:
        """Create an untrained model and its change detector."""
        self.model = HierarchicalDelayModel(compute_network_prior(self.network))
        self.detector = ChangeDetector(self.model)

    def observe(self, feedback: cosim.Feedback) -> None:
        """Update the model and the blockage penalties.

        Args:
            feedback: Edge times, of which some may be lower bounds.
        """
        super().observe(feedback)
        self.blockages.add_feedback(feedback, self.decision_count)

    def learn(self, new: Observations) -> None:
        """Pass observations through the change detector to the model.

        Args:
            new: The latest observations.
        """
        self.detector.learn(new, self.history)

    def choose_route(self, trip: cosim.Trip) -> Ints:
        """Apply the detour policy to the forecast for the departure time.

        Args:
            trip: The route request.

        Returns:
            The edges of the route.
        """
        forecast = self.detector.predict_edges(trip.depart % cosim.DAY, self.decision_count)
        forecast = forecast._replace(times=self.blockages.add_penalties(forecast.times, self.decision_count))
        return self.policy.choose_route(trip, forecast, self.model.row_indices < 0, self.rng)

    def state(self) -> State:
        """Return copies of the history, the model, the change detector and the blockages."""
        state = super().state() | self.model.export_state() | self.detector.export_state()
        return state | {"survey": np.array(PRIOR_VERSION), "blockages": self.blockages.rows.copy()}

    def restore(self, state: State) -> None:
        """Restore the history, the model, the change detector and the blockages.

        Args:
            state: The arrays that `state` returned. Format 1 has no blockages and no prior version.
        """
        super().restore(state)
        self.blockages.rows = state.get("blockages", self.blockages.rows).copy()
        self.detector.restore_state(state)
        self.model.restore_state(state)
        if state.get("survey") == PRIOR_VERSION:
            self.model.update_derived_arrays()
        else:
            self.model.relearn_prior()

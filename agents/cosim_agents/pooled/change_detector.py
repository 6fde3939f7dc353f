"""CUSUM tests for a change on single edges, such as road works, and for a change in the whole network.

Page (1954), "Continuous Inspection Schemes".
"""

import numpy as np

from cosim_agents.checkpoint import State, export_attributes, export_records, restore_attributes, restore_records
from cosim_agents.learner import Floats, Ints, Observations
from cosim_agents.pooled.model import Forecast, HierarchicalDelayModel

CHANGE_FACTORS = np.array([3, 1 / 3])  # the alternative hypotheses, as multiples of an edge's baseline time
MIN_OBSERVATION_COUNT = 8.0  # before an edge is tested
MAX_LOG_LIKELIHOOD_RATIO = 3.0  # of one observation, so that one long queue raises no alarm
NETWORK_BATCH_SIZE = 30  # observations in one step of the network test
NETWORK_SLACK = 0.35  # in standard deviations of such a step
RETAINED_WEIGHT = 0.1  # of the observations before a change in the whole network

CHANGE_DTYPE = np.dtype(
    [
        ("edge", "i8"),
        ("observed_sum", "f8"),  # of the edge's times since the change, in seconds
        ("baseline_sum", "f8"),  # of their expected values without the change
        ("probability", "f8"),  # that the change was still active at `last_decision`
        ("first_decision", "i8"),
        ("last_decision", "i8"),  # at which the edge was last observed
    ]
)
CHANGE_FIELD_KEYS = {
    "edge": "edge",
    "actual": "observed_sum",
    "usual": "baseline_sum",
    "chance": "probability",
    "began": "first_decision",
    "seen": "last_decision",
}
CHECKPOINT_KEYS = {
    "watch.sums": "edge_cusums",
    "watch.runs": "excursions",
    "watch.frozen": "frozen_shapes",
    "watch.gathered": "network_batch",
    "watch.city_sums": "network_cusums",
    "watch.step_variance": "network_step_variance",
}


class ChangeDetector:
    """CUSUM change detector that wraps the delay model.

    The time of a changed edge is a multiple of its baseline time, and the model keeps learning the baseline.
    """

    edge_threshold = 11.9  # a log likelihood ratio; reaching it takes at least four observations
    network_threshold = 15.0

    def __init__(self, model: HierarchicalDelayModel) -> None:
        """Start all tests at zero.

        Args:
            model: The model of the baseline times.
        """
        self.model = model
        edge_count = len(model.floors)
        self.edge_cusums = np.zeros((edge_count, len(CHANGE_FACTORS)))
        # The observations since each cumulative sum was last zero: their count, and the sum of their baseline times.
        self.excursions = np.zeros((edge_count, len(CHANGE_FACTORS), 2))
        self.frozen_shapes = np.zeros(edge_count)  # the Gamma shape when an excursion began, unaffected by the change
        self.changes = np.zeros(0, CHANGE_DTYPE)
        self.network_batch = np.zeros(2)  # the count and sum of the standardized errors for the next step
        self.network_cusums = np.zeros(2)
        self.network_step_variance = 1.0

    def predict_edges(self, clock: float, decision_number: int) -> Forecast:
        """Multiply the model's forecast by the expected factor of each change.

        Args:
            clock: The time of day, in seconds.
            decision_number: The number of the current decision.

        Returns:
            The forecast for all edges.
        """
        forecast = self.model.predict_edges(clock)
        if len(self.changes):
            factors = 1 + (self._compute_factors() - 1) * self._compute_probabilities(decision_number)
            forecast.times[self.changes["edge"]] *= factors
        return forecast

    def learn(self, new: Observations, history: Observations) -> None:
        """Update the tests, and add the observations to the model, divided by the factors of active changes.

        Args:
            new: The latest observations.
            history: All observations, which end with `new`.
        """
        decision_number = int(new.decisions[-1])
        is_tested = (self.model.get_counts(new.edges) >= MIN_OBSERVATION_COUNT) & (new.clock == new.clock[0])
        tested = np.flatnonzero(is_tested)
        edges = new.edges[tested]
        times = new.times[tested]
        forecast = self.model.predict_visited_edges(edges, new.clock[0])
        baselines = np.maximum(forecast.times, 1e-3)
        variances = forecast.mean_variance + forecast.observation_variance + 1 / 6  # 1/12 for each rounded timestamp
        current_shapes = (baselines**2 / variances).clip(0.1, 4)
        shapes = np.where(self.edge_cusums[edges].any(axis=1), self.frozen_shapes[edges], current_shapes)
        self.frozen_shapes[edges] = shapes

        factors = np.ones(len(new.edges))
        if len(self.changes):
            factors[tested] = self._update_changes(edges, times, baselines, shapes, decision_number)
        times = times / factors[tested]
        self.model.add_observations(new.edges, new.clock, new.times / factors)

        for index in self._test_edges(edges, times, baselines, shapes):
            self._start_change(edges[index], factors[tested[index]], history, decision_number)
        self._test_network(((times - baselines) / np.sqrt(variances)).clip(-5, 5))

    def export_state(self) -> State:
        """Return copies of the tests' statistics and of the active changes, by checkpoint key."""
        changes = export_records(self.changes, CHANGE_FIELD_KEYS)
        return export_attributes(self, CHECKPOINT_KEYS) | {"watch.changes": changes}

    def restore_state(self, state: State) -> None:
        """Restore the tests' statistics and the active changes.

        Args:
            state: The arrays of a checkpoint.
        """
        restore_attributes(self, CHECKPOINT_KEYS, state)
        self.changes = restore_records(state["watch.changes"], CHANGE_FIELD_KEYS, CHANGE_DTYPE)

    def _compute_factors(self) -> Floats:
        """Return each change's ratio of observed to baseline time. It is positive even if the times are 0."""
        return (self.changes["observed_sum"] + 0.5) / (self.changes["baseline_sum"] + 0.5)

    def _compute_probabilities(self, decision_number: int) -> Floats:
        """Return the probability that each change is still active. It decays more slowly for a longer change."""
        last_decisions = self.changes["last_decision"]
        time_constants = 10 + (last_decisions - self.changes["first_decision"]) / 4
        return self.changes["probability"] * np.exp((last_decisions - decision_number) / time_constants)

    def _update_changes(
        self, edges: Ints, times: Floats, baselines: Floats, shapes: Floats, decision_number: int
    ) -> Floats:
        """Update the probabilities of the changes on `edges`, and return each edge's most probable factor."""
        indices, change_indices = np.nonzero(edges[:, None] == self.changes["edge"])
        factors = self._compute_factors()[change_indices]
        probabilities = self._compute_probabilities(decision_number)[change_indices].clip(0.05, 0.99)
        log_ratios = _compute_log_likelihood_ratios(times[indices] / baselines[indices], shapes[indices], factors)
        odds = probabilities / (1 - probabilities) * np.exp(log_ratios.clip(-6, 6))
        is_active = odds > 1
        self.changes["probability"][change_indices] = odds / (1 + odds)
        self.changes["last_decision"][change_indices] = decision_number
        self.changes["observed_sum"][change_indices] += is_active * times[indices]
        self.changes["baseline_sum"][change_indices] += is_active * baselines[indices]
        self.changes = self.changes[self.changes["probability"] > 0.01]
        edge_factors = np.ones(len(edges))
        edge_factors[indices] = np.where(is_active, factors, 1)
        return edge_factors

    def _test_edges(self, edges: Ints, times: Floats, baselines: Floats, shapes: Floats) -> Ints:
        """Advance the cumulative sums of `edges`, and return the indices of those that raise an alarm."""
        ratios = np.maximum(times / baselines, CHANGE_FACTORS.min())  # times of 0 are more frequent than in a Gamma
        log_ratios = _compute_log_likelihood_ratios(ratios[:, None], shapes[:, None], CHANGE_FACTORS)
        steps = log_ratios.clip(-MAX_LOG_LIKELIHOOD_RATIO, MAX_LOG_LIKELIHOOD_RATIO)
        cusums = np.maximum(self.edge_cusums[edges] + steps, 0)
        self.edge_cusums[edges] = cusums
        extended = self.excursions[edges] + np.column_stack([np.ones(len(edges)), baselines])[:, None]
        self.excursions[edges] = extended * (cusums > 0)[..., None]
        scores = cusums.max(axis=1) / self.edge_threshold
        # Road works usually affect several edges, so half of the threshold suffices if three edges reach it.
        required_score = 0.5 if np.count_nonzero(scores >= 0.5) >= 3 else 1
        return np.flatnonzero(scores >= required_score)

    def _start_change(self, edge: int, previous_factor: float, history: Observations, decision_number: int) -> None:
        """Record a change, and rescale its observations, which the model received divided by `previous_factor`."""
        count, baseline_sum = self.excursions[edge, self.edge_cusums[edge].argmax()]
        if not count:  # the edge occurred twice in one feedback
            return
        indices = np.flatnonzero(history.edges == edge)[-int(count) :]
        times = history.times[indices]
        change = np.array((edge, times.sum(), baseline_sum, 0.99, decision_number, decision_number), CHANGE_DTYPE)
        self.changes = np.append(self.changes[self.changes["edge"] != edge], change)
        divisor = self._compute_factors()[-1] / previous_factor
        self.model.rescale_observations(edge, history.clock[indices], times / previous_factor, divisor)
        self.edge_cusums[edge] = 0
        self.excursions[edge] = 0

    def _test_network(self, errors: Floats) -> None:
        """Advance the two-sided test on the standardized errors of all edges. An alarm discounts all earlier data."""
        self.network_batch += (len(errors), errors.sum())
        count, error_sum = self.network_batch
        if count < NETWORK_BATCH_SIZE:
            return
        step = error_sum / np.sqrt(count)
        scaled_step = np.clip(step / np.sqrt(self.network_step_variance), -2.5, 2.5)
        self.network_cusums = np.maximum(self.network_cusums + np.array([scaled_step, -scaled_step]) - NETWORK_SLACK, 0)
        self.network_step_variance += 0.01 * (max(step**2, 0.01) - self.network_step_variance)
        self.network_batch[:] = 0
        if self.network_cusums.max() >= self.network_threshold:
            self.model.discount_observations(RETAINED_WEIGHT)
            self.network_cusums[:] = 0
            self.edge_cusums[:] = 0
            self.excursions[:] = 0


def _compute_log_likelihood_ratios(ratios: Floats, shapes: Floats, factors: Floats) -> Floats:
    """Compare Gamma distributions with the means `factors` and 1, given the `ratios` of times to their baselines."""
    return shapes * (ratios * (1 - 1 / factors) - np.log(factors))

"""The hierarchical model of `pooled`: each edge's travel time at each time of day.

A travel time is a floor plus a Gamma-distributed delay. The logarithm of the mean delay is a level plus a daily curve.
The prior mean of both is a regression on map features. The curve's amplitude increases with the edge's noise, because
congested edges have more variable times.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

import cosim
from cosim_agents.checkpoint import State, export_attributes, export_records, restore_attributes, restore_records
from cosim_agents.learner import Floats, Ints
from cosim_agents.pooled import empirical_bayes, kernels
from cosim_agents.pooled.kernels import BIN_COUNT, BUMP_COUNT, LOG_DELAY_RANGE, ROW_DTYPE, ROW_FIELD_KEYS
from cosim_agents.pooled.network_prior import FLOOR_FRACTION, NetworkPrior

ROUNDING_MARGIN = 0.5  # seconds subtracted from the floor, so that a time that was rounded down has a positive delay
MIN_PERIOD = cosim.DAY / 16
REFIT_SURPRISE_FRACTION = 0.04  # an edge is refitted when its `surprise_since_fit` reaches this fraction of its count
PRIOR_UPDATE_GROWTH = 1.2  # the prior is updated when the observation count has grown by this factor,
MAX_PRIOR_UPDATE_INTERVAL = 50.0  # or by this many observations for each visited edge
BATCH_PRIOR_UPDATE_COUNT = 5  # consecutive prior updates after a batch of many trips
SKEW_CORRECTION = 0.45  # the log of a mean delay exceeds its posterior mode by this multiple of its variance
UNVISITED_LOG_DELAY_BONUS = 0.08

CHECKPOINT_KEYS = {
    "model.unavoidable": "floor_fraction",
    "model.period": "period",
    "model.span": "clock_range",
    "model.seen": "observation_count",
    "model.due": "next_prior_update",
}

# The summation order of BLAS depends on its thread count, and results must depend only on the seed.
limit_blas_threads = ThreadpoolController().wrap(limits=1, user_api="blas")


class Forecast(NamedTuple):
    """A prediction with one value for each edge."""

    times: Floats  # the expected travel time, in seconds
    mean_variance: Floats  # the variance of that estimate
    observation_variance: Floats  # the variance of one observation around it


def evaluate_terms(phase: Floats | float) -> Floats:
    """Evaluate the basis functions: the constant level, then the bumps.

    Args:
        phase: One or more times, as fractions of the period.

    Returns:
        The values, with the terms on the last axis.
    """
    offsets = np.asarray(phase)[..., None] * BUMP_COUNT - np.arange(-1, BUMP_COUNT)
    distances = (offsets + BUMP_COUNT / 2) % BUMP_COUNT - BUMP_COUNT / 2
    values = np.maximum(np.exp(-(distances**2)) - 0.01, 0)  # truncated, so that the kernels can skip most bumps
    values[..., 0] = 1
    return values


BASIS = evaluate_terms((np.arange(BIN_COUNT) + 0.5) / BIN_COUNT)


class HierarchicalDelayModel:
    """A Laplace posterior for each visited edge, under a prior that is learned from all of them."""

    amplitude_exponent = 0.55  # an edge's amplitude is its relative noise to this power

    def __init__(self, network_prior: NetworkPrior) -> None:
        """Create a model without observations.

        Args:
            network_prior: The features and the initial estimates from the map.
        """
        self.network_prior = network_prior
        self.level_scales = 1 + network_prior.signal_fraction  # the map does not show green waves
        self.reference_noise = 0.25 * (1 + 1.2 * network_prior.signal_fraction)  # signals add noise without congestion
        self.prior = empirical_bayes.LearnedPrior(network_prior)
        self.rows = np.zeros(0, ROW_DTYPE)
        self.floor_fraction = FLOOR_FRACTION
        self.period = MIN_PERIOD  # of the daily curves; it doubles until it covers `clock_range`
        self.clock_range = np.full(2, np.nan)  # the earliest and latest observed time of day, unwrapped at midnight
        self.observation_count = 0.0
        self.next_prior_update = 0.0  # the `observation_count` at which it is due
        self.update_derived_arrays()

    def update_derived_arrays(self) -> None:
        """Recompute the arrays that follow from those in a checkpoint."""
        self.floors = self.floor_fraction * self.network_prior.free_flow - ROUNDING_MARGIN
        self.floors[self.rows["edge"]] = self.rows["floor"]
        self.prior_means = self.network_prior.features @ self.prior.weights
        self.prior_means[:, 0] += self.network_prior.log_delay
        self.prior_precision = np.linalg.inv(self.prior.covariance)
        self.prior_amplitudes = (self.prior.noise / self.reference_noise) ** self.amplitude_exponent
        self.row_indices = np.full(len(self.floors), -1)  # -1 for an unvisited edge
        self.row_indices[self.rows["edge"]] = np.arange(len(self.rows))
        self._copy_prior_to_rows(self.rows)

    def relearn_prior(self) -> None:
        """Discard the feature effects of another `PRIOR_VERSION`, and learn them again from the observations."""
        self.prior.reset_feature_effects()
        self.update_derived_arrays()
        if len(self.rows):
            for _ in range(BATCH_PRIOR_UPDATE_COUNT):
                self.update_prior()

    def predict_edges(self, clock: float) -> Forecast:
        """Predict the visited edges from their posteriors, and the others from the prior.

        Args:
            clock: The time of day, in seconds.

        Returns:
            The forecast for all edges.
        """
        terms = evaluate_terms(clock / self.period)
        bumps = np.append(0, terms[1:])
        amplitudes = self.prior_amplitudes
        curve_covariances = self.prior.covariance @ bumps
        means = self.prior_means[:, 0] - UNVISITED_LOG_DELAY_BONUS + amplitudes * (self.prior_means @ bumps)
        variances = self.level_scales**2 * self.prior.covariance[0, 0] + amplitudes * (
            2 * curve_covariances[0] * self.level_scales + (curve_covariances @ bumps) * amplitudes
        )
        noise = self.prior.noise.copy()
        visited = self.rows["edge"]
        means[visited], variances[visited] = kernels.predict_log_delays(self.rows, np.arange(len(visited)), terms)
        noise[visited] = self.rows["noise"]
        return _convert_to_seconds(self.floors, means, variances, noise)

    def predict_visited_edges(self, edges: Ints, clock: float) -> Forecast:
        """Predict some edges from their posteriors.

        Args:
            edges: Edges that have observations.
            clock: The time of day, in seconds.

        Returns:
            The forecast for `edges`.
        """
        row_indices = self.row_indices[edges]
        means, variances = kernels.predict_log_delays(self.rows, row_indices, evaluate_terms(clock / self.period))
        return _convert_to_seconds(self.floors[edges], means, variances, self.rows["noise"][row_indices])

    def get_counts(self, edges: Ints) -> Floats:
        """Get the total weight of some edges' observations.

        Args:
            edges: The edge indices.

        Returns:
            The observation count of each, which is fractional after `discount_observations`.
        """
        return np.append(self.rows["count"], 0)[self.row_indices[edges]]

    def add_observations(self, edges: Ints, clock: Floats, times: Floats) -> None:
        """Add observations, then refit their edges and update the prior if that is due.

        Args:
            edges: The edge of each observation.
            clock: Its time of day, in seconds.
            times: Its travel time, in seconds.
        """
        self._extend_period(clock)
        unvisited = edges[self.row_indices[edges] < 0]
        if len(unvisited):
            self._add_edges(np.unique(unvisited))
        row_indices = self.row_indices[edges]
        bins = self._get_bins(clock)
        kernels.accumulate_moments(self.rows, row_indices, bins, times, 1.0)

        delays = np.exp((self.rows["mean"][row_indices] * BASIS[bins]).sum(axis=1).clip(*LOG_DELAY_RANGE))
        squared_errors = ((times - self.floors[edges]) / delays - 1) ** 2 / self.rows["noise"][row_indices]
        surprise = self.rows["surprise_since_fit"]
        surprise[row_indices] += (1 + squared_errors) / 2
        needs_fit = surprise[row_indices] >= REFIT_SURPRISE_FRACTION * self.rows["count"][row_indices]
        self._fit_rows(row_indices[needs_fit], max_steps=4)

        self.observation_count += len(edges)
        if self.observation_count >= self.next_prior_update:
            is_batch = len(edges) > 2 * len(self.rows)  # many trips at once, as when the window advances
            for _ in range(BATCH_PRIOR_UPDATE_COUNT if is_batch else 1):
                self.update_prior()
            self.next_prior_update = min(
                self.observation_count * PRIOR_UPDATE_GROWTH,
                self.observation_count + MAX_PRIOR_UPDATE_INTERVAL * len(self.rows),
            )

    def rescale_observations(self, edge: int, clock: Floats, times: Floats, divisor: float) -> None:
        """Divide earlier observations of one edge by a constant, and refit the edge.

        Args:
            edge: The edge index.
            clock: The time of day of each observation, in seconds.
            times: The travel times as they were added, in seconds.
            divisor: The constant.
        """
        row_indices = np.full(len(times), self.row_indices[edge])
        bins = self._get_bins(clock)
        kernels.accumulate_moments(self.rows, row_indices, bins, times / divisor, 1.0)
        kernels.accumulate_moments(self.rows, row_indices, bins, times, -1.0)
        self._fit_rows(row_indices[:1], max_steps=8)

    def discount_observations(self, factor: float) -> None:
        """Reduce the weight of all observations so far, and schedule a prior update.

        Args:
            factor: The fraction of the weight that is retained.
        """
        self.rows["bin_moments"] *= factor
        self.rows["count"] *= factor
        self.observation_count *= factor
        self.next_prior_update = self.observation_count

    @limit_blas_threads
    def update_prior(self) -> None:
        """Take one empirical Bayes step: learn the prior from all visited edges, and refit them."""
        all_rows = np.arange(len(self.rows))
        self._fit_rows(all_rows, max_steps=3)
        self._update_floors()
        self.prior.update_noise(self.rows)
        self.update_derived_arrays()
        self._fit_rows(all_rows, max_steps=2)
        self.prior.update_coefficients(self.rows, self.prior_precision)
        self.update_derived_arrays()
        self._fit_rows(all_rows, max_steps=2)

    def export_state(self) -> State:
        """Return copies of the rows, the learned prior and the counters, by checkpoint key."""
        state = export_attributes(self, CHECKPOINT_KEYS) | export_attributes(
            self.prior, empirical_bayes.CHECKPOINT_KEYS
        )
        return state | {"model.rows": export_records(self.rows, ROW_FIELD_KEYS)}

    def restore_state(self, state: State) -> None:
        """Restore the stored arrays. The caller must then call `update_derived_arrays` or `relearn_prior`.

        Args:
            state: The arrays of a checkpoint.
        """
        restore_attributes(self, CHECKPOINT_KEYS, state)
        restore_attributes(self.prior, empirical_bayes.CHECKPOINT_KEYS, state)
        self.rows = restore_records(state["model.rows"], ROW_FIELD_KEYS, ROW_DTYPE)

    def _update_floors(self) -> None:
        """Lower the floor of all edges, or of single edges, if their mean times are far below the free-flow times."""
        free_flow = self.network_prior.free_flow[self.rows["edge"]]
        means = (self.rows["bin_moments"][:, :, 1].sum(axis=1) + free_flow) / (self.rows["count"] + 1)
        self.floor_fraction = min(FLOOR_FRACTION, 0.8 * float(np.quantile(means / free_flow.clip(1e-9), 0.15)))
        self.rows["floor"] = np.minimum(self.floor_fraction * free_flow, 0.8 * means) - ROUNDING_MARGIN

    def _fit_rows(self, row_indices: Ints, max_steps: int) -> None:
        kernels.fit_rows(self.rows, row_indices, BASIS, self.prior_precision, self.amplitude_exponent, max_steps)

    def _add_edges(self, edges: Ints) -> None:
        """Append a row for each of these unvisited edges, starting at the prior mean."""
        new_rows = np.zeros(len(edges), ROW_DTYPE)
        new_rows["edge"] = edges
        new_rows["noise"] = self.prior.noise[edges]
        self._copy_prior_to_rows(new_rows)
        new_rows["mean"] = new_rows["prior_mean"]
        new_rows["mean"][:, 1:] *= self.prior_amplitudes[edges, None]
        self.row_indices[edges] = len(self.rows) + np.arange(len(edges))
        self.rows = np.concatenate([self.rows, new_rows])

    def _copy_prior_to_rows(self, rows: kernels.Rows) -> None:
        edges = rows["edge"]
        rows["floor"] = self.floors[edges]
        rows["prior_mean"] = self.prior_means[edges]
        rows["level_scale"] = self.level_scales[edges]
        rows["prior_noise"] = self.prior.noise[edges]
        rows["reference_noise"] = self.reference_noise[edges]

    def _get_bins(self, clock: Floats) -> Ints:
        return (clock // (self.period / BIN_COUNT)).astype(np.int64) % BIN_COUNT

    def _extend_period(self, clock: Floats) -> None:
        """Double the period until the observed times leave a gap in it, so that the first and last are not adjacent."""
        if self.period == cosim.DAY:
            return
        if np.isnan(self.clock_range[0]):
            self.clock_range = np.full(2, clock[0])
        earliest, latest = self.clock_range
        midpoint = self.clock_range.mean()
        unwrapped = midpoint + (clock - midpoint + cosim.DAY / 2) % cosim.DAY - cosim.DAY / 2
        self.clock_range = np.array([min(earliest, unwrapped.min()), max(latest, unwrapped.max())])
        while self.period < cosim.DAY and self.clock_range[1] - self.clock_range[0] > 0.8 * self.period:
            unwrapped_bins = int(earliest // (self.period / BIN_COUNT)) + np.arange(BIN_COUNT)
            moments = self.rows["bin_moments"][:, unwrapped_bins % BIN_COUNT]
            self.rows["bin_moments"] = 0
            np.add.at(self.rows["bin_moments"].swapaxes(0, 1), unwrapped_bins // 2 % BIN_COUNT, moments.swapaxes(0, 1))
            self.period *= 2
            self.rows["mean"][:, 1:] = self.rows["mean"][:, 1:].mean(axis=1, keepdims=True)
            self.prior.flatten_curves()
            self.next_prior_update = 0.0
            self.update_derived_arrays()


def _convert_to_seconds(floors: Floats, means: Floats, variances: Floats, noise: Floats) -> Forecast:
    """Convert the `means` and `variances` of log delays to a forecast of travel times."""
    delays = np.exp((means + SKEW_CORRECTION * np.minimum(variances, 2)).clip(*LOG_DELAY_RANGE))
    squared_delays = delays * delays
    # The variance saturates: exploration gains only from a shorter delay, and a delay is bounded below.
    return Forecast(floors + delays, squared_delays * variances / (1 + variances / 0.15), squared_delays * noise)

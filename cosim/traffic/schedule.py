"""The specification of a replay's traffic, and the traffic model that applies to each trip."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic

from cosim.io.arrays import Floats
from cosim.io.progress import Progress
from cosim.network.graph import Network
from cosim.network.pairs import Pair, create_pair, resolve_edge_index
from cosim.traffic import rules
from cosim.traffic.model import ScaledTrafficModel, TrafficModel
lazy from cosim.traffic import kde, synthetic, testbed
lazy from cosim.traffic.recording import describe_recording


class TrafficSpec(pydantic.BaseModel, frozen=True):
    """All that a `TrafficSchedule` needs besides the network. The field names are the keys of `world` in run.json."""

    kind: Literal["kde", "linear", "piecewise", "testbed"]
    recording: Path | None = None
    bandwidth: rules.Bandwidth = rules.DEFAULT_BANDWIDTH
    unrecorded: rules.Unrecorded = rules.DEFAULT_UNRECORDED
    noise: float = rules.DEFAULT_NOISE
    switch_to: Path | None = None
    switch_at: int | None = None
    works: tuple[int, int | None] | None = None  # the first trip with road works, and the first after them
    works_edges: tuple[str, ...] = ()  # if empty on the testbed, each seed's best road
    works_factor: float = rules.DEFAULT_WORKS_FACTOR


class TrafficSchedule:
    """The traffic models of a replay: the initial one, that after `switch_at`, and either with road works.

    Args:
        spec: The specification.
        network: The network that its recordings and edges refer to.
    """

    def __init__(self, spec: TrafficSpec, network: Network) -> None:
        self.spec = spec
        self.network = network
        self._switched_model = self._open_kde(spec.switch_to) if spec.switch_to else None
        self._initial_model = self._create_initial_model()
        self._works_edges = [resolve_edge_index(network, text) for text in spec.works_edges]
        self._models: dict[tuple[int, bool, bool], TrafficModel] = {}

    def get_model(self, seed: int, trip: int) -> TrafficModel:
        """Get the traffic model of a trip.

        Args:
            seed: The job's seed, which matters only on the testbed.
            trip: The trip's number within its pair.

        Returns:
            The model. All trips between two changes get the same object.
        """
        spec = self.spec
        is_switched = spec.switch_at is not None and trip >= spec.switch_at
        has_works = spec.works is not None and spec.works[0] <= trip < (spec.works[1] or np.inf)
        key = (seed, is_switched, has_works)
        if key not in self._models:
            model = self._switched_model if is_switched else self._initial_model
            if model is None:
                model = testbed.TestbedTrafficModel(seed, spec.noise)
            self._models[key] = self._apply_works(model) if has_works else model
        return self._models[key]

    def _create_initial_model(self) -> TrafficModel | None:
        """Return None for the testbed, whose model depends on the seed."""
        if self.spec.recording:
            return self._open_kde(self.spec.recording)
        if self.spec.kind == "testbed":
            return None
        if self.spec.kind == "linear":
            return synthetic.LinearTrafficModel(self.network, self.spec.noise)
        return synthetic.PiecewiseTrafficModel(self.network, self.spec.noise)

    def _open_kde(self, recording: Path) -> TrafficModel:
        describe_recording(recording, self.network)  # validates the vehicle class even if the fit is cached
        return kde.KdeTrafficModel.open(
            recording, self.network, bandwidth=self.spec.bandwidth, unrecorded=self.spec.unrecorded
        )

    def _apply_works(self, model: TrafficModel) -> TrafficModel:
        network = self.network
        edges = self._works_edges
        if not edges and self.spec.kind == "testbed":
            pair = create_pair(network, 0, testbed.ENTRY, testbed.EXIT)
            edges = [network.index[edge_id] for edge_id in select_works_edges(model, network, [pair])]
        factors = np.ones(len(network))
        factors[edges] = self.spec.works_factor
        return ScaledTrafficModel(model, factors)


def report_recordings(spec: TrafficSpec | None, network: Network, progress: Progress) -> dict[str, str]:
    """Describe the recordings of a specification, and show a note if their vehicle class is uncertain.

    Args:
        spec: The specification, or None if the run has no recording.
        network: Its network.
        progress: Receives the notes.

    Returns:
        The entries `recording_hours` and `switch_to_hours` of the manifest's `measured`, where they apply.
    """
    measured = {}
    for name in ("recording", "switch_to"):
        path = getattr(spec, name, None)
        if path:
            description = describe_recording(path, network)
            measured[f"{name}_hours"] = description.hours
            if name == "switch_to":
                progress.show_note(f"The `switch_to` recording covers {description.hours}.")
            if description.note:
                progress.show_note(description.note)
    return measured


def select_works_edges(model: TrafficModel, network: Network, pairs: Iterable[Pair]) -> tuple[str, ...]:
    """Select the default edges for road works.

    Args:
        model: The traffic without road works.
        network: Its network.
        pairs: The origin-destination pairs.

    Returns:
        The ids of the edges in the middle fifth, by time, of each pair's best route under the daily mean times.
    """
    departures = model.compute_departures((np.arange(48) + 0.5) / 48)
    daily_means: Floats = np.mean([model.means(time) for time in departures], axis=0)
    selected = set()
    for pair in pairs:
        inner_edges = network.shortest_path(daily_means, pair.origin, pair.destination)[1:-1]
        times = daily_means[inner_edges]
        exit_times = np.cumsum(times)
        selected |= set(inner_edges[(exit_times >= 0.4 * times.sum()) & (exit_times - times <= 0.6 * times.sum())])
    return tuple(network.edge_ids[edge] for edge in sorted(selected))

"""The road network as agents see it: arrays indexed by edge."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import networkx as nx

from cosim.io import cache, files
from cosim.io.arrays import Bools, Floats, Ints
from cosim.io.clock import DAY
lazy from cosim.io import snapshot, xml
lazy from cosim.network import netxml, search

CACHE_VERSION = 3


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """The edges that one vehicle class may drive, and the turns that it may take between them."""

    feature_names: ClassVar[tuple[str, ...]] = (
        *("from_x", "from_y", "to_x", "to_y", "speed_limit", "length", "stop", "time_of_day"),
        *("free_flow", "lanes", "priority", "yields", "signal_wait"),
    )
    thesis_features: ClassVar[int] = 8  # the thesis uses the first eight

    edge_ids: tuple[str, ...]
    turns: Ints  # a sorted row (from, to) for each legal turn
    attributes: Floats  # the features at midnight, a row for each edge
    shape_points: Floats  # the edges' center lines, concatenated: a row (x, y) for each point, in meters
    shape_starts: Ints  # edge i has the points from shape_starts[i] up to shape_starts[i + 1]
    closed_ids: tuple[str, ...] = ()  # edges in the file that the vehicle class may not drive
    vclass: str = "passenger"
    projection: str = ""  # a PROJ string, if the network has one
    offset: tuple[float, float] = (0.0, 0.0)  # added to projected coordinates
    unrestricted_fingerprint: str = ""  # the fingerprint without class speeds, if those apply to any edge

    def __post_init__(self) -> None:
        # All agents of a run share one network, so none may write to it.
        for array in (self.turns, self.attributes, self.shape_points, self.shape_starts):
            _make_read_only(array)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def read(
        cls, path: str | Path, additional: Iterable[Path] = (), vclass: str = "passenger", *, signals_off: bool = False
    ) -> Self:
        """Read a `.net.xml[.gz]`. Signal programs in the `additional` files replace the network's own.

        Args:
            path: The network file.
            additional: SUMO's additional files, in the order in which it loads them.
            vclass: The vehicle class whose permissions and speed limits apply.
            signals_off: Whether SUMO runs with `--tls.all-off`.

        Returns:
            The edges and turns that are open to `vclass`.
        """
        network_path = files.require_file(path, "network")
        additional_paths = list(additional)
        checksums = xml.compute_include_checksums([network_path, *additional_paths])

        def build_entry(directory: Path) -> None:
            values = netxml.parse_network(network_path, additional_paths, vclass, signals_off)
            for source_path, checksum in checksums:
                snapshot.verify_checksum(source_path, checksum)
            unrestricted_free_flow = values.pop("unrestricted_free_flow")
            network = cls(**values)
            if not np.array_equal(unrestricted_free_flow, network.free_flow):
                fingerprint = network._compute_fingerprint(unrestricted_free_flow)
                network = replace(network, unrestricted_fingerprint=fingerprint)
            network.save(directory / "network.npz")

        contents = [checksum for _, checksum in checksums]
        key = files.compute_digest("network", CACHE_VERSION, vclass, signals_off, contents)
        return cache.load_entry("networks", key, build_entry, lambda directory: cls.load(directory / "network.npz"))

    def save(self, path: Path) -> None:
        """Write the network atomically. The keys are a stored format, and must not change.

        Args:
            path: The `.npz` file.
        """
        arrays: dict[str, Any] = {
            "edge_ids": self.edge_ids,
            "turns": self.turns,
            "attributes": self.attributes,
            "shape_points": self.shape_points,
            "shape_starts": self.shape_starts,
            "closed_ids": self.closed_ids,
            "vclass": self.vclass,
            "projection": self.projection,
            "offset": self.offset,
            "unrestricted_fingerprint": self.unrestricted_fingerprint,
        }
        with files.write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a network that `save` wrote.

        Args:
            path: The `.npz` file.

        Returns:
            The network.
        """
        with np.load(path) as arrays:
            return cls(
                edge_ids=tuple(arrays["edge_ids"].tolist()),
                turns=arrays["turns"],
                attributes=arrays["attributes"],
                shape_points=arrays["shape_points"],
                shape_starts=arrays["shape_starts"],
                closed_ids=tuple(arrays["closed_ids"].tolist()),
                vclass=str(arrays["vclass"]),
                projection=str(arrays["projection"]),
                offset=tuple(arrays["offset"].tolist()),
                unrestricted_fingerprint=str(arrays.get("unrestricted_fingerprint", "")),
            )

    def __len__(self) -> int:
        return len(self.edge_ids)

    def __repr__(self) -> str:
        return f"<Network of {len(self):,} edges and {len(self.turns):,} turns for {self.vclass}>"

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two networks with the same edges, turns and free-flow times at the lanes' own speed limits."""
        return self.unrestricted_fingerprint or self._compute_fingerprint(self.free_flow)

    @cached_property
    def index(self) -> dict[str, int]:
        """The index of each edge id."""
        return {edge_id: edge for edge, edge_id in enumerate(self.edge_ids)}

    @cached_property
    def free_flow(self) -> Floats:
        """Each edge's length over the vehicle class's speed limit, in seconds."""
        return _make_read_only(self.feature("free_flow"))

    @cached_property
    def middles(self) -> Floats:
        """A row (x, y) for each edge: the midpoint between its junctions."""
        return _make_read_only((self.attributes[:, 0:2] + self.attributes[:, 2:4]) / 2)

    def feature(self, name: str) -> Floats:
        """Get one feature of every edge.

        Args:
            name: One of `feature_names`.

        Returns:
            A new array.
        """
        return self.attributes[:, self.feature_names.index(name)].copy()

    def features(self, time: float, *, scaled: bool = False) -> Floats:
        """Get all features of every edge.

        Args:
            time: Simulated seconds, for the `time_of_day` column.
            scaled: Whether to map each column to [0, 1].

        Returns:
            A new array with a row for each edge and a column for each of `feature_names`.
        """
        table = (self._scaled_attributes if scaled else self.attributes).copy()
        table[:, self.feature_names.index("time_of_day")] = time % DAY / (DAY if scaled else 1)
        return table

    def shape(self, edge: int) -> Floats:
        """Get an edge's center line.

        Args:
            edge: The edge's index.

        Returns:
            A row (x, y) for each point, in meters.
        """
        return self.shape_points[self.shape_starts[edge] : self.shape_starts[edge + 1]]

    def shortest_path(self, costs: ArrayLike, origin: int, destination: int) -> Ints:
        """Find the cheapest route, or raise `ValueError`.

        Args:
            costs: A cost for each edge. Costs are clipped to a small positive number.
            origin: The first edge's index.
            destination: The last edge's index.

        Returns:
            The route's edge indices, both ends included.
        """
        costs = np.array(costs, np.float64)
        if costs.shape != (len(self),):
            raise ValueError(f"costs need one number for each of the {len(self)} edges, but have shape {costs.shape}")
        if np.isnan(costs.min()):
            raise ValueError(f"the cost of edge {self.edge_ids[int(np.isnan(costs).argmax())]!r} is NaN")
        self._check_edges(origin, destination)
        buffer = np.empty(len(costs), np.int64)
        edge_count = search.fill_route(*self._successors, costs, int(origin), int(destination), buffer)
        if not edge_count:
            raise ValueError(f"no route leads from {self.edge_ids[origin]!r} to {self.edge_ids[destination]!r}")
        return buffer[-edge_count:].copy()

    def reachable(self, edge: int, *, backward: bool = False) -> Bools:
        """Find the edges that a route from an edge can reach.

        Args:
            edge: The edge's index.
            backward: Find the edges from which `edge` can be reached instead.

        Returns:
            A mask over the edges, which includes `edge`.
        """
        self._check_edges(edge)
        is_reachable = np.isfinite(self._compute_distances(np.ones(len(self)), edge, backward=backward))
        is_reachable[edge] = True
        return is_reachable

    def cost_via(self, costs: ArrayLike, origin: int, destination: int) -> Floats:
        """Compute the cost of the cheapest route through each edge.

        Args:
            costs: A cost for each edge.
            origin: The first edge's index.
            destination: The last edge's index.

        Returns:
            For each edge, that cost without those of the two ends. It is infinite if there is no such route.
        """
        self._check_edges(origin, destination)
        edge_costs = np.clip(np.asarray(costs, np.float64).reshape(len(self)), search.MIN_COST, search.MAX_COST)
        from_origin = self._compute_distances(edge_costs, origin, backward=False)
        to_destination = self._compute_distances(edge_costs, destination, backward=True)
        route_costs = from_origin + edge_costs + to_destination
        route_costs[[origin, destination]] = from_origin[destination]
        return route_costs

    def check_route(self, route: ArrayLike, origin: int, destination: int) -> Ints:
        """Validate a route, or raise a `ValueError` that says why it cannot be driven.

        Args:
            route: Edge indices.
            origin: The expected first edge.
            destination: The expected last edge.

        Returns:
            A copy of the route.
        """
        edges = np.asarray(route)
        if edges.ndim != 1 or not edges.size or edges.dtype.kind not in "iu":
            raise ValueError(f"a route is a list of edge indices, not {route!r:.80}")
        edges = edges.astype(np.int64)
        self._check_edges(edges.min(), edges.max())
        edge_ids = self.edge_ids
        if edges[0] != origin or edges[-1] != destination:
            raise ValueError(
                f"it leads from {edge_ids[edges[0]]!r} to {edge_ids[edges[-1]]!r}, "
                f"not from {edge_ids[origin]!r} to {edge_ids[destination]!r}"
            )
        index = search.find_illegal_turn(*self._successors, edges)
        if index >= 0:
            raise ValueError(f"no legal turn leads from {edge_ids[edges[index]]!r} to {edge_ids[edges[index + 1]]!r}")
        return edges

    def to_networkx(self) -> nx.DiGraph[str]:
        """Convert the network to a NetworkX graph.

        Returns:
            A node for each edge, with its features, and a link for each turn, weighted by the next free-flow time.
        """
        graph: nx.DiGraph[str] = nx.DiGraph()
        for edge_id, row in zip(self.edge_ids, self.attributes.tolist(), strict=True):
            features = dict(zip(self.feature_names, row, strict=True))
            del features["time_of_day"]
            graph.add_node(edge_id, **features)
        graph.add_weighted_edges_from(
            (self.edge_ids[start], self.edge_ids[end], float(self.free_flow[end])) for start, end in self.turns
        )
        return graph

    def _compute_fingerprint(self, free_flow: Floats) -> str:
        array_digest = hashlib.sha256(self.turns.tobytes() + free_flow.tobytes()).hexdigest()
        return files.compute_digest(self.edge_ids, array_digest)

    def _compute_distances(self, costs: Floats, edge: int, *, backward: bool) -> Floats:
        adjacency = self._predecessors if backward else self._successors
        distances = np.empty(len(self))
        search.fill_distances(*adjacency, costs, int(edge), distances)
        return distances

    def _check_edges(self, *edges: int) -> None:
        for edge in edges:
            if not 0 <= edge < len(self):
                raise ValueError(f"{edge} is not an edge index; they run from 0 to {len(self) - 1}")

    @cached_property
    def _scaled_attributes(self) -> Floats:
        span = np.ptp(self.attributes, axis=0)
        return (self.attributes - self.attributes.min(axis=0)) / np.where(span > 0, span, 1)

    @cached_property
    def _successors(self) -> tuple[search.Indices, search.Indices]:
        return self._build_adjacency(self.turns[:, 0], self.turns[:, 1])

    @cached_property
    def _predecessors(self) -> tuple[search.Indices, search.Indices]:
        return self._build_adjacency(self.turns[:, 1], self.turns[:, 0])

    def _build_adjacency(self, sources: Ints, targets: Ints) -> tuple[search.Indices, search.Indices]:
        """Return the row starts and column indices of the adjacency matrix in compressed sparse row format."""
        order = np.argsort(sources, kind="stable")
        starts = np.searchsorted(sources[order], np.arange(len(self) + 1))
        return starts.astype(np.uint32), targets[order].astype(np.uint32)


def _make_read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array

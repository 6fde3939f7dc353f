"""Collecting events into one record for each trip."""

from dataclasses import dataclass

from cosim.core.events import Event, LearnerStarted, RouteChosen, Trip, TripEnded
from cosim.io.arrays import Ints


@dataclass(slots=True)
class TripRecord:
    """The events of one trip. `ended` is None until the trip has ended."""

    learner: LearnerStarted
    trip: Trip
    chosen: RouteChosen
    ended: TripEnded | None = None

    @property
    def depart(self) -> float | None:
        """The time of insertion, or None if the probe was not inserted or the trip has not ended."""
        return self.ended.depart if self.ended else None

    @property
    def scored_route(self) -> Ints:
        """The route whose regret is computed: the agent's choice, or the last route of SUMO's router if delegated."""
        if self.ended is None or self.ended.final_route is None:
            return self.chosen.route
        return self.ended.final_route

    @property
    def reached_destination(self) -> bool:
        """Whether the probe drove to its destination, by the chosen route or by another."""
        return self.ended is not None and (self.ended.status == "arrived" or self.ended.reached_destination)

    @property
    def time_on_road(self) -> float | None:
        """Seconds from insertion to the end of the trip, including the time on an edge that the probe never left."""
        ended = self.ended
        if ended is None:
            return None
        total = float(ended.edge_times.sum())
        if ended.depart is None or ended.stuck_entered is None or ended.stuck_time is None:
            return total
        return max(total, ended.stuck_entered + ended.stuck_time - ended.depart)

    def list_traversals(self) -> list[tuple[int, float, float, bool]]:
        """List the edges that a live probe drove, up to the one on which it got stuck.

        Returns:
            For each edge: its index, the entry time, the time on it, and whether that time is only a lower bound.
        """
        ended = self.ended
        if ended is None or ended.depart is None:
            return []
        traversals = []
        entered = ended.depart
        for edge, duration in zip(ended.route.tolist(), ended.edge_times.tolist(), strict=True):
            if edge == ended.stuck_edge and entered > (ended.stuck_entered or 0.0) - 1e-3:
                break
            traversals.append((edge, entered, duration, False))
            entered += duration
        if ended.stuck_edge is not None and ended.stuck_time is not None:
            traversals.append((ended.stuck_edge, entered, ended.stuck_time, True))
        return traversals


class TripCollector:
    """An event listener that appends a record to `records` for each routed trip.

    The events of different learners may be interleaved, provided that those of each learner are in order. If a vehicle
    requests another route while under way, its record keeps the first choice.
    """

    def __init__(self) -> None:
        self.records: list[TripRecord] = []
        self._learners: dict[str, LearnerStarted] = {}
        self._last_requests: dict[str, Trip] = {}
        self._active_records: dict[tuple[str, int], TripRecord] = {}

    def __call__(self, event: Event) -> None:
        """Process an event.

        Args:
            event: The next event. Those that do not describe a trip or a learner's start are ignored.
        """
        match event:
            case Trip():
                self._last_requests[event.learner] = event
            case RouteChosen() if (event.learner, event.number) not in self._active_records:
                record = TripRecord(self._learners[event.learner], self._last_requests[event.learner], event)
                self._active_records[event.learner, event.number] = record
                self.records.append(record)
            case TripEnded():
                self._active_records.pop((event.learner, event.number)).ended = event
            case LearnerStarted():
                self._start_learner(event)

    def _start_learner(self, event: LearnerStarted) -> None:
        if event.learner in self._learners:  # its job is retried, so the trips of the earlier attempt never end
            self._active_records = {
                key: record for key, record in self._active_records.items() if record.learner.learner != event.learner
            }
        self._learners[event.learner] = event

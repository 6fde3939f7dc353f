"""Edge times from vehicles outside the run."""

from collections import deque

import numpy as np

from cosim.bus.connection import MqttMessage
from cosim.bus.protocol import MAX_REPORT_BYTES, ReportReceipt, VehicleReport, build_topic
from cosim.bus.session import BrokerSession
from cosim.core.events import Feedback

MAX_QUEUED_REPORTS = 10_000  # further reports get no receipt, so their senders retry


class VehicleReportReceiver:
    """Validates, deduplicates and acknowledges reports, and queues them as feedback.

    Args:
        session: The run's session.
    """

    def __init__(self, session: BrokerSession) -> None:
        self.delivered_count = 0
        self._session = session
        self._closed_ids = set(session.network.closed_ids)
        self._received_keys: set[tuple[str, int]] = set()
        self._queue: deque[Feedback] = deque()

    def take_feedback(self) -> list[Feedback]:
        """Remove the queued reports.

        Returns:
            Feedback without a learner or a trip, in order of arrival.
        """
        feedback = [self._queue.popleft() for _ in range(len(self._queue))]
        self.delivered_count += len(feedback)
        return feedback

    def handle_message(self, message: MqttMessage) -> None:
        """Handle a message on the `reports` topic. It is called on the network thread.

        Args:
            message: The message.
        """
        session = self._session
        report = session.validator.parse_message(VehicleReport, message, MAX_REPORT_BYTES)
        if report is None:
            return
        edge_index = session.network.index
        unknown_ids = [edge for edge in report.edges if edge not in edge_index and edge not in self._closed_ids]
        if report.session not in (None, session.session_id):
            session.validator.count_drop("stale")
        elif unknown_ids:
            session.validator.reject_message(message, f"the network has no edge {unknown_ids[0]!r}")
        elif len(self._queue) >= MAX_QUEUED_REPORTS:
            session.validator.count_drop("overflow")
        else:
            self._enqueue_report(report)
            receipt = ReportReceipt(vehicle=report.vehicle, seq=report.seq)
            session.connection.send(MqttMessage(build_topic(session.run_name, "receipts"), receipt.encode()))

    def _enqueue_report(self, report: VehicleReport) -> None:
        key = (report.vehicle, report.seq)
        if key in self._received_keys:
            self._session.validator.count_drop("repeated")
            return
        self._received_keys.add(key)
        edges = np.array([self._session.network.index.get(edge, -1) for edge in report.edges], np.int64)
        is_open = edges >= 0  # a vehicle of another class also drives edges that are closed to the probes
        if is_open.any():
            feedback = Feedback(
                learner="",
                trip=None,
                edges=edges[is_open],
                entered=np.array(report.entered)[is_open],
                travel_times=np.array(report.travel_times)[is_open],
            )
            self._queue.append(feedback)

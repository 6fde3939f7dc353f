"""The example agents, against the same rules written as in-process agents."""

import random

import numpy as np
import pytest

import cosim
from bus.harness import REMOTE, assert_same_trips, call_before_trip, drive_trips, get_example_command, open_peer
from cosim.bus import protocol


class MeanAgent(cosim.Agent):
    def setup(self):
        self.sums = self.network.free_flow.copy()
        self.counts = np.ones(len(self.network))

    def costs(self, trip):
        return self.sums / self.counts

    def observe(self, feedback):
        np.add.at(self.sums, feedback.edges, feedback.travel_times)
        np.add.at(self.counts, feedback.edges, 1)


class SamplingAgent(MeanAgent):
    def costs(self, trip):
        if trip.number == 0:
            self.draws = random.Random(f"{self.rng.bit_generator.seed_seq.entropy} {trip.pair}")
        return super().costs(trip) * [self.draws.gauss(1, 0.2 / int(count) ** 0.5) for count in self.counts]


@pytest.mark.parametrize(("file", "reference_agent"), [("mqtt_agent.js", MeanAgent), ("mqtt_agent.py", SamplingAgent)])
def test_example_separates_learners_despite_invalid_messages_duplicates_and_a_restart(
    broker, start_process, grid_options, monkeypatch, file, reference_agent
):
    monkeypatch.setattr(protocol, "BATCH_BYTES", 5000)  # the network is sent in several chunks
    source = get_example_command(file)[1].read_text()
    assert len(source.splitlines()) < 60
    assert not [line for line in source.splitlines() if "import" in line and "cosim" in line]

    def send_invalid_and_duplicate_batches():
        previous_batches = [payload for topic, payload in subscriber.received if topic == "to/x"]
        for payload in (
            b"",
            b"null",
            b"{",
            b'{"session": "old", "seq": 0, "client": null, "events": []}',
            *previous_batches,
        ):
            subscriber.send("to/x", payload)
        subscriber.send("to/x", previous_batches[-1])

    agent = start_process(*get_example_command(file), broker.url, "default", "x")
    grid_options |= {"interleave": True, "noise": 20}  # enough to make the learners switch routes
    with open_peer(broker) as subscriber:
        trips = drive_trips(
            REMOTE,
            broker=broker.url,
            listeners=[call_before_trip(4, send_invalid_and_duplicate_batches), call_before_trip(9, broker.restart)],
            **grid_options,
        )
    assert_same_trips(trips, drive_trips(reference_agent, **grid_options))
    assert trips.route.map(tuple).nunique() > 4
    assert agent.wait(60) == 0, agent.stdout.read()

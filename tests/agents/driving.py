"""Utilities that send trips and feedback to one learner, without a controller."""

import numpy as np

import cosim
from cosim.hosting.spec import get_registry, parse_spec
from cosim.network.pairs import draw_pairs
from cosim.traffic import testbed
from cosim_agents.composed import ComposedAgent
from cosim_agents.learner import Learner
from cosim_agents.policies import describe_decision

TESTBED = testbed.create_testbed_network()  # edge 0 is the entry, 1 to 10 are parallel roads, and 11 is the exit
LEARNING_AGENTS = [name for name, entry_point in get_registry().items() if issubclass(entry_point.load(), Learner)]
PUBLISHED_AGENTS = [name for name in LEARNING_AGENTS if issubclass(get_registry()[name].load(), ComposedAgent)]


def get_fast_options(name):
    """Return options that reduce the size of a tree ensemble."""
    return {"trees": 6} if name.startswith(("teucb", "tets")) else {}


def create_learner(spec, network=TESTBED, seed=0, **options):
    parsed = parse_spec(spec)
    return parsed.agent_class(network, np.random.default_rng(seed), **parsed.options, **options)


def create_trip(depart=0.0, origin=0, destination=11, number=0, horizon=1000):
    endpoints = {"origin": origin, "destination": destination}
    return cosim.Trip(learner="a", number=number, depart=depart, horizon=horizon, pair=0, round=number, **endpoints)


def send_feedback(learner, edges, times, depart=0.0):
    feedback = cosim.Feedback(
        learner="a",
        trip=create_trip(depart),
        edges=np.array(edges),
        entered=np.full(len(edges), depart),
        travel_times=np.array(times, float),
    )
    learner.observe(feedback)


def predict_targets(learner, clock=0.0):
    """Return the mean and the standard deviation that a composed agent's model predicts."""
    prediction = learner.model.predict(describe_decision(learner, create_trip(clock)))
    return prediction.mean, prediction.standard_deviation


def drive_trips(learner, numbers):
    """Drive trips over three pairs, and return their routes. Odd edges are slower in the afternoon."""
    network = learner.network
    pairs = draw_pairs(network, 3, 100)
    routes = []
    for number in numbers:
        rng = np.random.default_rng(number)
        pair = pairs[number % 3]
        depart = rng.uniform(0, cosim.DAY)
        route = np.asarray(learner.choose(create_trip(depart, pair.origin, pair.destination, number)))
        factors = 1 + (route % 2) * (depart > cosim.DAY / 2)
        send_feedback(learner, route, factors * network.free_flow[route] + rng.exponential(3, len(route)), depart)
        routes.append(route.tolist())
    return routes

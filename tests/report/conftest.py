import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def build_trips():
    """Return a factory of arrived trips. Each keyword is an agent's regrets, with the axes pair, seed and trip."""

    def build(**regrets_by_agent):
        tables = []
        for agent, regrets in regrets_by_agent.items():
            regrets = np.asarray(regrets, float)
            pair, seed, trip = np.indices(regrets.shape).reshape(3, -1)
            columns = {"agent": agent, "pair": pair, "seed": seed, "trip": trip, "regret": regrets.ravel()}
            tables.append(pd.DataFrame(columns))
        trips = pd.concat(tables, ignore_index=True)
        times = dict.fromkeys(("travel_time", "time_on_road"), trips["regret"] + 100)
        departures = dict.fromkeys(("depart", "scheduled"), trips["trip"] * 60.0)
        return trips.assign(status="arrived", compute_time=0.001, unrecorded_share=np.nan, **times, **departures)

    return build

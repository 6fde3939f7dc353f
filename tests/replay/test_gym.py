"""`cosim.ReplayEnv` conforms to Gymnasium, and reproduces a replay."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import cosim
from roads import PAIR, format_flow, write_fork_scenario


@pytest.mark.filterwarnings("error")
def test_gymnasium_checker_passes(grid_file):
    for options in ({"scenario": "testbed"}, {"scenario": grid_file, "world": "piecewise", "pairs": 2}):
        check_env(gymnasium.make("cosim.replay.gym:cosim/Replay-v0", trips=20, **options).unwrapped)


@pytest.mark.parametrize("world", ["kde", "linear", "testbed"])
def test_times_and_regret_match_a_replay(grid_file, grid, world):
    options = {"scenario": "testbed"} if world == "testbed" else {"scenario": grid_file, "world": world, "pairs": 2}
    options |= {"trips": 30, "works": "10:20"}
    if world == "kde":
        rng = np.random.default_rng(0)
        rows = (f"{edge},{rng.uniform(0, 86400)},{rng.uniform(5, 40)}\n" for edge in grid.edge_ids * 9)
        Path("day.csv").write_text("edge,entered,travel_time\n" + "".join(rows))
        options["recording"] = "day.csv"
    trips = cosim.run_replay(agents="ts", seed=7, **options).sort_values(["trip", "pair"])
    env = cosim.ReplayEnv(**options)
    observation, _ = env.reset(seed=7)
    done_flags = []
    for trip in trips.itertuples():
        assert (observation["pair"], observation["time_of_day"][0]) == (trip.pair, trip.depart)
        costs = np.ones(len(env.network))
        costs[[env.network.index[edge] for edge in trip.route]] = 0
        route = [env.network.index[edge] for edge in trip.route]
        observation, reward, terminated, truncated, info = env.step(costs) if world == "testbed" else env.drive(route)
        assert (info["route"], info["edge_times"]) == (route, trip.edge_times)
        assert (-reward, info["regret"]) == pytest.approx((trip.travel_time, trip.regret))
        done_flags.append((terminated, truncated))
    assert trips["regret"].sum() > 0
    assert done_flags == [(False, False)] * (len(trips) - 1) + [(False, True)]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(costs)


def test_vector_environments_take_routes_of_different_lengths(grid_file):
    envs = gymnasium.vector.SyncVectorEnv([lambda: cosim.ReplayEnv(grid_file, world="linear", trips=3)] * 2)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    assert all((envs.step(envs.action_space.sample())[4]["regret"] >= 0).all() for _ in range(3))


def test_invalid_arguments_raise_and_leave_the_trip_pending():
    with pytest.raises(cosim.UserError, match=r"reset\(\) takes the seed"):
        cosim.ReplayEnv("testbed", seed=1)
    env = cosim.ReplayEnv("testbed")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="no legal turn"):
        env.drive([0, 11])
    with pytest.raises(ValueError, match="one number for each"):
        env.step([1.0])
    assert env.trip.number == 0


def test_deleting_the_cache_changes_no_episode(tmp_path, monkeypatch):
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "cache"))
    env = cosim.ReplayEnv(write_fork_scenario(tmp_path, format_flow(100)), trips=5, **PAIR)

    def run_episode():
        env.reset(seed=3)
        return [env.step(env.network.free_flow)[4] for _ in range(5)]

    expected = run_episode()
    shutil.rmtree(tmp_path / "cache")
    assert run_episode() == expected

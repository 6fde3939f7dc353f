"""Bandit agents that learn routes in a live SUMO simulation or in a replay of one."""

lazy from cosim.api import record, run_live, run_replay, run_study
lazy from cosim.core.agent import Agent
lazy from cosim.core.events import Feedback, Trip
lazy from cosim.errors import AgentError, CosimError, RunError, UserError
lazy from cosim.hosting.check import check_agent
lazy from cosim.io.clock import DAY
lazy from cosim.network.graph import Network
lazy from cosim.replay.gym import ReplayEnv
lazy from cosim.report.plot import plot_regret
lazy from cosim.storage.reader import load
lazy from cosim.storage.traffic import load_world

__all__ = [
    "DAY",
    "Agent",
    "AgentError",
    "CosimError",
    "Feedback",
    "Network",
    "ReplayEnv",
    "RunError",
    "Trip",
    "UserError",
    "check_agent",
    "load",
    "load_world",
    "plot_regret",
    "record",
    "run_live",
    "run_replay",
    "run_study",
]

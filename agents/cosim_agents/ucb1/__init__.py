"""UCB1 and its two variants, applied to each edge."""

from cosim_agents.ucb1.normal import Ucb1Normal
from cosim_agents.ucb1.tuned import Ucb1Tuned
from cosim_agents.ucb1.ucb1 import Ucb1

__all__ = ["Ucb1", "Ucb1Normal", "Ucb1Tuned"]

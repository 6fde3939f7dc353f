"""`pooled`, the default agent: a hierarchical model whose prior comes from the map. docs/pooled.md describes it."""

from cosim_agents.pooled.agent import Pooled

__all__ = ["Pooled"]

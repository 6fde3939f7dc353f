"""Agents with one tree ensemble for all edges, whose leaves give a mean and a variance."""

from cosim_agents.ensemble.tets import TetsRf, TetsXgb
from cosim_agents.ensemble.teucb import TeucbRf, TeucbXgb

__all__ = ["TetsRf", "TetsXgb", "TeucbRf", "TeucbXgb"]

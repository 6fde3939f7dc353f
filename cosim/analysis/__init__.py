"""Regret, paired comparisons and confidence intervals. Nothing here accesses files."""

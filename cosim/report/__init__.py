"""The HTML report, PDF figures and LaTeX tables."""

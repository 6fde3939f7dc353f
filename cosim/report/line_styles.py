"""The line styles that distinguish agents, in the HTML report and in matplotlib."""

from typing import NamedTuple

# The Okabe-Ito palette for color-blind readers, without its yellow, which has too little contrast on white.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
DASH_PATTERNS: tuple[tuple[float, ...], ...] = ((), (4, 1.6), (1, 1.4), (5, 1.4, 1, 1.4))


class LineStyle(NamedTuple):
    """A color, and the lengths of dashes and gaps in line widths. A solid line has no `dashes`."""

    color: str
    dashes: tuple[float, ...]


def get_line_style(agent_index: int) -> LineStyle:
    """Get an agent's line style.

    Args:
        agent_index: The agent's index among all agents.

    Returns:
        The style. Those of the first 28 agents are distinct.
    """
    cycle, color_index = divmod(agent_index, len(COLORS))
    return LineStyle(COLORS[color_index], DASH_PATTERNS[cycle % len(DASH_PATTERNS)])

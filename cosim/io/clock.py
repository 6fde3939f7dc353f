"""Simulated time, in seconds since the first midnight."""

import math
import re

lazy import numpy as np
lazy from numpy.typing import ArrayLike

DAY = 86_400.0


def parse_time(value: str | float) -> float:
    """Parse a time that the user gave, or raise `ValueError`.

    Args:
        value: A number of seconds, or `HH:MM[:SS]`.

    Returns:
        Seconds.
    """
    match = re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", str(value).strip())
    if match:
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0)
    try:
        seconds = float(value)
    except ValueError, TypeError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{value!r} is not a time; give seconds or HH:MM[:SS]")
    return seconds


def parse_sumo_time(text: str) -> float:
    """Parse a time as SUMO writes it.

    Args:
        text: Seconds, `HH:MM:SS` or `D:HH:MM:SS`.

    Returns:
        Seconds.
    """
    return sum(float(part) * unit for part, unit in zip(reversed(text.split(":")), (1, 60, 3600, DAY), strict=False))


def format_time(seconds: float) -> str:
    """Format a time, rounded to seconds.

    Args:
        seconds: Seconds since the first midnight.

    Returns:
        `HH:MM`, or `HH:MM:SS` if the time is not a whole minute.
    """
    minutes, remainder = divmod(round(seconds), 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{remainder:02}" if remainder else text


def format_periods(times: ArrayLike) -> str:
    """Describe the times of day that are covered. A gap of over half an hour separates two periods.

    Args:
        times: Seconds since the first midnight.

    Returns:
        Periods rounded outward to minutes, such as `00:00-00:13, 07:00-09:00`. One may cross midnight.
    """
    minutes = np.unique(np.asarray(times) % DAY // 60)
    gaps = np.diff(minutes, append=minutes[:1] + DAY / 60)
    last_indices = np.flatnonzero(gaps > 31)
    if len(minutes) and not len(last_indices):
        return "00:00-24:00"
    periods = zip(
        minutes[(np.roll(last_indices, 1) + 1) % max(len(minutes), 1)], minutes[last_indices] + 1, strict=True
    )
    return ", ".join(f"{format_time(begin * 60)}-{format_time(end * 60)}" for begin, end in sorted(periods))

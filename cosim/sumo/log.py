"""The warnings in SUMO's log that mean that vehicles of the scenario are missing from the simulation."""

import re
from collections import Counter
from pathlib import Path

# A description of each kind of loss, and a pattern for SUMO's English messages. The first match counts.
VEHICLE_LOSSES = {
    "ignored, because a route file is not sorted by departure time": r"should be sorted by departure time",
    "without a valid route": r"has no valid route|No route for vehicle|[Vv]ehicle '.*' has no route",
    "unable to depart": r"will not be able to depart|is not allowed to depart|Invalid depart\w+ definition",
    "removed after a collision": r"Removing .*collision|removing vehicle",
    "removed by a teleport": r"teleports beyond arrival edge|Removing vehicle '.*'; waited too long",
    "removed or discarded": r"(?:Removing|Discarding|Ignoring) (?:vehicle|flow) '|aborted waiting|will be removed",
}
PATTERNS = {description: re.compile(pattern) for description, pattern in VEHICLE_LOSSES.items()}
DISCARD_PREFIX = "cosim: "  # of the line that cosim adds, since SUMO discards these vehicles without a warning
ANY_PATTERN = re.compile("|".join([*VEHICLE_LOSSES.values(), f"^{DISCARD_PREFIX}"]))


def summarize_losses(log: Path) -> list[str]:
    """Summarize the warnings about lost vehicles.

    Args:
        log: SUMO's log, in English and without aggregation.

    Returns:
        One message for each kind of loss, with its count and SUMO's first warning.
    """
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    discards = []
    with log.open(encoding="utf-8", errors="replace") as lines:
        for line in filter(ANY_PATTERN.search, lines):
            if line.startswith(DISCARD_PREFIX):
                discards.append(line.strip().removeprefix(DISCARD_PREFIX))
                continue
            description = next(description for description, pattern in PATTERNS.items() if pattern.search(line))
            counts[description] += 1
            examples.setdefault(description, line.strip().removeprefix("Warning: "))
    return discards + [
        f"SUMO gave {count:,} warning{'s' if count > 1 else ''} of vehicles {description}. "
        f"The first: {examples[description]}"
        for description, count in counts.items()
    ]

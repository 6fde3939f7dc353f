"""The types and constraints of options. The aliases are evaluated on first use, and only then import pydantic."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

lazy from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from cosim.network.limits import MAX_PAIRS
lazy from cosim.core.agent import Agent
lazy from cosim.io.clock import parse_time

MAX_TRIPS = 1_000_000  # for each agent, pair and seed
MAX_SEEDS = 100_000
MAX_SEED = 2**63 - 1  # the trips table stores seeds as int64

# What a Python caller may pass.
type AgentInput = str | type[Agent]
type WorksInput = str | Sequence[int | None]

# What the settings hold.
type WorldKind = Literal["kde", "linear", "piecewise", "testbed"]
type Time = Annotated[float, BeforeValidator(_parse_time)]
type File = Annotated[Path, AfterValidator(_make_absolute)]
type Text = Annotated[str, BeforeValidator(_convert_to_text)]
type TextList = Annotated[tuple[Text, ...], BeforeValidator(_wrap_single_item)]
type AgentList = Annotated[tuple[Any, ...], BeforeValidator(_wrap_single_item), AfterValidator(_require_agent)]
type TripCount = Annotated[int, Field(gt=0, le=MAX_TRIPS)]
type Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
type SeedCount = Annotated[int, Field(gt=0, le=MAX_SEEDS)]
type PairSource = Annotated[int | File, Field(union_mode="left_to_right"), AfterValidator(_check_pair_count)]
type TripRange = Annotated[
    tuple[NonNegativeInt, PositiveInt | None], BeforeValidator(_split_range), AfterValidator(_check_range_order)
]


def _parse_time(value: Any) -> float:
    try:
        return parse_time(value)
    except ValueError:
        raise ValueError("must be a time: seconds or HH:MM[:SS]") from None


def _make_absolute(path: Path) -> Path:
    return path.expanduser().absolute()


def _convert_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path | int) else value


def _wrap_single_item(value: Any) -> Any:
    return (value,) if isinstance(value, str | type) else value


def _require_agent(agents: tuple[Any, ...]) -> tuple[Any, ...]:
    if not agents:
        raise ValueError("must name at least one agent")
    return agents


def _check_pair_count(pairs: int | Path) -> int | Path:
    if isinstance(pairs, int) and not 0 < pairs <= MAX_PAIRS:
        raise ValueError(f"must be a file, or a number from 1 to {MAX_PAIRS:,}")
    return pairs


def _split_range(value: Any) -> Any:
    bounds = [bound or None for bound in value.split(":")] if isinstance(value, str) else value
    if not isinstance(bounds, Sequence) or len(bounds) != 2 or bounds[0] is None:
        raise ValueError("must be a range of trips: FIRST:END, or FIRST: for no end")
    return bounds


def _check_range_order(bounds: tuple[int, int | None]) -> tuple[int, int | None]:
    first, end = bounds
    if end is not None and end <= first:
        raise ValueError("must end after it begins")
    return bounds

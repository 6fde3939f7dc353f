"""The JSON codec of events."""

from functools import cache
from typing import Annotated

import pydantic

from cosim.core.events import Event


@cache
def get_event_codec() -> pydantic.TypeAdapter[Event]:
    """Return the adapter that converts events to and from JSON."""
    return pydantic.TypeAdapter(Annotated[Event, pydantic.Field(discriminator="type")])

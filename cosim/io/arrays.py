"""The array types used throughout. In events they are serialized as JSON lists."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema


@dataclass(frozen=True)
class JsonListSchema:
    """A pydantic annotation that validates and serializes an array of `dtype` as a JSON list of `item`."""

    item: core_schema.CoreSchema
    dtype: type

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        items = core_schema.list_schema(self.item)
        return core_schema.no_info_after_validator_function(
            lambda values: np.array(values, self.dtype),
            items,
            serialization=core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist, return_schema=items),
        )


type Ints = Annotated[NDArray[np.int64], JsonListSchema(core_schema.int_schema(ge=0, le=2**31, strict=True), np.int64)]
type Floats = Annotated[
    NDArray[np.float64], JsonListSchema(core_schema.float_schema(allow_inf_nan=False, strict=True), np.float64)
]
type Bools = NDArray[np.bool_]
type Flags = Annotated[Bools, JsonListSchema(core_schema.bool_schema(strict=True), np.bool_)]
type Arrays = dict[str, NDArray[Any]]

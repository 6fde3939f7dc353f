"""Conversion between attributes and the named arrays of a checkpoint.

A key table maps each stored key to an attribute name. The keys are part of the checkpoint format and never change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type State = dict[str, NDArray[Any]]
type KeyTable = Mapping[str, str]


def export_attributes(owner: object, keys: KeyTable) -> State:
    """Copy attributes into named arrays.

    Args:
        owner: The object that has the attributes. Each is an array or a number.
        keys: The attribute name for each stored key.

    Returns:
        A copy of each attribute, by stored key.
    """
    return {key: np.array(getattr(owner, attribute)) for key, attribute in keys.items()}


def restore_attributes(owner: object, keys: KeyTable, state: State) -> None:
    """Set attributes from named arrays. An array without dimensions becomes a Python number.

    Args:
        owner: The object that receives the attributes.
        keys: The attribute name for each stored key.
        state: The arrays of a checkpoint. They are copied, and those not in `keys` are ignored.
    """
    for key, attribute in keys.items():
        value = state[key]
        setattr(owner, attribute, value.copy() if value.ndim else value.item())


def export_records(records: NDArray[Any], keys: KeyTable) -> NDArray[Any]:
    """Copy a structured array, and give its fields their stored names.

    Args:
        records: A one-dimensional structured array.
        keys: The field name for each stored name.

    Returns:
        The copy.
    """
    stored = np.zeros(len(records), [(key, records.dtype[field]) for key, field in keys.items()])
    for key, field in keys.items():
        stored[key] = records[field]
    return stored


def restore_records(stored: NDArray[Any], keys: KeyTable, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Invert `export_records`.

    Args:
        stored: A structured array from a checkpoint.
        keys: The field name for each stored name.
        dtype: The structured type of the result.

    Returns:
        A copy of `stored` with the type `dtype`.
    """
    records = np.zeros(len(stored), dtype)
    for key, field in keys.items():
        records[field] = stored[key]
    return records

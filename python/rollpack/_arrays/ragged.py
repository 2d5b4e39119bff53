"""Fields whose first axis varies. C++ sees each as a padded array beside a field of its lengths."""

from collections.abc import Collection
from typing import Any

import numpy as np

from rollpack._arrays.convert import Array, as_numpy, cast
from rollpack._options import Field

LENGTH, OFFSETS = "@length", "@offsets"


def is_length(name: str, names: Collection[str]) -> bool:
    """Whether a field holds the lengths of another."""
    return name.endswith(LENGTH) and name.removesuffix(LENGTH) in names


def _depth(value: Any) -> int:
    """How many axes an array or nested lists have, by their first entries."""
    if not isinstance(value, list | tuple) and getattr(value, "dtype", None) != np.dtype(object):
        return len(getattr(value, "shape", ()))
    return 1 + (_depth(value[0]) if len(value) else 0)


def pad(what: str, value: Any, field: Field) -> tuple[Array, Array]:
    """Returns the padded values and the lengths of some rows, or of one row with no axis of rows.

    The rows are a sequence of arrays. A single row is an array with as many axes as the field.
    """
    depth = _depth(value)
    if depth == 0:
        raise ValueError(f"{what}: got a single value, expected a sequence for each row")
    starts_empty = depth == 2 and len(value) > 0 and len(value[0]) == 0
    is_one_row = depth <= len(field.shape) and not starts_empty
    rows = [as_numpy(what, row) for row in ([value] if is_one_row else value)]
    longest, *inner = field.padded_shape
    dtype = field.dtype.replace("bfloat16", "float32")
    padded = np.zeros((len(rows), longest, *inner), dtype)
    for i, row in enumerate(rows):
        if row.shape[:1] == (0,):
            continue
        if row.ndim == 0 or list(row.shape[1:]) != inner or len(row) > longest:
            expected = ", ".join([f"up to {longest}", *map(str, inner)])
            raise ValueError(f"{what}: row {i} has shape {list(row.shape)}, expected [{expected}]")
        padded[i, : len(row)] = cast(what, row, dtype)
    lengths = np.array([len(row) for row in rows], np.int32)
    return (padded[0], lengths[0]) if is_one_row else (padded, lengths)


def values_and_offsets(padded: Any, lengths: Any) -> tuple[Any, Any]:
    """The rows of a padded array end to end, and where each starts and the last one ends."""
    longest = padded.shape[lengths.ndim]
    if hasattr(lengths, "new_ones"):  # PyTorch, on any device.
        is_real = lengths.new_ones(longest).cumsum(0) <= lengths[..., None]
        offsets = lengths.new_zeros(lengths.numel() + 1).long()
        offsets[1:] = lengths.flatten().cumsum(0)
        return padded[is_real], offsets
    on_host = np.asarray(lengths)
    return padded[np.arange(longest) < on_host[..., None]], np.insert(on_host.cumsum(), 0, 0)

"""Fills a buffer from the arrays of an offline data set."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rollpack._arrays.convert import integers, reals

if TYPE_CHECKING:
    from rollpack._buffer import ReplayBuffer

_PIECE_ROWS = 4096  # So that arrays on a disk are not read into memory whole.


def count_rows(arrays: Mapping[str, Any]) -> int:
    """How many rows the data set has. Raises if its arrays disagree."""
    counts = {}
    for name, array in arrays.items():
        if getattr(array, "shape", None) == () or not hasattr(array, "__len__"):
            raise TypeError(f'field "{name}": got {array!r}, expected an array with a value a row')
        counts[name] = len(array)
    if not any(counts.values()):
        raise ValueError("arrays: expected at least one field and one row")
    first, count = next(iter(counts.items()))
    for name, own in counts.items():
        if own != count:
            raise ValueError(f'field "{name}": got {own} rows, but "{first}" has {count}')
    return count


def _per_row(what: str, values: Any, count: int) -> Any:
    if values.shape not in ((), (count,)):
        raise ValueError(f"{what}: got {len(values)} for {count} rows")
    return np.broadcast_to(values, count)


def fill(buffer: "ReplayBuffer", arrays: Mapping[str, Any], streams: Any, priorities: Any) -> None:
    """Adds all the rows, and truncates their streams."""
    count = count_rows(arrays)
    streams = _per_row("streams", integers("streams", streams), count)
    if priorities is not None:
        priorities = _per_row("priorities", reals("priorities", priorities), count)
    for start in range(0, count, _PIECE_ROWS):
        piece = slice(start, start + _PIECE_ROWS)
        rows = {name: array[piece] for name, array in arrays.items()}
        own = None if priorities is None else priorities[piece]
        buffer.add(rows, streams[piece], priorities=own, timeout=0)
    for stream in np.unique(streams).tolist():
        buffer.close_stream(stream, truncate=True)

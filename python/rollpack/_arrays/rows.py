"""Turns the mapping that `add` is given into arrays that fit the buffer's fields."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rollpack import _core
from rollpack._arrays import ragged
from rollpack._arrays.convert import Array, as_numpy, cast, dtype_name, flat, integers, is_bfloat16
from rollpack._arrays.nests import flatten
from rollpack._arrays.packed import download
from rollpack._batch import Batch
from rollpack._options import Field


def _label(name: str) -> str:
    return f'field "{name}"'


def _declared(name: str, fields: Mapping[str, Field]) -> Field | None:
    return fields.get(name) or fields.get(name.removeprefix("next_"))


def _lacks_row_axis(arrays: Mapping[str, Array], fields: Mapping[str, Field]) -> bool:
    """Whether the arrays are the values of a single row, and so have no axis of rows."""
    declared = [(array, _declared(name, fields)) for name, array in arrays.items()]
    known = [array.ndim == len(field.shape) for array, field in declared if field]
    if known:
        # If only scalar fields are declared, this may instead be a batch of one row whose scalars
        # lack the axis. The undeclared arrays decide.
        unknown = [array for array, field in declared if not field and array.ndim]
        shaped = any(field and field.shape for _, field in declared)
        return all(known) and (shaped or not unknown or any(len(a) != 1 for a in unknown))
    shapes = [array.shape for array in arrays.values() if array.ndim]
    if len(shapes) == len(arrays) or all(shape[0] == 1 for shape in shapes):
        return False
    # Shapes such as [32, 4] and [32] together mean a batch, so a scalar among them is a mistake.
    ranks = {len(shape) for shape in shapes}
    return not (len({shape[0] for shape in shapes}) == 1 and 1 in ranks and len(ranks) > 1)


def flat_rows(rows: Any, fields: Mapping[str, Field]) -> dict[str, Any]:
    """Returns the values by field name, with those of varying length padded."""
    if not hasattr(rows, "items"):
        raise TypeError(f"rows: got {type(rows).__name__}, expected a dict of arrays by field name")
    values = flatten(rows)
    if isinstance(rows, Batch):
        values |= {name + ragged.LENGTH: lengths for name, lengths in rows.lengths.items()}
    for name, value in list(values.items()):
        if not isinstance(name, str):
            raise TypeError(f"rows: got the key {name!r}, expected a field's name")
        field = _declared(name, fields)
        if field and field.max_length and name + ragged.LENGTH not in values:
            values[name], values[name + ragged.LENGTH] = ragged.pad(_label(name), value, field)
    return values


def read_rows(
    rows: Mapping[str, Any],
    fields: Mapping[str, Field],
    read: Callable[[str, Any], Array] = as_numpy,
) -> dict[str, Array]:
    """Returns each value of `flat_rows` as an array whose axis 0 is the row.

    `fields` may be incomplete.
    """
    arrays = {name: read(_label(name), value) for name, value in rows.items()}
    for name in fields:
        if name not in arrays:
            is_nested = any(other.startswith(f"{name}.") for other in arrays)
            hint = (
                '; a mapping gives a field for each entry, such as "obs.KEY"' if is_nested else ""
            )
            raise ValueError(f"{_label(name)}: is missing{hint}")
    if not arrays:
        raise ValueError("rows: expected at least one field")
    bare = _lacks_row_axis(arrays, fields)
    arrays = {name: a[None] if bare or a.ndim == 0 else a for name, a in arrays.items()}
    for name, array in arrays.items():
        if (field := _declared(name, fields)) and array.shape[1:] != field.padded_shape:
            expected = ", ".join(["rows", *map(str, field.padded_shape)])
            got = f"{dtype_name(array)}{list(array.shape[bare:])}"
            raise ValueError(f"{_label(name)}: got {got}, expected {field.dtype}[{expected}]")
    first, count = next((name, len(array)) for name, array in arrays.items())
    for name, array in arrays.items():
        if len(array) != count:
            hint = "" if fields else "; if this is one transition, give its shapes in fields="
            raise ValueError(
                f'{_label(name)}: got {len(array)} rows, but "{first}" has {count}{hint}'
            )
    return arrays


def infer_fields(
    rows: Mapping[str, Any],
    arrays: Mapping[str, Array],
    given: Mapping[str, Field],
    sums_reward: bool,
    roles: dict[str, str],
) -> dict[str, Field]:
    """Returns a Field for each array: the given Field, or else the array's own shape and dtype.

    `next_X` takes after `X`. `sums_reward` says that the buffer's window needs a real reward.
    """
    fields = {}
    for name, array in arrays.items():
        dtype = "bfloat16" if is_bfloat16(rows[name]) else dtype_name(array)
        # A first reward that is the Python integer 0 does not mean that all rewards are integers.
        untyped = not hasattr(rows[name], "dtype")
        if dtype == "float64" or ((sums_reward or untyped) and _core.is_reward_name(name, roles)):
            dtype = "float32"
        fields[name] = _declared(name, given) or Field(array.shape[1:], dtype)
    for name, field in fields.items():
        predecessor = fields.get(name.removeprefix("next_"), field)
        if name not in given and predecessor.shape == field.shape:
            fields[name] = replace(field, dtype=predecessor.dtype)
    return fields


def in_order(arrays: Mapping[str, Array], fields: Mapping[str, Field]) -> list[Array]:
    """The arrays in the order of their fields."""
    for name in arrays:
        if name not in fields:
            raise ValueError(f"{_label(name)}: is not one of the buffer's: {', '.join(fields)}")
    return [arrays[name] for name in fields]


def cast_rows(arrays: Mapping[str, Array], fields: Mapping[str, Field]) -> dict[str, Array]:
    """The arrays, cast to their fields' dtypes."""
    pairs = zip(fields.items(), in_order(arrays, fields), strict=True)
    return {name: cast(_label(name), array, field.dtype) for (name, field), array in pairs}


def read_update(
    ids: Any, values: Any, fields: Mapping[str, Field]
) -> tuple[Array, dict[str, Field], dict[str, Array]]:
    """The ids, the fields and the cast arrays of a call of `update`."""
    numbers = integers("ids", ids).reshape(-1)
    rows = download(flat_rows(values, fields))
    own = {name: fields[name] for name in rows if name in fields}
    in_order(rows, fields if len(own) < len(rows) else own)  # Refuses any other name.
    arrays = cast_rows(read_rows(rows, own), own)
    if all(np.ndim(rows[name]) == len(field.shape) for name, field in own.items()):
        arrays = {name: array.repeat(len(numbers), 0) for name, array in arrays.items()}
    name, array = next(iter(arrays.items()))
    if len(array) != len(numbers):
        raise ValueError(f"{_label(name)}: got {len(array)} rows for {len(numbers)} ids")
    return numbers, own, arrays


def _choose_rows(where: Any, count: int) -> Array:
    """`where` as a boolean for each row."""
    chosen = flat("where", cast("where", as_numpy("where", where), "bool"))
    if chosen.ndim == 0:
        return chosen.repeat(count)
    if len(chosen) != count:
        raise ValueError(f"where: got {len(chosen)} for {count} rows")
    return chosen


def _choose_per_row(what: str, values: Array | None, chosen: Array) -> Array | None:
    """The entries of `values` that belong to chosen rows. A scalar stands for all rows."""
    if values is None or values.ndim == 0:
        return values
    if len(values) != len(chosen):
        raise ValueError(f"{what}: got {len(values)} for {len(chosen)} rows")
    return values[chosen]


def apply_where(
    where: Any, arrays: dict[str, Array], streams: Array | None, priorities: Array | None
) -> tuple[dict[str, Array], Array | None, Array | None]:
    """Returns the arrays, streams and priorities without the rows that `where` leaves out."""
    if where is None:
        return arrays, streams, priorities
    chosen = _choose_rows(where, len(next(iter(arrays.values()))))
    return (
        arrays if chosen.all() else {name: array[chosen] for name, array in arrays.items()},
        _choose_per_row("streams", streams, chosen),
        _choose_per_row("priorities", priorities, chosen),
    )

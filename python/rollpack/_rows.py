"""Turns the mapping that `add` is given into arrays that fit the buffer's fields."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rollpack._arrays import Array, as_numpy, cast, dtype_name, flat, is_bfloat16
from rollpack._options import Field


def _label(name: str) -> str:
    return f'field "{name}"'


def _declared(name: str, fields: Mapping[str, Field]) -> Field | None:
    return fields.get(name) or fields.get(name.removeprefix("next_"))


def _is_one_bare_row(arrays: Mapping[str, Array], fields: Mapping[str, Field]) -> bool:
    """Whether the arrays lack the axis of rows, as one transition's values do."""
    declared = [(array, _declared(name, fields)) for name, array in arrays.items()]
    known = [array.ndim == len(field.shape) for array, field in declared if field]
    if known:
        # A scalar field cannot tell a bare row from a batch of one that has a scalar in it.
        unknown = [array for array, field in declared if not field and array.ndim]
        shaped = any(field and field.shape for _, field in declared)
        return all(known) and (shaped or not unknown or any(len(a) != 1 for a in unknown))
    shapes = [array.shape for array in arrays.values() if array.ndim]
    if len(shapes) == len(arrays) or all(shape[0] == 1 for shape in shapes):
        return False
    # [32, 4] beside [32] is a batch, and a scalar among them a mistake.
    ranks = {len(shape) for shape in shapes}
    return not (len({shape[0] for shape in shapes}) == 1 and 1 in ranks and len(ranks) > 1)


def read_rows(
    rows: Mapping[str, Any],
    fields: Mapping[str, Field],
    read: Callable[[str, Any], Array] = as_numpy,
) -> dict[str, Array]:
    """Each value as an array whose axis 0 is rows. `fields` are those known so far."""
    if not hasattr(rows, "items"):
        raise TypeError(f"rows: got {type(rows).__name__}, expected a dict of arrays by field name")
    arrays = {}
    for name, value in rows.items():
        if not isinstance(name, str):
            raise TypeError(f"rows: got the key {name!r}, expected a field's name")
        arrays[name] = read(_label(name), value)
    for name in fields:
        if name not in arrays:
            raise ValueError(f"{_label(name)}: is missing")
    if not arrays:
        raise ValueError("rows: expected at least one field")
    bare = _is_one_bare_row(arrays, fields)
    arrays = {name: a[None] if bare or a.ndim == 0 else a for name, a in arrays.items()}
    for name, array in arrays.items():
        if (field := _declared(name, fields)) and array.shape[1:] != field.shape:
            expected = ", ".join(["rows", *map(str, field.shape)])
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
) -> dict[str, Field]:
    """A field for each array: the one given for it or its predecessor, or else its own type."""
    fields = {}
    for name, array in arrays.items():
        dtype = "bfloat16" if is_bfloat16(rows[name]) else dtype_name(array)
        # A first reward written 0 says nothing of the later ones.
        untyped = not hasattr(rows[name], "dtype")
        if dtype == "float64" or (name == "reward" and (sums_reward or untyped)):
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
    """The arrays in their fields' types."""
    pairs = zip(fields.items(), in_order(arrays, fields), strict=True)
    return {name: cast(_label(name), array, field.dtype) for (name, field), array in pairs}


def _choose_rows(where: Any, count: int) -> Array:
    """`where` as a boolean for each row."""
    chosen = flat("where", cast("where", as_numpy("where", where), "bool"))
    if chosen.ndim == 0:
        return chosen.repeat(count)
    if len(chosen) != count:
        raise ValueError(f"where: got {len(chosen)} for {count} rows")
    return chosen


def _choose_per_row(what: str, values: Array | None, chosen: Array) -> Array | None:
    """Those of `values` that belong to chosen rows. A scalar stands for all rows."""
    if values is None or values.ndim == 0:
        return values
    if len(values) != len(chosen):
        raise ValueError(f"{what}: got {len(values)} for {len(chosen)} rows")
    return values[chosen]


def apply_where(
    where: Any, arrays: dict[str, Array], streams: Array | None, priorities: Array | None
) -> tuple[dict[str, Array], Array | None, Array | None]:
    """All three without the rows that `where` leaves out."""
    if where is None:
        return arrays, streams, priorities
    chosen = _choose_rows(where, len(next(iter(arrays.values()))))
    return (
        arrays if chosen.all() else {name: array[chosen] for name, array in arrays.items()},
        _choose_per_row("streams", streams, chosen),
        _choose_per_row("priorities", priorities, chosen),
    )

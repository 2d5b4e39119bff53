"""Finds the numbers in an environment's info, for the run's metrics."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollpack._arrays.convert import Array

Numbers = dict[str, float]

_MAX_NAMES, _MAX_NAME_BYTES = 64, 128  # As in schema/include/rollpack/schema/info.h.
# The run reports these in other ways.
_SKIPPED = {
    "episode",
    "action_mask",
    "final_info",
    "final_obs",
    "final_observation",
    "terminal_observation",
    "TimeLimit.truncated",
}


def numbers_in(info: Mapping[Any, Any], env: int | None = None) -> Numbers:
    """The numbers and booleans of an info. Those in an inner dict are named OUTER.INNER.

    With `env`, the info is a vector environment's, and the result is one environment's.
    """
    found: dict[str, float] = {}
    for key, value in info.items():
        if key in _SKIPPED or str(key).startswith("_"):
            continue
        if isinstance(value, Mapping):
            found |= {f"{key}.{name}": inner for name, inner in numbers_in(value, env).items()}
            continue
        own = value
        if env is not None:
            has_one = info.get(f"_{key}")
            is_column = isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > env
            own = value[env] if is_column and (has_one is None or has_one[env]) else None
        if isinstance(own, int | float | np.integer | np.floating | np.bool_):
            found[str(key)] = float(own)
    return found


def as_table(infos: Mapping[int, Numbers] | None) -> tuple[str, Array | None, Array | None]:
    """The `info_names`, `info_rows` and `info_values` of an Act."""
    every_name = {name for numbers in (infos or {}).values() for name in numbers}
    names = sorted(
        name
        for name in every_name
        if name.isprintable() and 0 < len(name.encode()) <= _MAX_NAME_BYTES
    )[:_MAX_NAMES]
    if not infos or not names:
        return "", None, None
    values = [[numbers.get(name, np.nan) for name in names] for numbers in infos.values()]
    with np.errstate(over="ignore"):  # The server leaves out what is not finite.
        return "\n".join(names), np.array(list(infos), np.uint32), np.array(values, np.float32)

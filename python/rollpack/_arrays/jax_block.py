"""A batch as JAX arrays."""

import functools
import math
from typing import Any

import jax
import numpy as np

from rollpack._options import Field

# Where an array starts in the block, its shape, and its dtype.
_Part = tuple[int, tuple[int, ...], Any]


@functools.partial(jax.jit, static_argnums=1)
def _split(packed: Any, parts: tuple[_Part, ...]) -> list[Any]:
    arrays = []
    for start, shape, dtype in parts:
        own = packed[start : start + math.prod(shape) * dtype.itemsize]
        arrays.append((own != 0 if dtype == np.bool_ else own.view(dtype)).reshape(shape))
    return arrays


def _narrow_in_place(name: str, array: Any, dtype: Any) -> None:
    """Rewrites a 64-bit array as the 32 bits that JAX uses by default, from its first byte on."""
    narrow = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(narrow, array):
        raise ValueError(f'field "{name}": a value does not fit {dtype}; set jax_enable_x64')
    array.reshape(-1).view(dtype)[: narrow.size] = narrow.reshape(-1)


class JaxBlock:
    """Sends a batch in host memory to JAX's device in one copy, and splits it there.

    It has the methods of `_core.Batch`. The ids stay a NumPy array, which keeps their 64 bits.
    """

    def __init__(self, host: Any, fields: dict[str, Field], device: Any) -> None:
        packed, parts = host.packed(False), {}
        self._arrays = [host.array(i, False) for i in range(len(fields))]
        for i, (name, field) in enumerate(fields.items()):
            if name == "@ids":
                continue
            array, dtype = self._arrays[i], jax.dtypes.canonicalize_dtype(field.dtype)
            if dtype.itemsize < array.itemsize:
                _narrow_in_place(name, array, dtype)
            start = array.ctypes.data - packed.ctypes.data if array.size else 0
            parts[i] = (start, array.shape, dtype)
        self._packed = jax.device_put(packed, device)
        for i, array in zip(parts, _split(self._packed, tuple(parts.values())), strict=True):
            self._arrays[i] = array

    def array(self, field: int, _torch: bool, /) -> Any:
        return self._arrays[field]

    def packed(self, _torch: bool, /) -> Any:
        return self._packed

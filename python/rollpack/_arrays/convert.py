"""Converts whatever users pass as an array to NumPy, without silently changing a value."""

import functools
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollpack import _core

Array = NDArray[Any]
_INT64 = np.dtype(np.int64)
_DLPACK_CPU = (1, 0)


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _without_rounding(what: str, values: Any, floats: Array) -> Array:
    """Repairs or refuses `floats`, NumPy's reading of the list `values`, if integers were rounded.

    NumPy reads a list as floats if the list mixes huge integers with small integers or floats.
    """
    if not (np.abs(floats) >= 2**53).any():
        return floats
    exact = np.asarray(values, dtype=object)
    if all(isinstance(value, int) and value >= 0 for value in exact.flat):
        return exact.astype(np.uint64)
    if any(isinstance(value, int) and float(value) != value for value in exact.flat):
        raise ValueError(f"{what}: no one dtype holds all of its values; pass an array")
    return floats


class _CpuExport:
    """Wraps a device array so that DLPack exports a CPU copy. NumPy asks for that only from 2.1."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**{**options, "dl_device": _DLPACK_CPU})


def as_numpy(what: str, value: Any) -> Array:
    """Returns `value` as a NumPy array of booleans, integers or floats.

    bfloat16 is widened to float32. `what` names the value in error messages.
    """
    if hasattr(value, "keys"):
        raise TypeError(f'{what}: is a mapping; give each entry its own field, such as "obs.KEY"')
    try:
        if _is_tensor(value):
            value = (value.float() if is_bfloat16(value) else value).numpy(force=True)
        elif isinstance(value, list | tuple) and any(map(_is_tensor, value)):
            value = [as_numpy(what, row) for row in value]
        elif hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            on_cpu = value.__dlpack_device__()[0] == _DLPACK_CPU[0]
            if not on_cpu:
                value = np.from_dlpack(_CpuExport(value))
            elif not hasattr(value, "__array__"):
                value = np.from_dlpack(value)
        array = np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{what}: cannot be read as one array ({error})") from error
    if isinstance(value, list | tuple) and array.dtype == np.float64:
        array = _without_rounding(what, value, array)
    if is_bfloat16(array):
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what}: got {type(value).__name__} of {array.dtype}, expected numbers")
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        raise ValueError(f"{what}: has masked values; fill them, or leave rows out with where=")
    if array.itemsize > 8:
        raise TypeError(f"{what}: got {array.dtype}, which no field holds; cast it to float64")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def dtype_name(array: Any) -> str:
    """The name of a NumPy array's or PyTorch tensor's dtype, such as "float32"."""
    return _name_of(array.dtype)


@functools.cache  # NumPy takes microseconds to format a dtype's name.
def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def is_bfloat16(value: object) -> bool:
    """Whether an array of any framework holds bfloat16."""
    dtype = getattr(value, "dtype", None)
    return getattr(dtype, "kind", "V") == "V" and str(dtype).endswith("bfloat16")


def widen_bfloat16(bits: Array) -> Array:
    """Converts bfloat16 values, held as uint16, to float32."""
    return (bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def cast(what: str, array: Array, dtype: str) -> Array:
    """`array` as a contiguous array of `dtype`, in which uint16 stands for bfloat16.

    float64 is rounded to float32. Any other change of a value is an error.
    """
    if dtype != "bfloat16" and array.dtype == dtype:
        return np.asarray(array, order="C")
    try:
        return _core.convert(np.asarray(array, order="C"), dtype_name(array), dtype)
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None


def integers(what: str, value: Any) -> NDArray[np.int64]:
    """Returns `value` as an int64 array with no axis or one axis."""
    if isinstance(value, range):
        return np.arange(value.start, value.stop, value.step)
    if type(value) is np.ndarray and value.dtype is _INT64 and value.ndim == 1:
        return np.ascontiguousarray(value)
    if type(value) is int and value.bit_length() < 64:
        return np.array(value)
    array = as_numpy(what, value)
    if array.dtype == np.bool_:
        raise TypeError(f"{what}: got booleans, expected whole numbers")
    return flat(what, cast(what, array, "int64"))


def reals(what: str, value: Any) -> NDArray[np.float64]:
    """Returns `value` as a float64 array with no axis or one axis."""
    array = (
        value if type(value) is np.ndarray and value.dtype.kind == "f" else as_numpy(what, value)
    )
    return flat(what, np.asarray(array, np.float64, order="C"))


def flat(what: str, array: Array) -> Array:
    """Reshapes `[rows, 1]` to `[rows]`. Raises if a row has more than one value."""
    if array.ndim < 2:
        return array
    if math.prod(array.shape) != len(array):
        raise ValueError(f"{what}: got shape {list(array.shape)}, expected one value a row")
    return array.reshape(-1)

"""PyTorch tensors on a GPU as input, read by one download that nobody waits for."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from rollpack import _core
from rollpack._arrays import as_numpy, dtype_name, flat
from rollpack._target import Target

# The address, size and dtype of a contiguous array, and whether it is on the GPU.
Description = tuple[int, int, int, bool]


def is_on_gpu(value: Any) -> bool:
    """Whether a value is a plain PyTorch tensor on a GPU."""
    return getattr(value, "is_cuda", False) is True and not value.is_sparse


@functools.cache
def _open(index: int) -> tuple[_core.Device, Target]:
    target = Target("cpu" if index < 0 else f"cuda:{index}", "torch")
    return _core.Device(target.device), target


def _number_of(array: Any) -> int:
    return _core.dtype_number(dtype_name(array))


class Download:
    """The arrays of one call, from one GPU and from the host. It keeps them alive meanwhile."""

    __slots__ = ("_held", "_index", "device", "stream")

    def __init__(self, *values: Any) -> None:
        """From the GPU of the first value that is on one."""
        self._index = next(filter(is_on_gpu, values)).get_device()
        self._held: list[Any] = []
        self.device, target = _open(self._index)
        self.stream = target.stream()

    def read(self, what: str, value: Any) -> Any:
        """A tensor that is on this GPU as it is, and anything else as NumPy."""
        if not is_on_gpu(value) or value.get_device() != self._index:
            return as_numpy(what, value)
        try:
            _number_of(value)
        except ValueError as error:
            raise TypeError(f"{what}: {error}") from None
        return value

    def describe(self, array: Any) -> Description:
        """Of what `read` returned."""
        if isinstance(array, np.ndarray):
            self._held.append(array := np.asarray(array, order="C"))
            return array.ctypes.data, array.size, _number_of(array), False
        self._held.append(array := array.resolve_neg().contiguous())
        return array.data_ptr(), array.numel(), _number_of(array), True

    def per_row(self, what: str, value: Any, count: int | None = None) -> Description:
        """Describes a scalar, or a value for each of `count` rows."""
        array = flat(what, self.read(what, value))
        if array.ndim and count is not None and len(array) != count:
            raise ValueError(f"{what}: got {len(array)} for {count} rows")
        if what in ("ids", "streams") and dtype_name(array) == "bool":
            raise TypeError(f"{what}: got booleans, expected whole numbers")
        return self.describe(array)


class PendingIds(NDArrayOperatorsMixin):
    """The ids of rows that are on their way from a GPU. Any use waits, and is that of an array."""

    def __init__(self, future: _core.FutureIds) -> None:
        self._future = future

    @functools.cached_property
    def _ids(self) -> NDArray[np.int64]:
        return self._future.get()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        ids = np.asarray(self._ids, dtype)
        return ids.copy() if copy else ids

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = [value._ids if isinstance(value, PendingIds) else value for value in inputs]
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._ids, name)

    def __getitem__(self, index: Any) -> Any:
        return self._ids[index]

    def __iter__(self) -> Iterator[np.int64]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return repr(self._ids)

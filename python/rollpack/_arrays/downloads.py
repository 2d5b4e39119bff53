"""Takes PyTorch tensors on a GPU as input, through one asynchronous download for each call."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from rollpack import _core
from rollpack._arrays.convert import as_numpy, dtype_name, flat
from rollpack._arrays.gpus import open_gpu
from rollpack._arrays.target import Target

# A contiguous array's address, number of elements and dtype number, and whether it is on the GPU.
Description = tuple[int, int, int, bool]


def is_on_gpu(value: Any) -> bool:
    """Whether a value is a dense PyTorch tensor on a GPU that rollpack can use.

    Any other GPU tensor is downloaded by PyTorch, while the caller waits.
    """
    if getattr(value, "is_cuda", False) is not True or value.is_sparse:
        return False
    return isinstance(_open(value.get_device())[0], _core.Device)


@functools.cache
def _open(index: int) -> tuple[_core.Device | str, Target]:
    target = Target("cpu" if index < 0 else f"cuda:{index}", "torch")
    return open_gpu(target.device), target


def _dtype_number(array: Any) -> int:
    return _core.dtype_number(dtype_name(array))


class Download:
    """Describes one call's arrays, on one GPU or on the host, to C++, and keeps them alive."""

    __slots__ = ("_held", "_index", "device", "stream")

    def __init__(self, *values: Any) -> None:
        """Uses the GPU of the first value that is on a GPU, and that GPU's current stream."""
        self._index = next(filter(is_on_gpu, values)).get_device()
        self._held: list[Any] = []
        device, target = _open(self._index)
        assert isinstance(device, _core.Device)
        self.device = device
        self.stream = target.stream()

    def read(self, what: str, value: Any) -> Any:
        """Returns a tensor on this download's GPU unchanged, and any other value as NumPy."""
        if not is_on_gpu(value) or value.get_device() != self._index:
            return as_numpy(what, value)
        try:
            _dtype_number(value)
        except ValueError as error:
            raise TypeError(f"{what}: {error}") from None
        return value

    def describe(self, array: Any) -> Description:
        """Describes an array that `read` returned, making it contiguous if necessary."""
        if isinstance(array, np.ndarray):
            self._held.append(array := np.asarray(array, order="C"))
            return array.ctypes.data, array.size, _dtype_number(array), False
        self._held.append(array := array.resolve_neg().contiguous())
        return array.data_ptr(), array.numel(), _dtype_number(array), True

    def per_row(self, what: str, value: Any, count: int | None = None) -> Description:
        """Describes a scalar, or a value for each of `count` rows."""
        array = flat(what, self.read(what, value))
        if array.ndim and count is not None and len(array) != count:
            raise ValueError(f"{what}: got {len(array)} for {count} rows")
        if what in ("ids", "streams") and dtype_name(array) == "bool":
            raise TypeError(f"{what}: got booleans, expected whole numbers")
        return self.describe(array)


class PendingIds(NDArrayOperatorsMixin):
    """The ids of rows that are still being downloaded from a GPU.

    Behaves like a NumPy array of the ids. The first use waits for the download.
    """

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

"""Arrays that are views of one block of bytes, on the host or on a GPU."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollpack._arrays.target import Target, import_torch
from rollpack._options import Field

_ALIGNMENT = 64


def view(packed: Any, start: int, rows: int, field: Field) -> Any:
    """The field's array at byte `start` of `packed`. NumPy sees bfloat16 as uint16."""
    if isinstance(packed, np.ndarray):
        dtype = field.dtype.replace("bfloat16", "uint16")
        return np.ndarray((rows, *field.padded_shape), dtype, packed, start)
    kind = getattr(import_torch(), field.dtype)
    size = rows * math.prod(field.padded_shape) * kind.itemsize
    return packed[start : start + size].view(kind).view(rows, *field.padded_shape)


def new_block(sizes: Sequence[int], target: Target) -> tuple[Any, list[int]]:
    """Host memory for arrays of these sizes in bytes, and where each starts.

    For a GPU it is a pinned tensor, which PyTorch reuses once it has been dropped and copied.
    """
    starts = [0, *itertools.accumulate(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)]
    if target.device == "cpu":
        return np.zeros(starts[-1], np.uint8), starts
    torch = import_torch()
    return torch.empty(starts[-1], dtype=torch.uint8, device="cpu", pin_memory=True), starts


def download(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `arrays` with its GPU tensors moved to the host, in one copy from each GPU."""
    by_gpu: dict[object, dict[str, Any]] = {}
    for name, array in arrays.items():
        if getattr(array, "is_cuda", False) is True:
            by_gpu.setdefault(array.device, {})[name] = array
    on_host = dict(arrays)
    for tensors in by_gpu.values():
        on_host |= _download_together(tensors)
    return on_host


def _bytes_of(tensor: Any) -> Any:
    values = tensor.detach().resolve_neg().contiguous()
    # A tensor of one element is contiguous with any stride, but a view as bytes needs stride 1.
    return values.as_strided((values.numel(),), (1,)).view(import_torch().uint8)


def _download_together(tensors: Mapping[str, Any]) -> dict[str, Any]:
    # The widest types go first, so that each array starts aligned.
    names = sorted(tensors, key=lambda name: -tensors[name].element_size())
    flat = [_bytes_of(tensors[name]) for name in names]
    pieces = import_torch().cat(flat).cpu().split([len(piece) for piece in flat])
    return {
        name: piece.view(tensors[name].dtype).view(tensors[name].shape)
        for name, piece in zip(names, pieces, strict=True)
    }


class ReceivedBlock:
    """A batch from host memory, with the methods of `_core.Batch`. It reaches a GPU in one copy."""

    def __init__(
        self,
        fields: dict[str, Field],
        rows: int | Sequence[int],
        starts: Sequence[int],
        packed: Any,
        target: Target,
    ) -> None:
        """`rows` is the length of all the arrays, or of each."""
        self._fields, self._starts = fields, starts
        self._rows = [rows] * len(fields) if isinstance(rows, int) else rows
        self._packed: Any = packed
        if target.is_torch and isinstance(packed, np.ndarray):
            self._packed = import_torch().from_numpy(packed)
        if target.device != "cpu":
            # PyTorch keeps the pinned memory until the copy has read it, and then reuses it.
            self._packed = self._packed.pin_memory().to(target.device, non_blocking=True)
            self._copied = import_torch().cuda.current_stream(target.device).record_event()

    def fields(self) -> dict[str, Field]:
        return self._fields

    def use_on(self, _stream: int, /) -> None:
        stream = import_torch().cuda.current_stream(self._packed.device)
        stream.wait_event(self._copied)
        self._packed.record_stream(stream)

    def array(self, field: int, _torch: bool, /) -> Any:
        kind = list(self._fields.values())[field]
        return view(self._packed, self._starts[field], self._rows[field], kind)

    def packed(self, _torch: bool, /) -> Any:
        return self._packed

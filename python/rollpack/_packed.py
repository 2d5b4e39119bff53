"""Arrays that are views of one block of bytes, on the host or on a GPU."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollpack._arrays import Array
from rollpack._options import Field
from rollpack._target import Target, import_torch


def view(packed: Any, start: int, rows: int, field: Field) -> Any:
    """The array that starts there. NumPy has no bfloat16, and sees it as uint16."""
    if isinstance(packed, np.ndarray):
        dtype = field.dtype.replace("bfloat16", "uint16")
        return np.ndarray((rows, *field.shape), dtype, packed, start)
    kind = getattr(import_torch(), field.dtype)
    size = rows * math.prod(field.shape) * kind.itemsize
    return packed[start : start + size].view(kind).view(rows, *field.shape)


def download(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The same mapping, with the tensors that were on a GPU brought back in one copy."""
    on_gpu = {name: a for name, a in arrays.items() if getattr(a, "is_cuda", False) is True}
    return {**arrays, **_bring_back(on_gpu)} if on_gpu else dict(arrays)


def _bring_back(tensors: Mapping[str, Any]) -> dict[str, Any]:
    torch = import_torch()
    # The widest types go first, so that each array starts aligned.
    names = sorted(tensors, key=lambda name: -tensors[name].element_size())
    flat = [tensors[name].detach().contiguous().reshape(-1).view(torch.uint8) for name in names]
    pieces = torch.cat(flat).cpu().split([len(piece) for piece in flat])
    return {
        name: piece.view(tensors[name].dtype).view(tensors[name].shape)
        for name, piece in zip(names, pieces, strict=True)
    }


class ReceivedBlock:
    """A batch from a server, with the methods that `Batch` needs. One copy takes it to a GPU."""

    def __init__(
        self,
        fields: dict[str, Field],
        rows: int,
        starts: Sequence[int],
        packed: Array,
        target: Target,
    ) -> None:
        self._fields, self._rows, self._starts = fields, rows, starts
        self._packed: Any = packed
        if target.is_torch:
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
        return view(self._packed, self._starts[field], self._rows, kind)

    def packed(self, _torch: bool, /) -> Any:
        return self._packed

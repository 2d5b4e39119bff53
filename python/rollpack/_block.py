"""Several arrays in one allocation."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rollpack import _core
from rollpack._options import Field, checked_fields, whole_number
from rollpack._packed import view
from rollpack._target import Framework, Target, import_torch


class Block(Mapping[str, Any]):
    """Writable arrays of shape `[rows, ...]` that are views of one zeroed allocation.

    The memory is pinned if there is a GPU, and `to` moves all of it in one copy.

    Args:
        fields: The type of each array's rows.
        rows: How many rows each array has.
        framework: "numpy" (the default) or "torch", for the views in host memory.
        pin_for: The GPU that pins the memory, "auto" for the first, or "cpu" for none.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        rows: int,
        *,
        framework: Framework | None = None,
        pin_for: object = "auto",
    ) -> None:
        self._upload: Any = None  # The event after the latest copy that reads this block.
        self._fields = checked_fields(fields)
        self._rows = whole_number("rows", rows)
        self._host_is_torch = Target(None, framework).is_torch
        self._pin_for = str(pin_for)
        self._on_gpu = False
        core = _core.Block.create(self._fields, self._rows, self._pin_for)
        self._starts = dict(zip(self._fields, core.starts(), strict=False))
        self._packed: Any = core.packed()
        if self._host_is_torch:
            self._packed = import_torch().from_numpy(self._packed)

    @property
    def packed(self) -> Any:
        """The whole block as uint8. Fields start at multiples of 64 bytes."""
        self.wait()
        return self._packed

    def __getitem__(self, name: str) -> Any:
        field, packed = self._fields[name], self.packed
        if field.dtype == "bfloat16" and isinstance(packed, np.ndarray):
            raise TypeError(f'field "{name}": NumPy has no bfloat16; pass framework="torch"')
        return view(packed, self._starts[name], self._rows, field)

    def __setitem__(self, name: str, value: Any) -> None:
        self[name][...] = value

    def _tensor(self) -> Any:
        packed = self._packed
        return import_torch().from_numpy(packed) if isinstance(packed, np.ndarray) else packed

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def wait(self) -> None:
        """Waits until `to` has read this block. Taking a view does so too; an older view cannot."""
        if self._upload is not None:
            self._upload.synchronize()
            self._upload = None

    def __del__(self) -> None:
        if hasattr(self, "_upload"):
            self.wait()

    def to(self, device: object) -> "Block":
        """A new block on `device`, by one copy.

        A copy to a GPU is asynchronous, on the current stream, and gives PyTorch tensors. A copy
        to "cpu" is complete on return, and gives what the first host block gave.
        """
        if str(device) in ("cpu", "cpu:0"):
            if not self._on_gpu:
                framework: Framework = "torch" if self._host_is_torch else "numpy"
                host = Block(self._fields, self._rows, framework=framework, pin_for=self._pin_for)
                host._packed[:] = self._packed
                return host
            # PyTorch keeps pinned memory for reuse; pinning anew would take longer than the copy.
            pinned = import_torch().empty_like(self._packed, device="cpu", pin_memory=True)
            pinned.copy_(self._packed)
            host = copy.copy(self)
            host._packed = pinned if self._host_is_torch else pinned.numpy()
            host._on_gpu = False
            return host

        torch = import_torch()
        target = Target(device, "torch")
        if target.device == "cpu":
            return self.to("cpu")
        self.wait()
        moved = copy.copy(self)
        moved._packed = self._tensor().to(target.device, non_blocking=True, copy=True)
        moved._on_gpu = True
        if not self._on_gpu:
            self._upload = torch.cuda.Event(blocking=True)
            self._upload.record(torch.cuda.current_stream(target.device))
        return moved

"""Several arrays in one allocation."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rollpack import _core
from rollpack._arrays.gpus import gpu_in_use, open_gpu
from rollpack._arrays.packed import view
from rollpack._arrays.target import Framework, Target, import_torch
from rollpack._options import Field, checked_fields, whole_number


class Block(Mapping[str, Any]):
    """Writable arrays of shape `[rows, ...]` that are views of one zeroed allocation.

    `to` moves all the arrays in one copy, from pinned memory. A forked child process gets its own
    copy of the block.

    Args:
        fields: For each array, the shape and dtype of one row.
        rows: How many rows each array has.
        framework: "numpy" (the default) or "torch", for the views in host memory.
        pin_for: The GPU to pin the memory for, or "cpu" to leave the memory unpinned. "auto" never
            initialises a GPU just to pin: the memory is pinned at once if PyTorch is already using
            a GPU, and otherwise at the first `to` that names a GPU.
    """

    _unpinned: _core.Block | None = None  # The memory, until pin_for="auto" has pinned it.
    _upload: _core.Event | None = None  # Recorded after the latest copy of this block to a GPU.

    def __init__(
        self,
        fields: Mapping[str, Field],
        rows: int,
        *,
        framework: Framework | None = None,
        pin_for: object = "auto",
    ) -> None:
        self._fields = checked_fields(fields)
        self._rows = whole_number("rows", rows)
        if framework == "jax":
            raise ValueError('framework: a block is writable, so it takes "numpy" or "torch"')
        self._host_is_torch = Target(None, framework).is_torch
        self._pin_for = str(pin_for)
        self._on_gpu = False
        core = _core.Block.create(self._fields, self._rows)
        if self._pin_for == "auto":
            self._unpinned = core
            self._pin_if_due(gpu_in_use())
        elif self._pin_for != "cpu":
            gpu = (gpu_in_use() or "cuda") if self._pin_for == "cuda" else self._pin_for
            core.pin(_core.Device(gpu))
        self._starts = dict(zip(self._fields, core.starts(), strict=False))
        self._packed: Any = core.packed()
        if self._host_is_torch:
            self._packed = import_torch().from_numpy(self._packed)

    def _pin_if_due(self, gpu: str | None) -> None:
        # If rollpack cannot use the GPU, the memory stays unpinned. PyTorch can still copy it.
        if self._unpinned and gpu and isinstance(device := open_gpu(gpu), _core.Device):
            self._unpinned.pin(device)
            self._unpinned = None

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out pinning and uploads: a copy must neither pin nor wait for the original."""
        return {**vars(self), "_unpinned": None, "_upload": None}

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
        """Waits until an asynchronous `to` has finished reading this block.

        Indexing the block waits too. Call `wait` before writing through a view taken earlier.
        """
        if self._upload is not None:
            self._upload.wait()
            self._upload = None

    def __del__(self) -> None:
        self.wait()

    def to(self, device: object) -> "Block":
        """Returns a new block on `device`, made with one copy.

        A copy to a GPU is asynchronous, on the current CUDA stream, and gives PyTorch tensors. A
        copy to "cpu" is complete on return, and has the `framework` of the original host block.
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

        target = Target(device, "torch")
        if target.device == "cpu":
            return self.to("cpu")
        self.wait()
        self._pin_if_due(target.device)
        moved = copy.copy(self)
        moved._packed = self._tensor().to(target.device, non_blocking=True, copy=True)
        moved._on_gpu = True
        if self._on_gpu:
            return moved
        if isinstance(gpu := open_gpu(target.device), _core.Device):
            self._upload = gpu.record(target.stream())
        else:
            import_torch().cuda.current_stream(target.device).synchronize()
        return moved

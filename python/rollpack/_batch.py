"""What a buffer hands out."""

from collections.abc import Iterator, Mapping
from typing import Any

from rollpack import _core
from rollpack._arrays import widen_bfloat16
from rollpack._packed import ReceivedBlock
from rollpack._target import Target, import_torch

_EXTRAS = ("@ids", "@probabilities", "@weights")


class BatchLayout:
    """What all batches of one kind share."""

    def __init__(self, example: _core.Batch | ReceivedBlock, target: Target) -> None:
        fields = example.fields()
        self.is_torch = is_torch = target.is_torch
        self.stream = target.stream
        self.torch: Any = import_torch() if is_torch else None
        self.positions = {name: i for i, name in enumerate(fields) if name not in _EXTRAS}
        self.extras = {name: i for i, name in enumerate(fields) if name in _EXTRAS}
        self.widened = {n for n, f in fields.items() if f.dtype == "bfloat16" and not is_torch}


class Batch(Mapping[str, Any]):
    """Arrays by field name, all views of one block, which stay valid while they are referenced.

    They are NumPy arrays or PyTorch tensors. On a GPU each is safe on the stream that is
    current when it is taken from the batch, with no synchronisation. NumPy has
    no bfloat16, and gets a float32 copy.
    """

    __slots__ = ("_arrays", "_core", "_layout", "_stream")

    def __init__(self, core: _core.Batch | ReceivedBlock, layout: BatchLayout, stream: int) -> None:
        self._core = core
        self._layout = layout
        self._stream = stream  # The latest that the block was made ready for.
        self._arrays: dict[str, Any] = {}

    def _follow_stream(self) -> None:
        # A capture may not wait for work outside it, and begins by waiting for the whole GPU.
        if not self._layout.torch.cuda.is_current_stream_capturing():
            self._stream = self._layout.stream()
            self._core.use_on(self._stream)

    def _view(self, view: Any) -> Any:
        layout = self._layout
        if layout.stream() != self._stream:
            self._follow_stream()
        return layout.torch.from_dlpack(view) if layout.is_torch else view

    def __getitem__(self, name: str) -> Any:
        layout = self._layout
        array = self._arrays.get(name)
        if array is None:
            array = self._core.array(layout.positions[name], layout.is_torch)
            if layout.is_torch:
                array = layout.torch.from_dlpack(array)
            elif name in layout.widened:
                array = widen_bfloat16(array)
            self._arrays[name] = array
        if layout.is_torch and layout.stream() != self._stream:
            self._follow_stream()
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.positions)

    def __len__(self) -> int:
        """The number of fields. `len(batch.ids)` is the number of rows or windows."""
        return len(self._layout.positions)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {list(array.shape)}" for name, array in self.items())
        return f"Batch({shapes})"

    def _extra(self, name: str) -> Any:
        if name not in self._layout.extras:
            raise AttributeError(f"only a sampled batch has {name[1:]}")
        return self._view(self._core.array(self._layout.extras[name], self._layout.is_torch))

    @property
    def ids(self) -> Any:
        """int64: the id of each row, or of each window's first row."""
        return self._extra("@ids")

    @property
    def probabilities(self) -> Any:
        """float64: the chance that each had in one draw."""
        return self._extra("@probabilities")

    @property
    def weights(self) -> Any:
        """float32: importance weights. All 1 unless the sampler is `Prioritized`."""
        return self._extra("@weights")

    @property
    def packed(self) -> Any:
        """uint8: the whole block."""
        return self._view(self._core.packed(self._layout.is_torch))

"""The batch that sampling returns."""

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from rollpack import _core
from rollpack._arrays import ragged
from rollpack._arrays.convert import widen_bfloat16
from rollpack._arrays.nests import joined, unflatten
from rollpack._arrays.packed import ReceivedBlock
from rollpack._arrays.target import Target, import_torch

_EXTRAS = ("@ids", "@probabilities", "@weights", "@sources")


class BatchLayout:
    """The field positions and array framework that all batches with the same fields share."""

    def __init__(self, example: _core.Batch | ReceivedBlock, target: Target) -> None:
        fields = example.fields()
        self.is_torch = is_torch = target.is_torch
        self.stream = target.stream
        self.torch: Any = import_torch() if is_torch else None
        self.to_tensor: Any = None
        if is_torch:
            # A batch from a server holds views of one tensor. Taking `.data` of each view lets
            # autograd treat the views as separate tensors.
            is_local = isinstance(example, _core.Batch)
            self.to_tensor = import_torch().from_dlpack if is_local else operator.attrgetter("data")
        self.to_jax: Any = None
        if target.is_jax:
            from rollpack._arrays.jax_block import JaxBlock  # noqa: PLC0415 (JAX is optional)

            self.to_jax = functools.partial(JaxBlock, fields=fields, device=target.jax_device)
        self.extras = {
            name: i
            for i, name in enumerate(fields)
            if name in _EXTRAS or ragged.is_length(name, fields) or name.endswith(ragged.OFFSETS)
        }
        self.positions = {name: i for i, name in enumerate(fields) if name not in self.extras}
        is_numpy = not is_torch and not target.is_jax
        self.widened = {n for n, f in fields.items() if f.dtype == "bfloat16" and is_numpy}


class Batch(Mapping[str, Any]):
    """A mapping from field name to array. The arrays are views of one block of memory.

    The arrays are those of NumPy, PyTorch or JAX, and stay valid while they are referenced. On a
    GPU, an array needs no synchronisation on the CUDA stream that is current when the array is
    taken from the batch, or on any stream passed to its `record_stream`. NumPy has no bfloat16, so
    a bfloat16 field comes out as a float32 copy.

    Nested values are fields with names such as "obs.image". `batch["obs"]` gives them as a dict,
    and `batch["obs", "image"]` works too. Iteration, `in` and `get` see only the fields' own names.
    """

    __slots__ = ("_arrays", "_core", "_layout", "_stream")

    def __init__(self, core: _core.Batch | ReceivedBlock, layout: BatchLayout, stream: int) -> None:
        self._core = core if layout.to_jax is None else layout.to_jax(core)
        self._layout = layout
        self._stream = stream  # The CUDA stream that the block was last made ready for.
        self._arrays: dict[str, Any] = {}

    def _use_on_current_stream(self) -> None:
        # A CUDA graph capture may not wait for work outside the capture. Nor does it need to: a
        # capture begins by synchronising the whole GPU.
        if not self._layout.torch.cuda.is_current_stream_capturing():
            self._stream = self._layout.stream()
            self._core.use_on(self._stream)

    def _view(self, view: Any) -> Any:
        layout = self._layout
        if layout.stream() != self._stream:
            self._use_on_current_stream()
        return layout.to_tensor(view) if layout.is_torch else view

    def __getitem__(self, name: Any) -> Any:
        layout = self._layout
        array = self._arrays.get(name)
        if array is None:
            if name not in layout.positions:
                return self._under(joined(name))
            array = self._core.array(layout.positions[name], layout.is_torch)
            if layout.is_torch:
                array = layout.to_tensor(array)
            elif name in layout.widened:
                array = widen_bfloat16(array)
            self._arrays[name] = array
        if layout.is_torch and layout.stream() != self._stream:
            self._use_on_current_stream()
        return array

    def _all(self) -> dict[str, Any]:
        """As `dict(self)` for tensors, and faster. It is for a batch that has just been drawn."""
        array, to_tensor = self._core.array, self._layout.to_tensor
        return {name: to_tensor(array(i, True)) for name, i in self._layout.positions.items()}

    def _under(self, name: Any) -> Any:
        """The field with this name, or else the nest of those whose names start with it."""
        if name in self:
            return self[name]
        inner = {n.removeprefix(f"{name}."): self[n] for n in self if n.startswith(f"{name}.")}
        if not inner:
            raise KeyError(name)
        return unflatten(inner)

    def __contains__(self, name: object) -> bool:
        return joined(name) in self._layout.positions

    def get(self, name: Any, default: Any = None) -> Any:
        """The field with this name, or `default`."""
        if name not in self:
            return default
        return self[name]

    def nested(self) -> dict[str, Any]:
        """All the fields, as nested dicts."""
        return unflatten(self)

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
        """float64: the probability that a single draw picks each row or window."""
        return self._extra("@probabilities")

    @property
    def weights(self) -> Any:
        """float32: importance weights. All 1 unless the sampler is `Prioritized`."""
        return self._extra("@weights")

    @property
    def sources(self) -> Any:
        """int32: for a batch of a `Mix`, the position of each row's buffer in the mix."""
        if "@sources" not in self._layout.extras:
            raise AttributeError("only a batch of a Mix has sources")
        return self._extra("@sources")

    @property
    def lengths(self) -> dict[str, Any]:
        """int32: for each field whose first axis varies, the length of each row's value."""
        names = (name for name in self._layout.extras if name.endswith(ragged.LENGTH))
        return {name.removesuffix(ragged.LENGTH): self._extra(name) for name in names}

    def unpadded(self, name: Any) -> tuple[Any, Any]:
        """A field of varying length as values and offsets.

        Row `i` has the values from `offsets[i]` to `offsets[i + 1]`. With `ragged="offsets"` the
        batch holds both. Otherwise they are computed from the padded array, which waits for a GPU.
        """
        if (offsets := joined(name) + ragged.OFFSETS) in self._layout.extras:
            return self[name], self._extra(offsets)
        return ragged.values_and_offsets(self[name], self.lengths[joined(name)])

    @property
    def packed(self) -> Any:
        """uint8: the bytes of the whole block that holds the batch's arrays."""
        return self._view(self._core.packed(self._layout.is_torch))

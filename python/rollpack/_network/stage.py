"""Runs a user's encoder as one of the learner's modules, on the learner's own memory."""

import contextlib
import math
from typing import Any

import torch
from torch import Tensor

from rollpack._network.encoder import Encoder, EncoderError
from rollpack._network.layers import normalize

# A name as "LAYER.NAME", its offset among the flat weights, its shape, and whether it is trained.
Parameter = tuple[str, int, list[int], bool]


def on_stream(device: str, stream: int) -> Any:
    """A context, which may be entered again, in which PyTorch queues work on a learner's stream."""
    if device == "cpu":
        return contextlib.nullcontext()
    return torch.cuda.stream(torch.cuda.ExternalStream(stream, device))


class Stage:
    """python/bindings/learner/python_module.cc calls `forward` and `backward`.

    The encoder's parameters and buffers become views of `weights`. So the learner's optimizer
    trains them, and its checkpoints hold them. A normalizer may come before the encoder.
    """

    def __init__(
        self,
        encoder: Encoder,
        model: dict[str, Any],
        parameters: list[Parameter],
        weights: Any,
        gradient: Any,
        device: str,
        stream: int,
    ) -> None:
        self._encoder, self._on_stream = encoder, on_stream(device, stream)
        self._precision = contextlib.nullcontext()
        if model["precision"] == "bfloat16":
            self._precision = torch.autocast(
                device.split(":", maxsplit=1)[0], torch.bfloat16, cache_enabled=False
            )
        encoder.is_normalized = len(model["layers"]) > 1
        self._statistics: list[Tensor] = []
        self._trained: list[Tensor] = []
        self._gradients: list[Tensor] = []
        self._buffers: dict[str, Tensor] = {}  # The views of the arrays that are not trained.
        self._output: Any = None
        with self._on_stream:
            encoder.to(device)
            for path, offset, shape, is_trained in parameters:
                (layer, _, name), end = path.partition("."), offset + math.prod(shape)
                view = weights[offset:end].view(shape)
                if encoder.is_normalized and layer == "0":
                    self._statistics.append(view)
                    continue
                array = encoder.array(name)
                if array.dtype == torch.float32:
                    array.data = view
                if not is_trained:
                    self._buffers[name] = view
                elif gradient is not None:
                    self._trained.append(array)
                    self._gradients.append(gradient[offset:end].view(shape))
            if gradient is not None:
                gradient.zero_()

    def _read_buffers(self) -> None:
        for name, view in self._buffers.items():
            if (own := self._encoder.array(name)).data_ptr() != view.data_ptr():
                own.copy_(view)

    def _write_buffers(self) -> None:
        """Saves the buffers that are no views: those of another dtype, and those assigned anew."""
        for name, view in self._buffers.items():
            if (own := self._encoder.array(name)).data_ptr() != view.data_ptr():
                view.copy_(own.detach())
                if own.dtype == torch.float32:
                    owner, _, attribute = name.rpartition(".")
                    setattr(self._encoder.network.get_submodule(owner), attribute, view.data)

    def forward(self, x: Tensor, output: Tensor, rows: int, keeps: bool, _for_input: bool) -> None:
        """A call that `keeps` its activations is for training, and runs in training mode."""
        with self._on_stream:
            if rows < len(x):
                x, output = x[:rows], output[:rows]
            if self._statistics:
                x = normalize(x.reshape(rows, -1), *self._statistics[:2])
            self._read_buffers()
            self._encoder.set_mode(training=keeps)
            with torch.set_grad_enabled(keeps), self._precision:
                y = self._encoder(x.clone())  # The network may change its input in place.
            output.copy_(y.detach())
            if keeps:
                self._output = y
                self._write_buffers()

    def backward(
        self, output_gradient: Tensor, trains: bool, adds: bool, input_gradient: Tensor | None
    ) -> None:
        if input_gradient is not None or not trains:
            raise EncoderError("a user's network gives only the gradient of its weights")
        y, self._output = self._output, None
        if not self._trained or not y.requires_grad:
            return
        with self._on_stream:
            found = torch.autograd.grad(
                y,
                self._trained,
                output_gradient.to(y.dtype),
                allow_unused=True,
                materialize_grads=True,
            )
            for view, gradient in zip(self._gradients, found, strict=True):
                dense = gradient.to_dense()  # An embedding's may be sparse.
                view.add_(dense) if adds else view.copy_(dense)

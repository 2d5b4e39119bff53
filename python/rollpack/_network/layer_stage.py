"""Runs built-in layers as one of the learner's modules, where no LibTorch module suits PyTorch."""

import math
from typing import Any

import torch
from torch import Tensor

from rollpack._network.layers import make_layer, run_layers
from rollpack._network.stage import Parameter, on_stream


class LayerStage:
    """Has the methods of `Stage`, and computes what learner/network/torch/layers.cc does.

    It runs the layers from `first` to `end`, of which `head` is the model's last linear one.
    """

    def __init__(
        self,
        model: dict[str, Any],
        bounds: tuple[int, int, int],
        parameters: list[Parameter],
        weights: Any,
        gradient: Any,
        device: str,
        stream: int,
    ) -> None:
        first, head, end = bounds
        self._on_stream = on_stream(device, stream)
        self._precision, self._head = getattr(torch, model["precision"]), head - first
        with torch.device("meta"):
            self._layers = [make_layer(layer) for layer in model["layers"][first:end]]
        self._trained: list[Tensor] = []
        self._gradients: list[Tensor] = []
        self._kept: Any = None
        for path, offset, shape, is_trained in parameters:
            number, *owners, name = path.split(".")
            if not first <= int(number) < end:
                continue
            place = slice(offset, offset + math.prod(shape))
            # `.data` hides from autograd that other parts of the flat weights change meanwhile.
            view = weights[place].view(shape).data
            if is_trained:
                view = torch.nn.Parameter(view, requires_grad=gradient is not None)
            setattr(self._layers[int(number) - first].get_submodule(".".join(owners)), name, view)
            if view.requires_grad:
                self._trained.append(view)
                self._gradients.append(gradient[place].view(shape))
        if gradient is not None:
            with self._on_stream:
                gradient.zero_()

    def forward(self, x: Tensor, output: Tensor, rows: int, keeps: bool, for_input: bool) -> None:
        with self._on_stream, torch.set_grad_enabled(keeps):
            x = x[:rows].to(torch.float32).detach().requires_grad_(for_input)
            y, _ = run_layers(
                self._layers, x if x.ndim > 1 else x[:, None], None, self._precision, self._head
            )
            output[:rows].copy_(y.detach().flatten(1))
            if keeps:
                self._kept = x, y

    def backward(
        self, output_gradient: Tensor, trains: bool, adds: bool, input_gradient: Tensor | None
    ) -> None:
        (x, y), self._kept = self._kept, None
        trained = self._trained if trains else []
        wanted = trained if input_gradient is None else [*trained, x]
        if not wanted:
            return
        with self._on_stream:
            found = torch.autograd.grad(y, wanted, output_gradient.to(y.dtype).view(y.shape))
            for view, gradient in zip(self._gradients, found[: len(trained)], strict=False):
                view.add_(gradient) if adds else view.copy_(gradient)
            if input_gradient is not None:
                input_gradient.copy_(found[-1])

"""A saved model's layers as PyTorch modules. docs/runs.md says what each computes."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        return functional.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class _Conv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight.to(x.dtype), self.bias.to(x.dtype)
        return functional.conv2d(x, weight, bias, self.stride, self.padding)


class _Residual(nn.Module):
    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.first, self.second = _Conv(*sizes), _Conv(*sizes)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x.relu()).relu())


def normalize(x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return ((x - mean) / (variance + 1e-8).sqrt()).clamp(-10, 10)


class _Normalize(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        for name, length in (("mean", size), ("variance", size), ("count", 1)):
            self.register_buffer(name, torch.empty(length))

    def forward(self, x: Tensor) -> Tensor:
        return normalize(x.flatten(1), self.mean, self.variance)


class _Scale(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x / 255


class _ChannelsFirst(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2)


class _Duelling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, :1] + x[:, 1:] - x[:, 1:].mean(1, keepdim=True)


class _Gaussian(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.empty(size))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.log_std.expand_as(x)], 1)


class _Take(nn.Module):
    def __init__(self, start: int, shape: list[int]) -> None:
        super().__init__()
        self._start, self._shape = start, shape

    def forward(self, flat: Tensor) -> Tensor:
        return flat.narrow(1, self._start, math.prod(self._shape)).unflatten(1, self._shape)


class _Join(nn.Module):
    def forward(self, branches: list[Tensor]) -> Tensor:
        return torch.cat([branch.flatten(1) for branch in branches], 1)


class _Memory(nn.Linear):
    """An LSTM or a GRU, whose input is already the inputs' share of the gates."""

    def __init__(self, gate_values: int, units: int) -> None:
        super().__init__(units, gate_values)
        self._is_lstm = gate_values == 4 * units
        self.state_size = 2 * units if self._is_lstm else units

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        h = state[:, : self.in_features]
        recurrent = functional.linear(h, self.weight, self.bias)
        if self._is_lstm:
            let_in, forget, candidate, let_out = (x + recurrent).chunk(4, 1)
            c = (
                forget.sigmoid() * state[:, self.in_features :]
                + let_in.sigmoid() * candidate.tanh()
            )
            h = let_out.sigmoid() * c.tanh()
            return h, torch.cat([h, c], 1)
        (x_reset, x_update, x_new), (reset, update, new) = x.chunk(3, 1), recurrent.chunk(3, 1)
        candidate = (x_new + (x_reset + reset).sigmoid() * new).tanh()
        h = candidate + (x_update + update).sigmoid() * (h - candidate)
        return h, h


def make_layer(saved: dict[str, Any]) -> nn.Module:
    """A user's network is made apart, and its place holds an identity."""
    sizes = [
        saved[key] for key in ("inputs", "outputs", "kernel", "stride", "padding") if key in saved
    ]
    kind, arguments = {
        "linear": (_Linear, sizes),
        "tanh": (nn.Tanh, []),
        "relu": (nn.ReLU, []),
        "normalize": (_Normalize, sizes[:1]),
        "scale": (_Scale, []),
        "channels_first": (_ChannelsFirst, []),
        "conv": (_Conv, sizes),
        "max_pool": (nn.MaxPool2d, sizes[2:]),
        "residual": (_Residual, sizes),
        "duelling": (_Duelling, []),
        "gaussian": (_Gaussian, sizes[:1]),
        "take": (_Take, [saved.get("start"), saved.get("shape")]),
        "join": (_Join, []),
        "lstm": (_Memory, sizes),
        "gru": (_Memory, sizes),
        "user": (nn.Identity, []),
    }[saved["type"]]
    return kind(*arguments)


def run_layers(
    layers: Any, x: Tensor, state: Any, precision: torch.dtype, top: int
) -> tuple[Tensor, Any]:
    """Returns the outputs and the memory's next state.

    `precision` is for the layers with weights, before the memory and before `top`, which is the
    position of the last linear layer.
    """
    flat, branches = x, []
    for i, layer in enumerate(layers):
        if isinstance(layer, _Take | _Join):
            branches += [] if x is flat else [x]
            x = layer(flat if isinstance(layer, _Take) else branches)
        elif isinstance(layer, _Memory):
            x, state = layer(x.to(flat.dtype), state)
        elif i == top:
            x = layer(x.to(flat.dtype))
        elif precision != torch.float32 and isinstance(layer, _Linear | _Conv):
            x = layer(x.to(precision))
        else:
            x = layer(x)
    return x, state

"""A saved policy as a PyTorch module. docs/runs.md says what each layer computes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from rollpack import _layout as layout
from rollpack._arrays import as_numpy

FORMAT_VERSION = "1"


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


class _Normalize(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        for name, length in (("mean", size), ("variance", size), ("count", 1)):
            self.register_buffer(name, torch.empty(length))

    def forward(self, x: Tensor) -> Tensor:
        return ((x.flatten(1) - self.mean) / (self.variance + 1e-8).sqrt()).clamp(-10, 10)


class _Scale(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x / 255


class _Duelling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, :1] + x[:, 1:] - x[:, 1:].mean(1, keepdim=True)


class _Gaussian(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.empty(size))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.log_std.expand_as(x)], 1)


def _layer(saved: dict[str, Any]) -> nn.Module:
    sizes = [
        saved[key] for key in ("inputs", "outputs", "kernel", "stride", "padding") if key in saved
    ]
    kind, arguments = {
        "linear": (_Linear, sizes),
        "tanh": (nn.Tanh, []),
        "relu": (nn.ReLU, []),
        "normalize": (_Normalize, sizes[:1]),
        "scale": (_Scale, []),
        "conv": (_Conv, sizes),
        "max_pool": (nn.MaxPool2d, sizes[2:]),
        "residual": (_Residual, sizes),
        "duelling": (_Duelling, []),
        "gaussian": (_Gaussian, sizes[:1]),
    }[saved["type"]]
    return kind(*arguments)


class Policy(nn.Module):
    """What `load_policy` returns. `layers` is its network."""

    def __init__(self, model: dict[str, Any], env: dict[str, Any]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*map(_layer, model["layers"]))
        self._top = max(i for i, layer in enumerate(self.layers) if isinstance(layer, _Linear))
        self._head = model.get("head", "softmax")
        self._precision = getattr(torch, model.get("precision", "float32"))
        self._actions = env["actions"]
        self._parts = layout.decode(env.get("layout", "[]"))
        self._shape = next(
            tuple(f["shape"]) for f in env["observation"] if f["name"] == model["input"]
        )

    def forward(self, obs: Any, action_mask: Any = None) -> Tensor:
        """Action probabilities (one-hot for dqn), or a continuous action's mean, not yet clipped.

        `obs` is one observation or has any axes before one's, and the result has the same.
        """
        if isinstance(obs, Mapping) and action_mask is None:
            action_mask = obs.get("action_mask")
        if self._parts and (isinstance(obs, Mapping) or not self._parts[0].path):
            obs = self._flatten(obs)
        weight = self.layers[self._top].weight
        x = torch.as_tensor(obs).to(weight.device, weight.dtype)
        rows = x.shape[: x.ndim - len(self._shape)]
        if x.shape != (*rows, *self._shape):
            raise ValueError(
                f"obs: got shape {list(x.shape)}, expected one that ends in {list(self._shape)}"
            )
        x = x.reshape(rows.numel(), *(self._shape or [1]))
        for i, layer in enumerate(self.layers):
            if i == self._top:
                x = x.to(weight.dtype)
            elif self._precision != torch.float32 and isinstance(layer, _Linear | _Conv):
                x = x.to(self._precision)
            x = layer(x)
        x = x[:, : self._actions].reshape(*rows, self._actions)
        if action_mask is not None:
            x = x.masked_fill(~self._legal(action_mask, x), -torch.inf)
        if self._head == "greedy":
            return functional.one_hot(x.argmax(-1), self._actions).to(x.dtype)
        return x.softmax(-1) if self._head == "softmax" else x

    def _flatten(self, obs: Any) -> Any:
        values = [as_numpy(part.name, part.of(obs)) for part in self._parts]
        rows = values[0].shape[: values[0].ndim - len(self._parts[0].shape)]
        for part, value in zip(self._parts, values, strict=True):
            layout.check(part, value, rows)
        return layout.flatten(self._parts, values)

    def _legal(self, action_mask: Any, outputs: Tensor) -> Tensor:
        if self._head == "gaussian":
            raise ValueError("action_mask: continuous actions have none")
        legal = torch.as_tensor(action_mask, device=outputs.device) != 0
        if legal.shape not in (outputs.shape, outputs.shape[-1:]):
            raise ValueError(
                f"action_mask: got shape {list(legal.shape)}, expected {list(outputs.shape)}"
            )
        if not legal.any(-1).all():
            raise ValueError("action_mask: a row has no legal action")
        return legal


def read_policy(path: Path) -> Policy:
    """From a policy file or a checkpoint. It is read once, as a live run may replace it."""
    content = path.read_bytes()
    try:
        arrays = safetensors.torch.load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])[
            "__metadata__"
        ]
        if (version := metadata["rollpack_version"]) != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version!r}, and this release reads version "
                f"{FORMAT_VERSION}; upgrade rollpack"
            )
        with torch.device("meta"):  # Initial weights would use up the caller's random numbers.
            policy = Policy(json.loads(metadata["policy"]), json.loads(metadata["env"]))
        own = {n.removeprefix("policy."): a for n, a in arrays.items() if n.startswith("policy.")}
        policy.layers.load_state_dict(own, assign=True)
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise ValueError(f"{str(path)!r} is damaged, or is not a rollpack policy") from error
    except ValueError as error:
        raise ValueError(f"cannot read {str(path)!r}: {error}") from None
    policy.requires_grad_(False).eval()
    return policy

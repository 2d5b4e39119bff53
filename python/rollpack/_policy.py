"""A saved policy as a PyTorch module."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from rollpack import _layout as layout
from rollpack import _toml
from rollpack._arrays.convert import as_numpy
from rollpack._network import heads
from rollpack._network.encoder import Encoder, Factory

# Policies that users have pickled name these layers in this module.
from rollpack._network.layers import (  # noqa: F401
    _Conv,
    _Duelling,
    _Gaussian,
    _Linear,
    _Normalize,
    _Residual,
    _Scale,
    make_layer,
    run_layers,
)
from rollpack._options import Field

FORMAT_VERSIONS = ("1", "2")


def _as_tensor(name: str, value: Any) -> Tensor:
    """Leaves a tensor as it is, so that tracing can follow it."""
    # PyTorch takes neither negative strides nor read-only arrays, so other values are copied.
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(as_numpy(name, value)))


def _can_read_values() -> bool:
    """False while the module is being recorded as a graph, which has no branches on values."""
    return not (torch.jit.is_tracing() or torch.compiler.is_compiling())


class Policy(nn.Module):
    """The module that `load_policy` returns. `layers` holds the network."""

    def __init__(self, model: dict[str, Any], env: dict[str, Any]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*map(make_layer, model["layers"]))
        self._top = max(i for i, layer in enumerate(self.layers) if isinstance(layer, _Linear))
        self._head = model.get("head", "softmax")
        self._precision = getattr(torch, model.get("precision", "float32"))
        self._parts = layout.decode(env.get("layout", ""))
        self._shape = next(
            tuple(f["shape"]) for f in env["observation"] if f["name"] == model["input"]
        )
        self._describe_actions(env, model.get("fits_spaces", False))

    def _describe_actions(self, env: dict[str, Any], fits_spaces: bool) -> None:
        self._action_parts = heads.action_parts(env)
        bounds = zip(env.get("low", []), env.get("high", []), strict=True)
        scales = [heads.action_scale(*pair) if fits_spaces else (0, 1) for pair in bounds]
        centre, scale = torch.tensor(scales or [(0, 1)], dtype=torch.float32, device="cpu").T
        self.register_buffer("_centre", centre.clone(), persistent=False)
        self.register_buffer("_scale", scale.clone(), persistent=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_action_parts" not in state:  # The first release pickled it.
            env = {"actions": self._actions}
            if self._head == "gaussian":
                env |= {"low": [None] * self._actions, "high": [None] * self._actions}
            self._describe_actions(env, fits_spaces=False)
            self.to(self.layers[self._top].weight.device)

    @property
    def state_size(self) -> int:
        """The size of the memory's state for one environment. 0 without memory."""
        return sum(getattr(layer, "state_size", 0) for layer in self.layers)

    def forward(self, obs: Any, action_mask: Any = None, state: Any = None) -> Any:
        """Returns action probabilities (one-hot for dqn), or a continuous action's unclipped mean.

        `obs` is a single observation, or a batch with any leading axes. The result has the same
        leading axes, and is nested as the action space is.

        A policy with memory returns that result and its next `state`. None, or zeros, is the state
        at an episode's start.
        """
        if isinstance(obs, Mapping) and action_mask is None:
            action_mask = obs.get("action_mask")
        if self._parts and (isinstance(obs, Mapping | tuple) or not self._parts[0].path):
            obs = self._flatten(obs)
        weight = self.layers[self._top].weight
        x = _as_tensor("obs", obs).to(weight.device, weight.dtype)
        rows = x.shape[: x.ndim - len(self._shape)]
        if x.shape != (*rows, *self._shape):
            raise ValueError(
                f"obs: got shape {list(x.shape)}, expected one that ends in {list(self._shape)}"
            )
        x = x.reshape(-1, *(self._shape or [1]))
        x, state = run_layers(
            self.layers, x, self._flat_state(state, rows, x), self._precision, self._top
        )
        legal = None if action_mask is None else self._legal(action_mask, rows)
        parts, x = self._action_parts, x.reshape(*rows, x.shape[-1])
        result = layout.nest(
            parts, heads.apply_head(self._head, parts, x, legal, self._centre, self._scale)
        )
        return result if state is None else (result, state.reshape(*rows, self.state_size))

    def likeliest_action(self, result: Any) -> Any:
        """Turns a result of `forward`, without its state, into an action of NumPy arrays."""
        parts = self._action_parts
        values = [heads.likeliest(part, part.of(result)).numpy(force=True) for part in parts]
        return layout.nest(
            parts, [v.astype(p.dtype)[()] for p, v in zip(parts, values, strict=True)]
        )

    def _flat_state(self, state: Any, rows: Any, x: Tensor) -> Any:
        if not (size := self.state_size):
            if state is not None:
                raise ValueError("state: this policy has no memory")
            return None
        if state is None:
            return x.new_zeros(x.shape[0], size)
        state = _as_tensor("state", state).to(x)
        if state.shape != (*rows, size):
            raise ValueError(f"state: got shape {list(state.shape)}, expected {[*rows, size]}")
        return state.reshape(-1, size)

    def _flatten(self, obs: Any) -> Tensor:
        """As `layout.flatten`, but on tensors."""
        values = [_as_tensor(part.name, part.of(obs)) for part in self._parts]
        rows = tuple(values[0].shape[: values[0].ndim - len(self._parts[0].shape)])
        device, pieces = self._centre.device, []
        for part, value in zip(self._parts, values, strict=True):
            if _can_read_values():
                layout.check(part, value.long().cpu() if part.choices else value, rows)
            flat = value.to(device).reshape(*rows, part.size)
            if part.choices:
                sources, tested = (column.tolist() for column in layout.one_hot_columns(part))
                flat = flat.long()[..., sources] == torch.tensor(tested, device=device)
            pieces.append(flat.float())
        return values[0] if layout.is_single_box(self._parts) else torch.cat(pieces, -1)

    def _legal(self, action_mask: Any, rows: Any) -> Tensor:
        counts = [n for part in self._action_parts if part.choices for n in part.counts]
        if not counts:
            raise ValueError("action_mask: continuous actions have none")
        is_composite = self._head == "composite"
        pieces = (
            layout.mask_pieces(self._action_parts, action_mask) if is_composite else [action_mask]
        )
        device, shape = self._centre.device, (*rows, sum(counts))
        legal = torch.cat([_as_tensor("action_mask", one).to(device) != 0 for one in pieces], -1)
        if legal.shape != (shape[-1:] if legal.ndim == 1 else shape):
            raise ValueError(f"action_mask: got shape {list(legal.shape)}, expected {list(shape)}")
        if _can_read_values() and not all(one.any(-1).all() for one in legal.split(counts, -1)):
            raise ValueError("action_mask: a row has no legal action")
        return legal


def read_saved(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Returns a file's arrays and metadata. Reads the file once, as a live run may replace it."""
    content = path.read_bytes()
    try:
        arrays = safetensors.torch.load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])[
            "__metadata__"
        ]
        version = metadata["rollpack_version"]
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(f"{str(path)!r} is damaged, or is not a rollpack policy") from error
    if version not in FORMAT_VERSIONS:
        raise ValueError(
            f"cannot read {str(path)!r}: it has format version {version!r}, and this release reads "
            f"versions up to {FORMAT_VERSIONS[-1]}; upgrade rollpack"
        )
    return arrays, metadata


def _encoder(
    factory: Factory, metadata: dict[str, str], arrays: dict[str, Tensor], features: int
) -> Encoder:
    env, seed = json.loads(metadata["env"]), _toml.loads(metadata["config"])["run"]["seed"]
    obs = next(Field(f["shape"], f["dtype"]) for f in env["observation"] if f["name"] == "obs")
    encoder = Encoder(factory, obs, env.get("layout", ""), seed)
    shapes = {name: encoder.array(name).shape for name in encoder.array_names}
    if encoder.features != features or shapes != {name: a.shape for name, a in arrays.items()}:
        raise ValueError("model: its network has other parameters than the policy was saved with")
    with torch.no_grad():
        for name, array in arrays.items():
            encoder.array(name).copy_(array)
    return encoder


def build_policy(
    path: Path, arrays: dict[str, Tensor], metadata: dict[str, str], factory: Factory | None
) -> Policy:
    """Builds the policy of what `read_saved` has returned. `factory` is for a user's network."""
    try:
        model = json.loads(metadata["policy"])
        # Initialising real weights would advance the caller's random generator.
        with torch.device("meta"):
            policy = Policy(model, json.loads(metadata["env"]))
        own = {n.removeprefix("policy."): a for n, a in arrays.items() if n.startswith("policy.")}
        at = next((i for i, layer in enumerate(model["layers"]) if layer["type"] == "user"), None)
        users = {n.partition(".")[2]: own.pop(n) for n in list(own) if n.startswith(f"{at}.")}
        policy.layers.load_state_dict(own, assign=True)
    except (KeyError, RuntimeError, ValueError) as error:
        raise ValueError(f"{str(path)!r} is damaged, or is not a rollpack policy") from error
    if at is None and factory is not None:
        raise ValueError(f"model: {str(path)!r} has only built-in layers, and needs no factory")
    if at is not None:
        if factory is None:
            raise ValueError(
                f"{str(path)!r} has a network of your own, and no file can make rollpack import "
                "code; pass its factory as model="
            )
        policy.layers[at] = _encoder(factory, metadata, users, model["layers"][at]["outputs"])
        policy.layers[at].is_normalized = at > 0
    policy.requires_grad_(False).eval()
    return policy

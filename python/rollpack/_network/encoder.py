"""A user's own network: how it is made, what it is called with, and which arrays it has."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rollpack import _layout as layout
from rollpack._options import Field

Factory = Callable[[Mapping[str, Field]], Any]
_MOST_EXACT = 2**24  # In float32, which is how every array is kept.


class EncoderError(ValueError):
    """The factory, or what it has made, cannot serve as an encoder."""


class _ByName(dict[str, Any]):
    """Has "obs.KEY" for each part of an observation, and also answers to KEY."""

    def __missing__(self, key: Any) -> Any:
        if f"obs.{key}" not in self:
            raise KeyError(f"{key!r} is not among {list(self)}")
        return self[f"obs.{key}"]


def _own_network(factory: Factory, fields: dict[str, Field], seed: int) -> Any:
    """Returns a network that shares no tensor with the factory, or with another of its results."""
    torch.default_generator.manual_seed(seed)
    network = factory(_ByName(fields))
    if not isinstance(network, nn.Module):
        raise EncoderError(f"the factory returned {type(network).__name__}, not a torch.nn.Module")
    # Copying fails on tensors that a hook computes, as the old weight_norm's does before each call.
    computed = (t for m in network.modules() for t in vars(m).values() if isinstance(t, Tensor))
    return copy.deepcopy(network, {id(t): t.detach().clone() for t in computed if not t.is_leaf})


class Encoder(nn.Module):
    """Calls the user's `network` on rows of the field `obs`, split into the observation's parts.

    The factory's random numbers follow `seed`, so that every copy of the network is the same.
    """

    def __init__(self, factory: Factory, obs: Field, obs_layout: str, seed: int) -> None:
        super().__init__()
        self._parts = layout.decode(obs_layout) or [layout.Part((), obs.shape, obs.dtype)]
        self._fields = {
            part.name: Field(part.width) if part.choices else Field(part.shape, part.dtype)
            for part in self._parts
        }
        self.is_normalized = False  # If so, every part stays float32.
        with torch.random.fork_rng(devices=[]):
            self.network = _own_network(factory, self._fields, seed)
            self.network.float().cpu()
            # A part that the factory has put in evaluation mode stays in it.
            self._trained_modules = [one for one in self.network.modules() if one.training]
            self.set_mode(training=False)
            with torch.no_grad():  # This call also gives lazy layers their weights.
                output = self(torch.zeros(2, *obs.shape))
        if (
            not isinstance(output, Tensor)
            or output.ndim != 2
            or len(output) != 2
            or not output.numel()
        ):
            got = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise EncoderError(f"for 2 rows the network returned {got}, expected [2, features]")
        self.features = output.shape[1]
        self.array_names = self._find_arrays()

    def _find_arrays(self) -> list[str]:
        """Leaves out the buffers that float32 cannot hold, which are taken to be constants."""
        saved = self.network.state_dict()
        buffers = [
            name
            for name, buffer in self.network.named_buffers()
            if name in saved
            and buffer.numel()
            and (
                buffer.isfinite()
                if buffer.is_floating_point()
                else buffer.long().abs() <= _MOST_EXACT
            ).all()
        ]
        return [name for name, one in self.network.named_parameters() if one.numel()] + buffers

    def array(self, name: str) -> Tensor:
        """A parameter or a buffer, as the network holds it now."""
        owner, _, attribute = name.rpartition(".")
        return getattr(self.network.get_submodule(owner), attribute)

    def set_mode(self, training: bool) -> None:
        for module in self._trained_modules:
            module.training = training

    def forward(self, x: Tensor) -> Any:
        pieces = [x] if len(self._parts) == 1 else x.split([part.width for part in self._parts], 1)
        inputs = _ByName()
        for (name, field), piece in zip(self._fields.items(), pieces, strict=True):
            shaped = piece.reshape(-1, *field.shape)
            inputs[name] = shaped if self.is_normalized else shaped.to(getattr(torch, field.dtype))
        return self.network(inputs if self._parts[0].path else inputs["obs"])

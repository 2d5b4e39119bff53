"""The arrays that an observation is made of, and how they become one."""

import functools
import json
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rollpack._arrays import Array


class Part(NamedTuple):
    """A Box or, if it has `choices`, a Discrete space; and the keys that lead to it."""

    path: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str
    choices: int = 0
    start: int = 0

    def of(self, observation: Any) -> Any:
        """Its value within an observation, or a batch of them."""
        return functools.reduce(operator.getitem, self.path, observation)

    @property
    def name(self) -> str:
        """Of its field, if the observation is not flattened."""
        return self.path[0] if self.path in OWN_NAMES else ".".join(("obs", *self.path))

    @property
    def width(self) -> int:
        """How many values it gives a flat observation."""
        return self.choices or math.prod(self.shape)


OWN_NAMES = (("action_mask",), ("value_obs",))


def stays_as_it_is(parts: Sequence[Part]) -> bool:
    """Whether flattening keeps the shape and type, so that an image stays one."""
    return len(parts) == 1 and not parts[0].choices


def flatten(parts: Sequence[Part], values: Sequence[Array]) -> Array:
    """The parts side by side as float32, each choice as a one-hot vector. Leading axes stay."""
    if stays_as_it_is(parts):
        return values[0]
    pieces = []
    for part, value in zip(parts, values, strict=True):
        if part.choices:
            pieces.append(value[..., None] == np.arange(part.start, part.start + part.choices))
        else:
            pieces.append(value.reshape(*value.shape[: value.ndim - len(part.shape)], part.width))
    return np.concatenate(pieces, axis=-1, dtype=np.float32)


def check(part: Part, value: Array, rows: tuple[int, ...]) -> None:
    """Raises ValueError unless `value` is one of the part for each of `rows`."""
    if value.shape != (*rows, *part.shape):
        raise ValueError(
            f'field "{part.name}": got shape {list(value.shape)}, expected {[*rows, *part.shape]}'
        )
    if part.choices and not ((value >= part.start) & (value < part.start + part.choices)).all():
        last = part.start + part.choices - 1
        raise ValueError(f'field "{part.name}": holds a value outside {part.start} to {last}')


def encode(parts: Sequence[Part]) -> str:
    """For EnvSpec.layout. Empty if the observation is used as it comes."""
    return "" if stays_as_it_is(parts) and not parts[0].path else json.dumps(parts)


def decode(layout: str) -> list[Part]:
    """The inverse of `encode`."""
    return [Part(tuple(path), tuple(shape), *rest) for path, shape, *rest in json.loads(layout)]

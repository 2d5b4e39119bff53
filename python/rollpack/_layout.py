"""Describes the arrays that an observation or an action is made of, and flattens them into one."""

import functools
import json
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollpack._arrays.convert import Array


class Part(NamedTuple):
    """One leaf of a space. `path` holds the Dict keys and Tuple positions that lead to the leaf.

    `choices` is 0 for a Box, a number for a Discrete space, and a number for each value of a
    MultiDiscrete one. `start` holds the first choice in the same way.
    """

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    dtype: str
    choices: int | tuple[int, ...] = 0
    start: int | tuple[int, ...] = 0

    def of(self, observation: Any) -> Any:
        """This part's value within an observation, or within a batch of observations."""
        return functools.reduce(operator.getitem, self.path, observation)

    @property
    def name(self) -> str:
        """The name of this part's field, if the observation is not flattened."""
        is_reserved = self.path[:1] in RESERVED_PATHS
        return ".".join(map(str, self.path if is_reserved else ("obs", *self.path)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def counts(self) -> list[int]:
        """The number of choices of each value, or 0 for each value of a Box."""
        return list(self.choices) if isinstance(self.choices, tuple) else [self.choices] * self.size

    @property
    def starts(self) -> list[int]:
        return list(self.start) if isinstance(self.start, tuple) else [self.start] * self.size

    @property
    def width(self) -> int:
        """How many values this part contributes to a flattened observation."""
        return sum(self.counts) if self.choices else self.size


# These keys of a Dict observation become fields of the same name, with no "obs." in front.
RESERVED_PATHS = (("action_mask",), ("value_obs",))


@functools.cache
def one_hot_columns(part: Part) -> tuple[Array, Array]:
    """For each column of a discrete part's one-hot form: the value that it tests, and for what."""
    tested = [np.arange(s, s + n) for s, n in zip(part.starts, part.counts, strict=True)]
    return np.repeat(np.arange(part.size), part.counts), np.concatenate(tested)


def is_single_box(parts: Sequence[Part]) -> bool:
    """Whether flattening keeps the shape and dtype. It does for a single Box, such as an image."""
    return len(parts) == 1 and not parts[0].choices


def flatten(parts: Sequence[Part], values: Sequence[Array]) -> Array:
    """Concatenates the parts as float32, with each discrete value one-hot. Keeps leading axes.

    A single Box is returned unchanged.
    """
    if is_single_box(parts):
        return values[0]
    pieces = []
    for part, value in zip(parts, values, strict=True):
        flat = value.reshape(*value.shape[: value.ndim - len(part.shape)], part.size)
        if part.choices:
            sources, tested = one_hot_columns(part)
            flat = flat[..., sources] == tested
        pieces.append(flat)
    return np.concatenate(pieces, axis=-1, dtype=np.float32)


def nest(parts: Sequence[Part], values: Sequence[Any], depth: int = 0) -> Any:
    """Puts a value for each part into the dicts and tuples that the parts' paths describe."""
    if len(parts[0].path) == depth:
        return values[0]
    children: dict[str | int, tuple[list[Part], list[Any]]] = {}
    for part, value in zip(parts, values, strict=True):
        own_parts, own_values = children.setdefault(part.path[depth], ([], []))
        own_parts.append(part)
        own_values.append(value)
    inner = {key: nest(*child, depth + 1) for key, child in children.items()}
    # A Tuple from which env.ignore has taken a part stays a dict by position.
    return tuple(inner.values()) if list(inner) == list(range(len(inner))) else inner


def _leaves(value: Any) -> Iterator[Any]:
    is_nest = isinstance(value, tuple | list) and not any(map(np.isscalar, value))
    for inner in value if is_nest else ():
        yield from _leaves(inner)
    if not is_nest:
        yield value


def mask_pieces(action_parts: Sequence[Part], mask: Any) -> list[Any]:
    """The arrays of an action mask, in the order of the action's values.

    A composite action's mask is one flat array, or is nested as the action is.
    """
    if not isinstance(mask, Mapping) and (not isinstance(mask, tuple) or np.isscalar(mask[0])):
        return [mask]
    return [leaf for part in action_parts if part.choices for leaf in _leaves(part.of(mask))]


def check(part: Part, value: Any, rows: tuple[int, ...]) -> None:
    """Raises ValueError unless `value` has shape `(*rows, *part.shape)` and valid choices."""
    if value.shape != (*rows, *part.shape):
        raise ValueError(
            f'field "{part.name}": got shape {list(value.shape)}, expected {[*rows, *part.shape]}'
        )
    if not part.choices:
        return
    offsets = np.asarray(value).reshape(-1, part.size) - part.start
    if (is_outside := (offsets < 0) | ~(offsets < part.choices)).any():
        i = int(is_outside.any(0).argmax())
        first, last = part.starts[i], part.starts[i] + part.counts[i] - 1
        raise ValueError(f'field "{part.name}": holds a value outside {first} to {last}')


def encode(parts: Sequence[Part]) -> str:
    """The parts as JSON, for `EnvSpec.layout`. Empty if the observation is a plain Box."""
    return "" if is_single_box(parts) and not parts[0].path else json.dumps(parts)


def encode_action(parts: Sequence[Part]) -> str:
    """An action's parts as JSON, for `EnvSpec.action_layout`. Empty if it is a real vector."""
    is_vector = is_single_box(parts) and not parts[0].path and len(parts[0].shape) == 1
    return "" if is_vector else json.dumps(parts)


def decode(layout: str) -> list[Part]:
    """The inverse of `encode` and `encode_action`."""
    parts: list[list[Any]] = [
        [tuple(member) if isinstance(member, list) else member for member in part]
        for part in json.loads(layout or "[]")
    ]
    return [Part(*members) for members in parts]

"""Converts the server's actions to those of an environment's action space."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rollpack import _layout as layout
from rollpack._arrays.convert import Array
from rollpack._envs.errors import UnusableError
from rollpack._layout import Part

_MAX_CHOICES = 1 << 16  # EnvSpec::kMaxActions.


class DiscreteActions:
    """The server counts from 0, in int64. The space has its own start and dtype."""

    low: Sequence[float] = ()
    high: Sequence[float] = ()
    choices: Sequence[int] = ()
    layout = ""

    def __init__(self, space: Any) -> None:
        self._space = space
        self.count = self.mask_size = int(space.n)
        self.parts = [Part((), (), "int64", self.count)]

    def batched(self, raw: bytearray) -> Any:
        """The actions as a vector environment takes them."""
        return (np.frombuffer(raw, np.int64) + int(self._space.start)).astype(self._space.dtype)

    each = batched  # An action for each environment.


def _leaves_of(space: Any, path: tuple[str | int, ...]) -> Iterator[tuple[Part, Any]]:
    if isinstance(space, spaces.Tuple) and len(space):
        for position, inner in enumerate(space.spaces):
            yield from _leaves_of(inner, (*path, position))
    elif isinstance(space, spaces.Dict) and {type(key) for key in space.spaces} == {str}:
        for key, inner in space.spaces.items():
            yield from _leaves_of(inner, (*path, key))
    else:
        yield _part_of(space, path), space


def _part_of(space: Any, path: tuple[str | int, ...]) -> Part:
    where = f" at {'.'.join(map(str, path))!r}" if path else ""
    if isinstance(space, spaces.Discrete):
        return Part(path, (), space.dtype.name, int(space.n), int(space.start))
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return Part(path, space.shape, space.dtype.name)
    if isinstance(space, spaces.Box):
        counts, starts = space.high.astype(float) - space.low + 1, space.low
    elif isinstance(space, spaces.MultiDiscrete):
        counts, starts = space.nvec, space.start
    elif isinstance(space, spaces.MultiBinary):
        counts, starts = np.full(space.shape, 2), np.zeros(space.shape)
    else:
        raise UnusableError(
            f"the action space{where} is {type(space).__name__}, which is not supported; use Box, "
            "Discrete, MultiDiscrete or MultiBinary, or a Tuple or a Dict of those by name"
        )
    if counts.sum() > _MAX_CHOICES:
        raise UnusableError(
            f"the action space{where} has {counts.sum():.3g} choices, over the limit of "
            f"{_MAX_CHOICES}; use a Box of floats"
        )
    choices, start = (tuple(map(int, array.ravel())) for array in (counts, starts))
    return Part(path, space.shape, space.dtype.name, choices, start)


class ValueActions:
    """The server sends flat float32 values, among which each choice counts from 0."""

    def __init__(self, space: Any) -> None:
        self._leaves = list(_leaves_of(space, ()))
        self.parts = [part for part, _ in self._leaves]
        self.low: list[float] = []
        self.high: list[float] = []
        for part, leaf in self._leaves:
            self.low += [0] * part.size if part.choices else leaf.low.ravel().tolist()
            self.high += (
                [n - 1 for n in part.counts] if part.choices else leaf.high.ravel().tolist()
            )
        counts = [count for part in self.parts for count in part.counts]
        self.count, self.mask_size = len(counts), sum(counts)
        self.choices = counts if self.mask_size else []
        self.layout = layout.encode_action(self.parts)

    def _arrays(self, raw: bytearray) -> list[Array]:
        rest, arrays = np.frombuffer(raw, np.float32).reshape(-1, self.count), []
        own: Array
        for part, leaf in self._leaves:
            own, rest = rest[:, : part.size], rest[:, part.size :]
            if part.choices:
                own = np.rint(own).astype(np.int64) + part.start
            own = own.reshape(-1, *part.shape).astype(part.dtype)
            # float32 may have rounded a bound outwards.
            arrays.append(own if part.choices else own.clip(leaf.low, leaf.high))
        return arrays

    def batched(self, raw: bytearray) -> Any:
        return layout.nest(self.parts, self._arrays(raw))

    def each(self, raw: bytearray) -> Any:
        arrays = self._arrays(raw)
        if not self.parts[0].path:
            return arrays[0]
        return [layout.nest(self.parts, values) for values in zip(*arrays, strict=True)]


def actions_of(space: Any) -> DiscreteActions | ValueActions:
    """The converter for a space. Refuses a space that has no fixed size."""
    return DiscreteActions(space) if isinstance(space, spaces.Discrete) else ValueActions(space)

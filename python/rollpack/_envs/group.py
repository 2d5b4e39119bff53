"""What the actor loop needs of any kind of Python environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rollpack._arrays import Array
from rollpack._env_spec import EnvSpec


class Step(NamedTuple):
    """The arrays of an Act, as schema/wire.fbs has them: packed rows, float32 and booleans."""

    observations: Array
    rewards: Array | None = None
    terminated: Array | None = None
    truncated: Array | None = None
    final_observations: Array | None = None
    idle: Array | None = None
    scores: Array | None = None
    game_goes_on: Array | None = None

    def arrays(self) -> list[Array | None]:
        """All but the floats as bytes."""
        return [a if a is None or a.dtype.kind == "f" else a.view(np.uint8) for a in self]


class Group(Protocol):
    """Environments that step together. `first` is what their reset gave."""

    size: int
    first: Step

    def step(self, actions: bytearray) -> Step:
        """Takes an int64 for each environment, or the float32 values of continuous actions."""

    def close(self) -> None:
        """Frees the environments."""


@dataclass(frozen=True)
class Source:
    """One kind of environment. `make(size, seed)` gives a group of at least that size."""

    spec: EnvSpec
    make: Callable[[int, int], Group]


class Joined:
    """Several groups of one size as one."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = groups
        self.size = sum(group.size for group in groups)
        self.first = self._join([group.first for group in groups])

    @staticmethod
    def _join(steps: list[Step]) -> Step:
        columns: list[Any] = [
            [a for a in all_ if a is not None] for all_ in zip(*steps, strict=True)
        ]
        joined: list[Any] = [np.concatenate(column) if column else None for column in columns]
        return Step(*joined)

    def step(self, actions: bytearray) -> Step:
        share = len(actions) // len(self._groups)
        return self._join(
            [g.step(actions[i * share : (i + 1) * share]) for i, g in enumerate(self._groups)]
        )

    def close(self) -> None:
        for group in self._groups:
            group.close()

"""What the actor loop needs of any kind of Python environment."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rollpack._arrays.convert import Array
from rollpack._envs.errors import PULSE, warn
from rollpack._envs.infos import Numbers, as_table
from rollpack._run.pulse import Call, Calls
from rollpack._service.env_spec import EnvSpec


class Step(NamedTuple):
    """The result of stepping a group. The Act message in schema/wire.fbs describes each array.

    Observations are packed rows, `rewards` and `scores` are float32, and the rest are booleans.
    """

    observations: Array
    rewards: Array | None = None
    terminated: Array | None = None
    truncated: Array | None = None
    final_observations: Array | None = None
    idle: Array | None = None
    scores: Array | None = None
    game_goes_on: Array | None = None
    waiting: Array | None = None
    infos: dict[int, Numbers] | None = None  # By row, for the games that are over.

    def arrays(self) -> list[Any]:
        """The members for C++: float arrays unchanged, others as bytes, and then the infos."""
        arrays = (a if a is None or a.dtype.kind == "f" else a.view(np.uint8) for a in self[:-1])
        return [*arrays, *as_table(self.infos)]


class Group(Protocol):
    """Environments that step together. `first` holds the observations from their first reset.

    `size` counts rows, of which an environment has one for each agent.
    """

    size: int
    first: Step

    def step(self, actions: bytearray) -> Step:
        """Takes an int64 for each environment, or the float32 values of continuous actions."""

    def close(self) -> None:
        """Frees the environments."""


@dataclass(frozen=True)
class Use:
    """How a session will use its environments. Mirrors EnvUse, in rollpack/actors/env_group.h."""

    role: str = "check"  # Or "train", or "eval".
    flat: bool = True  # Whether observations must be one array.
    envs: int = 1  # The number of environments in an actor.
    timeout: float = 30
    first_size: int = 1
    first_seed: int = 0
    ignore: Sequence[str] = ()  # env.ignore, which C++ passes apart.

    @property
    def calls(self) -> Calls:
        return PULSE.evaluation if self.role == "eval" else PULSE.training


@dataclass(frozen=True)
class Source:
    """One kind of environment. `make(size, seed)` returns a group of at least `size` of them.

    `close` frees any environments that the source has made, and has not given to a group.
    """

    spec: EnvSpec
    make: Callable[[int, int], Group]
    close: Callable[[], None] = lambda: None

    def watched(self, calls: Calls) -> "Source":
        """The same source, with each call recorded for the launcher."""
        return Source(
            self.spec,
            lambda size, seed: _WatchedGroup(calls.run(Call.START, self.make, size, seed), calls),
            lambda: calls.run(Call.CLOSE, _close_or_warn, self.close),
        )


def _close_or_warn(close: Callable[[], None]) -> None:
    try:
        close()
    except Exception as error:
        warn(" ".join(f"closing {PULSE.env_name} raised {type(error).__name__}: {error}".split()))
        raise


class _WatchedGroup:
    def __init__(self, group: Group, calls: Calls) -> None:
        self._group, self._calls = group, calls
        self.size, self.first = group.size, group.first

    def step(self, actions: bytearray) -> Step:
        return self._calls.run(Call.STEP, self._group.step, actions)

    def close(self) -> None:
        self._calls.run(Call.CLOSE, self._close_and_drop)

    def _close_and_drop(self) -> None:
        """An environment's finalizers may block too, so they run within the call."""
        _close_or_warn(self._group.close)
        del self._group


def close_all(things: Sequence[Any], calls: Calls) -> None:
    """Closes each environment or group in order, even if one of them raises."""
    with contextlib.ExitStack() as stack:
        for thing in reversed(things):
            stack.callback(calls.run, Call.CLOSE, thing.close)


class JoinedGroup:
    """Presents several groups of equal size as a single group."""

    def __init__(self, groups: Sequence[Group], calls: Calls) -> None:
        self._groups, self._calls = groups, calls
        self.size = sum(group.size for group in groups)
        self.first = self._join([group.first for group in groups])

    @staticmethod
    def _join(steps: list[Step]) -> Step:
        # A group leaves these out if it has nothing to say in them.
        if any(step.scores is not None for step in steps):
            steps = [s._replace(scores=s.rewards) if s.scores is None else s for s in steps]
        if any(step.idle is not None for step in steps):
            steps = [
                s._replace(idle=np.zeros(len(s.observations), bool)) if s.idle is None else s
                for s in steps
            ]
        columns: list[Any] = [
            [a for a in all_ if a is not None]
            for all_ in zip(*(s[:-1] for s in steps), strict=True)
        ]
        joined: list[Any] = [np.concatenate(column) if column else None for column in columns]
        infos = {
            i * len(step.observations) + row: numbers
            for i, step in enumerate(steps)
            for row, numbers in (step.infos or {}).items()
        }
        return Step(*joined)._replace(infos=infos)

    def step(self, actions: bytearray) -> Step:
        share = len(actions) // len(self._groups)
        steps = []
        for i, group in enumerate(self._groups):
            self._calls.beat()
            steps.append(group.step(actions[i * share : (i + 1) * share]))
        return self._join(steps)

    def close(self) -> None:
        close_all(self._groups, self._calls)

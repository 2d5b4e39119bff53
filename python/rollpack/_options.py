"""The values that describe a buffer. Their ranges are checked when the buffer is made."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from rollpack import _core
from rollpack._arrays.nests import flatten


class ClosedError(RuntimeError):
    """The buffer has been closed."""


def real_number(name: str, value: object) -> float:
    """Returns `value` as a float, or raises an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}: got {value!r}, expected a number")
    return float(value)


def optional_real(name: str, value: float | None) -> float | None:
    """Like `real_number`, but lets None through."""
    return None if value is None else real_number(name, value)


def whole_number(name: str, value: Any) -> int:
    """Returns `value` as an int. A whole float, such as 1e6, is accepted."""
    if not real_number(name, value).is_integer() or not -(2**63) <= int(value) < 2**63:
        raise ValueError(f"{name}: got {value!r}, expected a whole number of 64 bits")
    return int(value)


@dataclass(frozen=True, init=False)
class Field:
    """The shape and dtype of one field of a row, and how the field is stored.

    Args:
        shape: The shape of one row's value; `()` for a scalar. `None` on axis 0 lets its length
            vary from row to row, up to `max_length`.
        dtype: A name such as "float32" or "bfloat16", or a NumPy or PyTorch dtype.
        bits: Declares that every value is 0 or 1, so that each value is stored as one bit.
        stack: Declares that axis 0 holds this many frames, newest last, so that a frame that
            consecutive rows share is stored once.
        compress: Stores each frame compressed without loss, which suits images.
        max_length: The greatest length of an axis 0 that varies. A batch is padded with zeros to
            this length, but the padding is not stored.
    """

    shape: tuple[Any, ...]
    dtype: str
    bits: bool
    stack: int
    compress: bool = False
    max_length: int | None = None

    def __init__(
        self,
        shape: int | Iterable[int | None] = (),
        dtype: Any = "float32",
        bits: bool = False,
        stack: int | None = None,
        compress: bool = False,
        max_length: int | None = None,
    ) -> None:
        extents = list(shape) if isinstance(shape, Iterable) else [shape]
        varying = [None] if extents and extents[0] is None else []
        if bool(varying) != (max_length is not None):
            raise ValueError("max_length: give it together with None as the first axis of shape")
        if varying:
            object.__setattr__(self, "max_length", whole_number("max_length", max_length))
        name = str(dtype).removeprefix("torch.")
        if name != "bfloat16" and name == str(dtype):
            name = np.dtype(dtype).name
        _core.dtype_number(name)
        object.__setattr__(
            self, "shape", (*varying, *(whole_number("shape", n) for n in extents[len(varying) :]))
        )
        object.__setattr__(self, "dtype", name)
        object.__setattr__(self, "bits", bool(bits))
        object.__setattr__(self, "stack", whole_number("stack", stack or 0))
        object.__setattr__(self, "compress", bool(compress))

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """The shape of one row's value in a batch: `shape`, with `max_length` in place of None."""
        return self.shape if self.max_length is None else (self.max_length, *self.shape[1:])


def checked_fields(given: Mapping[Any, Any]) -> dict[str, Field]:
    """Returns `given` as a flat dict, or raises an error that names an entry that is no Field."""
    if not isinstance(given, Mapping):
        raise TypeError(f"fields: got {type(given).__name__}, expected a dict of rollpack.Field")
    given = flatten(given)
    for name, field in given.items():
        if not isinstance(name, str) or not isinstance(field, Field):
            raise TypeError(
                f"fields: got {name!r}: {field!r}, expected a name and a rollpack.Field"
            )
    return dict(given)


@dataclass(frozen=True)
class _Numbers:
    """A base for dataclasses of numbers. Converts each member to a float or an int."""

    def __post_init__(self) -> None:
        for field in fields(self):
            convert = real_number if field.type is float else whole_number
            object.__setattr__(self, field.name, convert(field.name, getattr(self, field.name)))


@dataclass(frozen=True)
class Uniform:
    """Samples uniformly, with replacement. A full buffer evicts its oldest rows."""


@dataclass(frozen=True)
class Fifo:
    """Makes the buffer a queue, which delivers each row or window once.

    Windows come out in the order in which they were completed. A full buffer makes `add` wait.
    """


@dataclass(frozen=True)
class Prioritized(_Numbers):
    """Samples with replacement, in proportion to `(priority + epsilon) ** alpha`.

    A batch's importance weights are `probability ** -beta`, divided by the largest such value in
    the whole buffer. New rows get the highest priority so far. A full buffer evicts its oldest
    rows.

    If `beta_batches` is above 0, beta moves linearly to `final_beta` over that many batches.
    """

    alpha: float = 0.6
    beta: float = 0.4
    epsilon: float = 1e-6
    final_beta: float = 1.0
    beta_batches: int = 0


@dataclass(frozen=True)
class Epochs:
    """Samples without replacement: each row or window once, in random order, and then again.

    A new row joins the current epoch. A full buffer evicts its oldest rows.
    """


@dataclass(frozen=True)
class Recent(_Numbers):
    """Samples uniformly, with replacement, among the newest `rows` rows or windows."""

    rows: int


@dataclass(frozen=True)
class NStep(_Numbers):
    """Samples n-step transitions, each of up to `n` steps of one episode.

    `reward` is the discounted sum over those steps. End flags, and successors such as `next_obs`,
    come from the last step, and the other fields from the first step. Batches gain a `discount`
    field, so that the TD target is `reward + discount * V(next_obs)`.
    """

    n: int
    gamma: float = 0.99


@dataclass(frozen=True)
class Sequence(_Numbers):
    """Samples sequences of `length` consecutive rows of one episode.

    A sequence starts at the episode's first row, and then every `stride` rows (by default,
    `length`). Fields come out as `[batch, length, ...]`, padded with zeros past the episode's end.
    An extra field, `valid`, marks the real rows.

    With `burn_in`, that many earlier rows of the episode come first, to warm up a recurrent state.
    Fields then come out as `[batch, burn_in + length, ...]`, padded where there are no such rows.
    """

    length: int
    stride: int | None = None
    burn_in: int = 0

    def __post_init__(self) -> None:
        if self.stride is None:
            object.__setattr__(self, "stride", self.length)
        super().__post_init__()


@dataclass(frozen=True)
class Rollout(_Numbers):
    """Cuts each stream into rollouts of `length` rows, which continue across episode ends.

    Fields come out as `[batch, length, ...]`.
    """

    length: int


@dataclass(frozen=True)
class Hindsight:
    """Hindsight experience replay, with the "future" strategy.

    In `goals` of every `goals + 1` draws, the desired goal is replaced by a goal that was achieved
    at that step or a later one of the episode, and the reward is computed anew. Batches gain a
    field, `relabeled`, which marks those rows. A row can be drawn once its episode has ended, or
    has gone on for `horizon` steps, which is as far ahead as a goal can lie.

    `reward(achieved, desired)` gets NumPy arrays of goals, and returns a reward for each row. A
    `compute_reward(achieved, desired, info)` of Gymnasium works too, and gets empty infos.
    """

    reward: Callable[..., Any]
    goals: int = 4
    horizon: int = 1000

    def __post_init__(self) -> None:
        if not callable(self.reward):
            raise TypeError(f"reward: got {self.reward!r}, expected a function of two goals")
        for name in ("goals", "horizon"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))


@dataclass(frozen=True)
class RateLimit(_Numbers):
    """Holds the ratio of samples to inserts near a target, by making the faster side wait.

    Sampling waits until `min_size` windows are ready, and until then adding does not wait. After
    that, `rows added * samples_per_insert - windows sampled` stays within `tolerance` of `min_size
    * samples_per_insert`.
    """

    samples_per_insert: float
    min_size: int
    tolerance: float


Sampler = Uniform | Fifo | Prioritized | Epochs | Recent
Window = NStep | Sequence | Rollout | Hindsight

"""The values that describe a buffer. Their ranges are checked when the buffer is made."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from rollpack import _core


class ClosedError(RuntimeError):
    """The buffer has been closed."""


def real_number(name: str, value: object) -> float:
    """`value` as a float, or an error that names it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}: got {value!r}, expected a number")
    return float(value)


def optional_real(name: str, value: float | None) -> float | None:
    """As `real_number`, but None stays."""
    return None if value is None else real_number(name, value)


def whole_number(name: str, value: Any) -> int:
    """`value` as an int. It may be written 1e6."""
    if not real_number(name, value).is_integer() or not -(2**63) <= int(value) < 2**63:
        raise ValueError(f"{name}: got {value!r}, expected a whole number of 64 bits")
    return int(value)


@dataclass(frozen=True, init=False)
class Field:
    """The type of one field of a row.

    Args:
        shape: Of one row's value; `()` for a scalar.
        dtype: A name such as "float32" or "bfloat16", or a NumPy or PyTorch dtype.
        bits: Every value is 0 or 1, and is kept as one bit.
        stack: Axis 0 holds this many frames, newest last, and each frame is kept once.
    """

    shape: tuple[int, ...]
    dtype: str
    bits: bool
    stack: int

    def __init__(
        self,
        shape: int | Iterable[int] = (),
        dtype: Any = "float32",
        bits: bool = False,
        stack: int | None = None,
    ) -> None:
        extents = shape if isinstance(shape, Iterable) else [shape]
        name = str(dtype).removeprefix("torch.")
        if name != "bfloat16" and name == str(dtype):
            name = np.dtype(dtype).name
        _core.dtype_number(name)
        object.__setattr__(self, "shape", tuple(whole_number("shape", n) for n in extents))
        object.__setattr__(self, "dtype", name)
        object.__setattr__(self, "bits", bool(bits))
        object.__setattr__(self, "stack", whole_number("stack", stack or 0))


def checked_fields(given: Mapping[str, Field]) -> dict[str, Field]:
    """`given` as a dict, or an error that names what is not a Field."""
    if not isinstance(given, Mapping):
        raise TypeError(f"fields: got {type(given).__name__}, expected a dict of rollpack.Field")
    for name, field in given.items():
        if not isinstance(name, str) or not isinstance(field, Field):
            raise TypeError(
                f"fields: got {name!r}: {field!r}, expected a name and a rollpack.Field"
            )
    return dict(given)


@dataclass(frozen=True)
class _Numbers:
    def __post_init__(self) -> None:
        for field in fields(self):
            convert = real_number if field.type is float else whole_number
            object.__setattr__(self, field.name, convert(field.name, getattr(self, field.name)))


@dataclass(frozen=True)
class Uniform:
    """Draws with replacement, all equally likely. A full buffer evicts its oldest rows."""


@dataclass(frozen=True)
class Fifo:
    """Delivers each window once, in order of completion. A full buffer makes `add` wait."""


@dataclass(frozen=True)
class Prioritized(_Numbers):
    """Draws with replacement, in proportion to `(priority + epsilon) ** alpha`.

    A batch's weights are `probability ** -beta`, over the largest such value in the buffer.
    New rows get the highest priority so far. A full buffer evicts its oldest rows.
    """

    alpha: float = 0.6
    beta: float = 0.4
    epsilon: float = 1e-6


@dataclass(frozen=True)
class NStep(_Numbers):
    """Sums `reward` over up to `n` steps of one episode, and adds `discount`.

    `next_X`, `terminated` and `truncated` are the last summed step's, and the other fields the
    first's. The target is `reward + discount * V(next_obs)`.
    """

    n: int
    gamma: float = 0.99


@dataclass(frozen=True)
class Sequence(_Numbers):
    """`length` rows of one episode, from its first row and every `stride` rows (default: length).

    Fields come out as `[batch, length, ...]`, padded with zeros. `valid` marks the real rows.
    """

    length: int
    stride: int | None = None

    def __post_init__(self) -> None:
        if self.stride is None:
            object.__setattr__(self, "stride", self.length)
        super().__post_init__()


@dataclass(frozen=True)
class Rollout(_Numbers):
    """Cuts each stream into pieces of `length` rows, across episodes: `[batch, length, ...]`."""

    length: int


@dataclass(frozen=True)
class RateLimit(_Numbers):
    """Makes whichever side is ahead wait.

    Once `min_size` windows can be sampled, `rows added * samples_per_insert - windows sampled`
    stays within `tolerance` of `min_size * samples_per_insert`. Until then only samples wait.
    """

    samples_per_insert: float
    min_size: int
    tolerance: float


Sampler = Uniform | Fifo | Prioritized
Window = NStep | Sequence | Rollout

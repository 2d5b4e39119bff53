"""Gymnasium's spaces as fields, and its values as packed rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rollpack import _layout as layout
from rollpack._arrays import Array, cast
from rollpack._env_spec import EnvSpec, row_type
from rollpack._envs.errors import MisbehavedError, UnusableError
from rollpack._layout import Part
from rollpack._options import Field

MASK = "action_mask"


def parts_of(space: Any, path: tuple[str, ...] = ()) -> Iterator[Part]:
    """Refuses by name what is not a Box, a Discrete or a Dict of those."""
    if path in layout.OWN_NAMES and isinstance(space, spaces.Dict):
        raise UnusableError(f"the observation space at {path[0]!r} is Dict, but must be one array")
    if (
        isinstance(space, spaces.Dict)
        and len(space)
        and all(isinstance(k, str) for k in space.spaces)
    ):
        for key, inner in space.spaces.items():
            yield from parts_of(inner, (*path, key))
    elif path == (MASK,) and isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Part(path, space.shape, "bool")
    elif isinstance(space, spaces.Box):
        yield Part(path, space.shape, space.dtype.name.replace("float64", "float32"))
    elif isinstance(space, spaces.Discrete):
        yield Part(path, (), "int64", int(space.n), int(space.start))
    else:
        where = f" at {'.'.join(path)!r}" if path else ""
        raise UnusableError(
            f"the observation space{where} is {type(space).__name__}, which is not supported; use "
            "Box, Discrete, or a Dict of them by name, or gymnasium.wrappers.FlattenObservation"
        )


def read(part: Part, get: Callable[[Part], Any], rows: tuple[int, ...]) -> Array:
    """What `get` gives for the part, if that has the right shape for `rows`."""
    try:
        value = np.asarray(get(part))
    except (IndexError, KeyError, TypeError):
        raise MisbehavedError(f'field "{part.name}": is missing from the observation') from None
    except ValueError:
        raise MisbehavedError(f'field "{part.name}": is not an array of one shape') from None
    if value.dtype.kind not in "biuf":
        raise MisbehavedError(f'field "{part.name}": got {value.dtype}, expected numbers')
    try:
        layout.check(part, value, rows)
    except ValueError as error:
        raise MisbehavedError(str(error)) from None
    return value


def each(name: str, values: Any, count: int, dtype: type) -> Array:
    """One value for each of `count` environments."""
    array: Array = np.array(values, dtype).reshape(-1)
    if len(array) != count:
        raise MisbehavedError(f'field "{name}": got {len(array)} values, expected {count}')
    return array


class Spaces:
    """Converts between one kind of environment and the wire."""

    def __init__(
        self, observation: Any, action: Any, *, mask_in_info: bool, stack: int, flat: bool
    ) -> None:
        self._action = action
        count, low, high = self._describe_actions()
        parts = list(parts_of(observation))
        has_mask = any(part.name == MASK for part in parts)
        self._mask = Part((MASK,), (count,), "bool")
        self._reads_info = not has_mask and not low
        self._mask_in_info = mask_in_info and self._reads_info
        own = [part for part in parts if part.name.startswith("obs")]
        if not own:
            raise UnusableError("the observation has nothing for the policy to read")
        # The parts that each field is made of.
        self._made_of = {"obs": own} if flat else {part.name: [part] for part in own}
        self._made_of |= {part.name: [part] for part in parts if part.name == "value_obs"}
        self._flat = flat
        fields = {name: self._field(made, stack) for name, made in self._made_of.items()}
        if has_mask or self._mask_in_info:
            fields[MASK] = Field(count, "bool")
        self.spec = EnvSpec(fields, count, low, high, layout=layout.encode(own) if flat else "")
        self._row = row_type(fields)

    def _describe_actions(self) -> tuple[int, list[float], list[float]]:
        space = self._action
        if isinstance(space, spaces.Discrete):
            return int(space.n), [], []
        if isinstance(space, spaces.Box) and space.dtype.kind == "f":
            return space.low.size, space.low.ravel().tolist(), space.high.ravel().tolist()
        kind = f"Box of {space.dtype}" if isinstance(space, spaces.Box) else type(space).__name__
        raise UnusableError(
            f"the action space is {kind}, which is not supported; use Discrete, or a Box of floats"
        )

    def _field(self, parts: list[Part], stack: int) -> Field:
        if self._flat and not layout.stays_as_it_is(parts):
            return Field(sum(p.width for p in parts), bits=all(p.choices for p in parts))
        shape = parts[0].shape
        return Field(shape, parts[0].dtype, stack=stack if shape[:1] == (stack,) else 0)

    def actions(self, raw: bytearray) -> Array:
        """As a vector environment takes them."""
        space = self._action
        if isinstance(space, spaces.Discrete):
            return np.frombuffer(raw, np.int64) + int(space.start)
        values = np.frombuffer(raw, np.float32).reshape(-1, *space.shape).astype(space.dtype)
        return values.clip(space.low, space.high)  # float32 may have rounded a bound outwards.

    def expect_mask(self, is_there: bool, can_lack: bool) -> None:
        """A step's info must have a mask if the first info had one, and only then."""
        if self._reads_info and is_there != self._mask_in_info and (is_there or not can_lack):
            raise MisbehavedError(f'field "{MASK}": must be in the info of both reset and step')

    def stack_masks(self, masks: list[Any]) -> Array | None:
        """The masks of several infos, in which None allows no action."""
        if not self._mask_in_info:
            return None
        rows = np.zeros((len(masks), *self._mask.shape), bool)
        for row, mask in zip(rows, masks, strict=True):
            if mask is not None:
                row[:] = read(self._mask, lambda _: mask, ())  # noqa: B023 (called at once)
        return rows

    def pack(self, get: Callable[[Part], Any], count: int, masks: Any) -> Array:
        """`count` rows of what `get` gives for each part. `masks` are the info's, or None."""
        rows = np.empty(count, self._row)
        for name, parts in self._made_of.items():
            values = [read(part, get, (count,)) for part in parts]
            value = layout.flatten(parts, values) if self._flat else values[0]
            try:
                rows[name] = cast(f'field "{name}"', value, self.spec.fields[name].dtype)
            except ValueError as error:
                raise MisbehavedError(str(error)) from None
        if self._mask_in_info and masks is None:
            rows[MASK] = False
        elif MASK in self.spec.fields:
            source = (lambda _: masks) if self._mask_in_info else get
            rows[MASK] = read(self._mask, source, (count,)) != 0
        return rows

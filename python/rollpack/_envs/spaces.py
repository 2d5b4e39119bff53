"""Converts Gymnasium's spaces to fields, and its observations to packed rows."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rollpack import _layout as layout
from rollpack._arrays.convert import Array, cast
from rollpack._envs.actions import actions_of
from rollpack._envs.errors import MisbehavedError, UnusableError
from rollpack._layout import Part
from rollpack._options import Field
from rollpack._service.env_spec import EnvSpec, row_type

MASK = "action_mask"


def _leaves_of(space: Any, path: tuple[str | int, ...], ignored: set[str]) -> Iterator[Part]:
    """Removes from `ignored` each name that it meets."""
    name = ".".join(map(str, path))
    if found := ignored & {name, f"obs.{name}"}:
        ignored -= found
    elif path == (MASK,):
        yield Part(path, (), "bool")  # The action space decides its shape.
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        if path in layout.RESERVED_PATHS:
            kind = type(space).__name__
            raise UnusableError(
                f"the observation space at {name!r} is {kind}, but must be one array"
            )
        is_dict = isinstance(space, spaces.Dict)
        for key, inner in space.spaces.items() if is_dict else enumerate(space.spaces):
            yield from _leaves_of(inner, (*path, key), ignored)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Part(path, space.shape, space.dtype.name.replace("float64", "float32"))
    elif isinstance(space, spaces.Discrete):
        yield Part(path, (), "int64", int(space.n), int(space.start))
    elif isinstance(space, spaces.MultiDiscrete):
        choices, start = (tuple(array.ravel().tolist()) for array in (space.nvec, space.start))
        yield Part(path, space.shape, "int64", choices, start)
    else:
        where = f" at {name!r}" if path else ""
        remedy = (
            f"leave it out with env.ignore='[\"{name}\"]'"
            if path
            else "use a Box or a discrete space, or a Tuple or a Dict of those"
        )
        raise UnusableError(
            f"the observation space{where} is {type(space).__name__}, which is not supported; "
            f"{remedy}"
        )


def parts_of(space: Any, ignore: Collection[str] = ()) -> list[Part]:
    """The leaves of a space, without those that `ignore` names. Refuses a leaf of no fixed size."""
    unmet = set(ignore)
    parts = list(_leaves_of(space, (), unmet))
    if unmet:
        known = ", ".join(part.name.removeprefix("obs.") for part in parts)
        raise UnusableError(f"env.ignore: the observation has no {min(unmet)!r}; it has {known}")
    return parts


def read(part: Part, get: Callable[[Part], Any], rows: tuple[int, ...]) -> Array:
    """Returns `get(part)` as an array, after checking it. `rows` is its leading shape."""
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


def _read_one(part: Part, obs: Any) -> Array:
    return read(part, lambda own: own.of(obs), ())


def stack(part: Part, observations: list[Any]) -> Array:
    """Stacks one part of each observation into an array. Rounds floats if the space is float16."""
    plain = part._replace(choices=0)
    try:
        values = [part.of(obs) for obs in observations] if part.path else observations
        stacked = read(plain, lambda _: values, (len(values),))
    except (MisbehavedError, IndexError, KeyError, TypeError):
        stacked = np.stack([_read_one(plain, obs) for obs in observations])
    if part.dtype != "bool" and not np.can_cast(stacked.dtype, part.dtype, "same_kind"):
        raise MisbehavedError(
            f'field "{part.name}": got {stacked.dtype}, but its space has {part.dtype}'
        )
    return stacked.astype(part.dtype) if part.dtype == "float16" else stacked


def per_env(name: str, values: Any, count: int, dtype: type) -> Array:
    """Returns `values` as a flat array, after checking that there is one for each environment."""
    array: Array = np.array(values, dtype).reshape(-1)
    if len(array) != count:
        raise MisbehavedError(f'field "{name}": got {len(array)} values, expected {count}')
    return array


class Spaces:
    """Converts an environment's observations and actions to and from the server's format."""

    def __init__(
        self, parts: list[Part], action: Any, *, mask_in_info: bool, stack: int, flat: bool
    ) -> None:
        self.actions = actions = actions_of(action)
        has_mask = any(part.name == MASK for part in parts)
        if has_mask and not actions.mask_size:
            raise UnusableError(f'field "{MASK}": continuous actions have none')
        self._mask = Part((MASK,), (actions.mask_size,), "bool")
        self._reads_info = not has_mask and actions.mask_size > 0
        self._mask_in_info = mask_in_info and self._reads_info
        obs_parts = [part for part in parts if part.name.startswith("obs")]
        if not obs_parts:
            raise UnusableError("the observation has nothing for the policy to read")
        # The parts that each field is made of.
        self._field_parts = (
            {"obs": obs_parts} if flat else {part.name: [part] for part in obs_parts}
        )
        self._field_parts |= {part.name: [part] for part in parts if part.name == "value_obs"}
        self._flat = flat
        fields = {name: self._field(made, stack) for name, made in self._field_parts.items()}
        if has_mask or self._mask_in_info:
            fields[MASK] = Field(actions.mask_size, "bool")
        self.spec = EnvSpec(
            fields,
            actions.count,
            actions.low,
            actions.high,
            layout=layout.encode(obs_parts) if flat else "",
            action_layout=actions.layout,
            choices=actions.choices,
        )
        self._row = row_type(fields)

    def _field(self, parts: list[Part], stack: int) -> Field:
        if self._flat and not layout.is_single_box(parts):
            return Field(sum(p.width for p in parts), bits=all(p.choices for p in parts))
        shape = parts[0].shape
        return Field(shape, parts[0].dtype, stack=stack if shape[:1] == (stack,) else 0)

    def expect_mask(self, is_there: bool, can_lack: bool) -> None:
        """Raises unless a step's info has a mask exactly when the first reset's info had one.

        `can_lack` excuses a missing mask.
        """
        if self._reads_info and is_there != self._mask_in_info and (is_there or not can_lack):
            raise MisbehavedError(f'field "{MASK}": must be in the info of both reset and step')

    def flat_mask(self, mask: Any, rows: tuple[int, ...]) -> Array:
        """Returns a mask, or a batch of masks, with one axis of booleans for all the choices."""

        def join(_: Part) -> Any:
            if not self.spec.choices:
                return mask
            pieces = layout.mask_pieces(self.actions.parts, mask)
            return np.concatenate([np.reshape(piece, (*rows, -1)) for piece in pieces], -1)

        legal: Array = read(self._mask, join, rows) != 0
        return legal

    def stack_masks(self, masks: list[Any]) -> Array | None:
        """Stacks the masks from several infos. A mask of None allows no action."""
        if not self._mask_in_info:
            return None
        rows = np.zeros((len(masks), *self._mask.shape), bool)
        for row, mask in zip(rows, masks, strict=True):
            if mask is not None:
                row[:] = self.flat_mask(mask, ())
        return rows

    def pack_each(self, observations: list[Any], masks: list[Any]) -> Array:
        """Packs the observations of single environments, with the masks from their infos."""
        rows = self._pack_fields(lambda part: stack(part, observations), len(observations))
        if self._mask_in_info:
            rows[MASK] = self.stack_masks(masks)
        elif MASK in self.spec.fields:
            rows[MASK] = [self._mask_in(obs, ()) for obs in observations]
        return rows

    def pack(self, observations: Any, count: int, masks: Any) -> Array:
        """Packs the batched observations of a vector environment. `masks` come from its info."""
        rows = self._pack_fields(lambda part: part.of(observations), count)
        if self._mask_in_info:
            rows[MASK] = False if masks is None else self.flat_mask(masks, (count,))
        elif MASK in self.spec.fields:
            rows[MASK] = self._mask_in(observations, (count,))
        return rows

    def _mask_in(self, observation: Any, rows: tuple[int, ...]) -> Array:
        if MASK not in observation:
            raise MisbehavedError(f'field "{MASK}": is missing from the observation')
        return self.flat_mask(observation[MASK], rows)

    def _pack_fields(self, get: Callable[[Part], Any], count: int) -> Array:
        rows = np.empty(count, self._row)
        for name, parts in self._field_parts.items():
            values = [read(part, get, (count,)) for part in parts]
            value = layout.flatten(parts, values) if self._flat else values[0]
            try:
                rows[name] = cast(f'field "{name}"', value, self.spec.fields[name].dtype)
            except ValueError as error:
                raise MisbehavedError(str(error)) from None
        return rows

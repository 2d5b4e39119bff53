"""A replay buffer for TorchRL. It needs the `torchrl` extra."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, is_leaf_nontensor

from rollpack import _buffer
from rollpack._arrays.nests import joined
from rollpack._batch import Batch
from rollpack._options import Epochs, Field, NStep, Sequence, whole_number

__all__ = ["ReplayBuffer"]

_INDEX, _WEIGHT = "index", "priority_weight"
_MAX_DRAWS = 1000  # Of batches in which no slice is whole.


class ReplayBuffer:
    """Takes and gives TensorDicts, as TorchRL's `TensorDictReplayBuffer` does.

    It follows PyTorch's seed. Its `buffer` is the `rollpack.ReplayBuffer` that holds the rows, or
    None before the first of them. A sample's "index" holds ids, which are never reused.

    Args:
        capacity: The maximum number of steps.
        batch_size: The default number of steps in a sample.
        slice_len: If given, a sample consists of slices of this many consecutive steps of one
            episode, end to end, as with TorchRL's `SliceSampler`.
        priority_key: The entry that holds priorities, if the sampler is `rollpack.Prioritized`.
        traj_key: The entry that numbers the trajectories. By default it is the collector's
            "traj_ids", or else "episode".
        device: Where samples go, in one copy.
        **options: For `rollpack.ReplayBuffer`, such as `sampler`, `window` or `fields`.
    """

    def __init__(
        self,
        capacity: int,
        batch_size: int | None = None,
        *,
        slice_len: int | None = None,
        priority_key: Any = "td_error",
        traj_key: Any = None,
        device: object = "cpu",
        **options: Any,
    ) -> None:
        if slice_len is not None:
            if options.get("window") is not None:
                raise ValueError("slice_len: is a window, so it cannot go with window=")
            options["window"] = Sequence(slice_len, stride=1)
        options.setdefault("seed", int(torch.randint(2**62, (), device="cpu")))
        self.batch_size, self.priority_key = batch_size, priority_key
        self._traj_name = joined(traj_key)
        self.buffer: _buffer.ReplayBuffer | None = None
        self._capacity, self._slice_len = whole_number("capacity", capacity), slice_len
        self._options: dict[str, Any] = options | {"device": device, "framework": "torch"}
        self._paths: dict[str, tuple[str, ...]] = {}  # The nested key of each field.

    def _created(self) -> _buffer.ReplayBuffer:
        if self.buffer is None:
            raise RuntimeError("the buffer is empty")
        return self.buffer

    def _draw(self, count: int) -> dict[str, Any]:
        try:
            return self._values(self._created().sample(count, timeout=0))
        except TimeoutError as error:
            raise RuntimeError(f"the buffer has nothing to sample: {error}") from None

    def _create(self, data: Any) -> _buffer.ReplayBuffer:
        fields = {}
        for key, value in data.items(True, True, is_leaf=is_leaf_nontensor):
            if not isinstance(value, torch.Tensor):
                raise TypeError(f"{key!r}: is not a tensor; leave it out with exclude")
            if key not in (_INDEX, _WEIGHT):
                self._paths[joined(key)] = key if isinstance(key, tuple) else (key,)
                fields[joined(key)] = Field(value.shape[1:], value.dtype)
        options: dict[str, Any] = (
            {"reserve_frames": True}
            | self._options
            | {"fields": fields | self._options.get("fields", {})}
        )
        return _buffer.ReplayBuffer(self._capacity, **options)

    def extend(self, data: Any) -> Any:
        """Stores the steps of a TensorDict of shape [steps] or [environments, steps].

        Returns their ids. Steps follow one another within each trajectory or, without a `traj_key`,
        within each environment. Steps that the collector's "mask" marks as padding are left out.
        """
        if not data.batch_dims:
            raise ValueError("data: has no batch dimension; use add for one step")
        streams: Any = 0
        if data.batch_dims > 1:
            streams = np.arange(data.numel()) // data.batch_size[-1]
            data = data.reshape(-1)
        if self.buffer is None:
            self.buffer = self._create(data)
        rows = dict(_leaves(data, ""))
        for name in (_INDEX, _WEIGHT):
            rows.pop(name, None)
        if self._options.get("window"):
            usual = rows.get("collector.traj_ids", rows.get("episode", streams))
            streams = rows[self._traj_name] if self._traj_name else usual
        given = rows.get(joined(self.priority_key)) if self.buffer._has_priorities else None
        ids = self.buffer.add(
            rows,
            streams,
            where=rows.get("collector.mask"),
            priorities=None if given is None else _one_a_row(given),
        )
        return torch.from_numpy(np.asarray(ids))

    def add(self, data: Any) -> int:
        """Stores one step, and returns its id."""
        return int(self.extend(data.unsqueeze(0))[0])

    def _as_tensordict(self, values: dict[str, Any], shape: Any) -> Any:
        # The constructor would check every shape and device, which takes longer than the draw.
        new = functools.partial(
            TensorDict._new_unsafe, batch_size=torch.Size(shape), device=values[_INDEX].device
        )
        groups: dict[tuple[str, ...], dict[str, Any]] = {(): {}}
        for name, value in values.items():
            path = self._paths.get(name, (name,))
            if path[:-1] not in groups:
                groups |= {path[:n]: {} for n in range(1, len(path)) if path[:n] not in groups}
            groups[path[:-1]][path[-1]] = value
        for path in reversed(groups):  # A group comes after the group that holds it.
            if path:
                groups[path[:-1]][path[-1]] = new(groups[path])
        return new(groups[()])

    def _values(self, batch: Batch) -> dict[str, Any]:
        """The batch's fields, with an id and any weight for each step."""
        values, own = batch._all(), {_INDEX: batch.ids}
        if self._created()._has_priorities:
            own[_WEIGHT] = batch.weights
        window = self._options.get("window")
        if isinstance(window, NStep) and 0 < window.gamma < 1:
            # TorchRL's losses discount by this. It is 1 after termination, where it has no effect.
            discount = values["discount"].masked_fill(values["discount"] == 0, window.gamma)
            values["steps_to_next_obs"] = (discount.log() / math.log(window.gamma)).round().long()
        if length := getattr(window, "length", 0) + getattr(window, "burn_in", 0):
            own = {name: value[:, None].expand(-1, length) for name, value in own.items()}
        return values | own

    def _whole_slices(self, count: int) -> dict[str, Any]:
        parts, found = [], 0
        for _ in range(_MAX_DRAWS):
            values = self._draw(count)
            whole = values.pop("valid")[:, -1].nonzero()[: count - found, 0]
            parts.append({name: value[whole] for name, value in values.items()})
            if (found := found + len(whole)) == count:
                return {name: torch.cat([part[name] for part in parts]) for name in values}
        raise RuntimeError(f"too few stored episodes have {self._slice_len} steps")

    def sample(self, batch_size: int | None = None) -> Any:
        """Returns `batch_size` steps, or that many of the `window`'s windows."""
        size = self.batch_size if batch_size is None else batch_size
        if size is None:
            raise ValueError("batch_size: give it here, or to the constructor")
        if self._slice_len is None:
            values = self._draw(size)
            return self._as_tensordict(values, values[_INDEX].shape)
        if size < 1 or size % self._slice_len:
            raise ValueError(f"batch_size: {size} is no multiple of slice_len, {self._slice_len}")
        values = self._whole_slices(size // self._slice_len)
        # As in TorchRL, each slice ends with a truncation, so that no return runs into the next.
        done = values.get("next.done")
        if done is not None:
            self._paths["next.truncated"] = ("next", "truncated")
            values.setdefault("next.truncated", torch.zeros_like(done))[:, -1] |= ~done[:, -1]
            done[:, -1] = True
        return self._as_tensordict(
            {name: value.flatten(0, 1) for name, value in values.items()}, [size]
        )

    def update_priority(self, index: Any, priority: Any) -> None:
        """Sets the priorities of the steps with these ids. A window takes its steps' highest."""
        if not self._created()._has_priorities:
            return
        index, priority = torch.as_tensor(index), torch.as_tensor(priority)
        if priority.ndim:
            length = self._slice_len or (index.shape[1] if index.ndim > 1 else 1)
            index = index.reshape(-1, length)[:, 0]
            priority = _one_a_row(priority.reshape(len(index), -1))
        self._created().update_priorities(index.flatten(), priority)

    def update_tensordict_priority(self, data: Any) -> None:
        """Sets the priorities of a sample from its `priority_key`, which TorchRL's losses fill."""
        if self._created()._has_priorities:
            self.update_priority(data[_INDEX], data[self.priority_key])

    def empty(self) -> None:
        """Removes all steps."""
        if self.buffer is not None:
            self.buffer.clear()

    def __getitem__(self, position: Any) -> Any:
        """The steps at these positions, counted from the oldest; or an entry of all the steps."""
        if isinstance(joined(position), str):
            return self[:][position]
        ids = self._created().ids()
        return self._steps(ids[position.cpu().numpy() if torch.is_tensor(position) else position])

    def _steps(self, ids: Any) -> Any:
        batch = self._created().get(np.reshape(ids, -1))
        steps = self._as_tensordict({**batch, _INDEX: batch.ids}, [np.size(ids)])
        return steps.reshape(np.shape(ids)) if np.ndim(ids) else steps[0]

    def __iter__(self) -> Iterator[Any]:
        """Yields samples for ever. With `rollpack.Epochs` and no window, yields each step once."""
        is_one_epoch = isinstance(self._options.get("sampler"), Epochs) and not self._options.get(
            "window"
        )
        while not (is_one_epoch and self.batch_size):
            yield self.sample()
        ids = self._created().ids()
        for positions in torch.randperm(len(ids), device="cpu").split(self.batch_size):
            yield self._steps(ids[positions.numpy()])

    def __len__(self) -> int:
        """The number of stored steps."""
        return 0 if self.buffer is None else len(self.buffer)


def _leaves(data: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, torch.Tensor):
            yield prefix + key, value
        else:
            yield from _leaves(value, f"{prefix}{key}.")


def _one_a_row(priorities: Any) -> Any:
    return priorities.detach().reshape(len(priorities), -1).amax(1)

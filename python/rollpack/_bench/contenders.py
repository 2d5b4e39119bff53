"""Each library's buffers, in the set-ups that could be its fastest.

A sample ends with every field as an array in the library's own framework. Rows are handed over in
the form that the library likes best, prepared before the clock starts.
"""

import functools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import rollpack
from rollpack._arrays import Array
from rollpack._bench.workloads import Step, Workload


@dataclass
class Contender:
    """One buffer."""

    setup: str
    adds: list[Callable[[], object]]  # One for each step of the workload.
    # Samples, and if given priorities, sets them for the rows that it drew.
    sample: Callable[[int, Array | None], object]
    flush: Callable[[], object] = int  # Waits for what the buffer does in the background.
    only_size: int | None = None  # Of batches, if it can give no other.


def ours(
    workload: Workload, steps: list[Step], prioritized: bool, **options: Any
) -> Iterator[Contender]:
    """One set-up for all cells. `options` are the buffer's."""
    sampler = rollpack.Prioritized() if prioritized else rollpack.Uniform()
    buffer = rollpack.ReplayBuffer(workload.capacity, workload.fields, sampler=sampler, **options)
    streams = np.arange(workload.envs)

    def sample(size: int, priorities: Array | None) -> object:
        batch = buffer.sample(size)
        if priorities is None:
            return [batch[name] for name in batch]
        buffer.update_priorities(batch.ids, priorities)
        return [batch[name] for name in batch], batch.weights

    adds: list[Callable[[], object]] = [functools.partial(buffer.add, s, streams) for s in steps]
    yield Contender("", adds, sample, buffer.flush)


def cpprb(workload: Workload, steps: list[Step], prioritized: bool) -> Iterator[Contender]:
    """Its next_of and stack_compress need one trajectory at a time, and these interleave many."""
    from cpprb import PrioritizedReplayBuffer, ReplayBuffer

    spec = {name: {"shape": a.shape[1:] or 1, "dtype": a.dtype} for name, a in steps[0].items()}
    kind = PrioritizedReplayBuffer if prioritized else ReplayBuffer
    buffer = kind(workload.capacity, spec)

    def sample(size: int, priorities: Array | None) -> object:
        batch = buffer.sample(size)
        if priorities is not None:
            buffer.update_priorities(batch["indexes"], priorities)
        return batch

    yield Contender("", [functools.partial(buffer.add, **step) for step in steps], sample)


def torchrl(
    workload: Workload, steps: list[Step], prioritized: bool, store_on: str = "cpu", **options: Any
) -> Iterator[Contender]:
    """From a TensorDict, and from a dict of tensors. `options` are its buffer's."""
    import torch
    from tensordict import TensorDict
    from torchrl import data

    logging.getLogger("torchrl").setLevel(logging.WARNING)

    def sample(buffer: Any, size: int, priorities: Array | None) -> object:
        if priorities is None:
            return buffer.sample(size)
        batch, info = buffer.sample(size, return_info=True)
        buffer.update_priority(info["index"], torch.from_numpy(priorities))
        return batch

    tensors = [{name: torch.from_numpy(a) for name, a in step.items()} for step in steps]
    dicts = [TensorDict(step, [workload.envs]) for step in tensors]
    for setup, rows in (("TensorDict", dicts), ("dict", tensors)):
        sampler = (
            data.PrioritizedSampler(workload.capacity, alpha=0.6, beta=0.4)
            if prioritized
            else data.RandomSampler()
        )
        buffer = data.ReplayBuffer(
            storage=data.LazyTensorStorage(workload.capacity, device=store_on),
            sampler=sampler,
            **options,
        )
        adds: list[Callable[[], object]] = [functools.partial(buffer.extend, step) for step in rows]
        yield Contender(setup, adds, functools.partial(sample, buffer))


def stable_baselines3(
    workload: Workload, steps: list[Step], prioritized: bool, device: str = "cpu"
) -> Iterator[Contender]:
    """With and without its sharing of successors."""
    if prioritized or "next_obs" not in steps[0]:
        return  # It has no priorities, and stores only transitions.
    from gymnasium.spaces import Box, Discrete
    from stable_baselines3.common.buffers import ReplayBuffer

    def sample(buffer: Any, size: int, _priorities: Array | None) -> object:
        return buffer.sample(size)

    obs, action = steps[0]["obs"], steps[0]["action"]
    order = ("obs", "next_obs", "action", "reward", "terminated")
    for setup, compact in (("plain", False), ("optimize_memory_usage", True)):
        buffer = ReplayBuffer(
            workload.capacity,
            Box(0, 255, obs.shape[1:], obs.dtype),
            Box(0, 1, action.shape[1:]) if action.ndim > 1 else Discrete(6),
            device=device,
            n_envs=workload.envs,
            optimize_memory_usage=compact,
            handle_timeout_termination=False,
        )
        adds: list[Callable[[], object]] = [
            functools.partial(buffer.add, *(step[name] for name in order), []) for step in steps
        ]
        yield Contender(setup, adds, functools.partial(sample, buffer))


# By the name that each is imported under.
LIBRARIES: dict[str, Callable[[Workload, list[Step], bool], Iterator[Contender]]] = {
    "rollpack": functools.partial(ours, gather_threads=1),
    "cpprb": cpprb,
    "torchrl": torchrl,
    "stable_baselines3": stable_baselines3,
}

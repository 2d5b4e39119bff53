"""Each library's buffers, in the set-ups that could be its fastest.

A sample ends with every field as an array in the library's own framework. Rows are handed over in
the form that the library likes best, prepared before the clock starts.
"""

import functools
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import rollpack
from rollpack._arrays.convert import Array
from rollpack._bench.replay.buffer_setup import BufferSetup
from rollpack._bench.workloads import Step, Workload

_CORES = len(os.sched_getaffinity(0))
# What a buffer's default, gather_threads=0, stands for.
DEFAULT_GATHER_THREADS = min(_CORES, max(2, min(_CORES // 2, 8)))
# The gather threads in each of rollpack's set-ups.
GATHER_THREADS = {"one thread": 1, "default threads": DEFAULT_GATHER_THREADS}

Setups = Callable[[Workload, list[Step], bool], Iterator[BufferSetup]]


def ours(
    workload: Workload, steps: list[Step], prioritized: bool, **options: Any
) -> Iterator[BufferSetup]:
    """rollpack's buffer, in one set-up. `options` go to the buffer."""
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
    yield BufferSetup("", adds, sample, buffer.flush)


def cpprb(workload: Workload, steps: list[Step], prioritized: bool) -> Iterator[BufferSetup]:
    """cpprb without next_of and stack_compress, which cannot take interleaved trajectories."""
    from cpprb import PrioritizedReplayBuffer, ReplayBuffer

    spec = {name: {"shape": a.shape[1:] or 1, "dtype": a.dtype} for name, a in steps[0].items()}
    kind = PrioritizedReplayBuffer if prioritized else ReplayBuffer
    buffer = kind(workload.capacity, spec)

    def sample(size: int, priorities: Array | None) -> object:
        batch = buffer.sample(size)
        if priorities is not None:
            buffer.update_priorities(batch["indexes"], priorities)
        return batch

    yield BufferSetup("", [functools.partial(buffer.add, **step) for step in steps], sample)


def torchrl(
    workload: Workload, steps: list[Step], prioritized: bool, store_on: str = "cpu", **options: Any
) -> Iterator[BufferSetup]:
    """TorchRL, fed with TensorDicts and with dicts of tensors. `options` go to its buffer."""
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
        yield BufferSetup(setup, adds, functools.partial(sample, buffer))


def stable_baselines3(
    workload: Workload, steps: list[Step], prioritized: bool, device: str = "cpu"
) -> Iterator[BufferSetup]:
    """Stable-Baselines3, with and without optimize_memory_usage, which shares next_obs with obs."""
    if prioritized or "next_obs" not in steps[0]:
        return  # Its buffer has no priorities, and stores only transitions.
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
        yield BufferSetup(setup, adds, functools.partial(sample, buffer))


def flashbax(workload: Workload, steps: list[Step], prioritized: bool) -> Iterator[BufferSetup]:
    from rollpack._bench.replay import flashbax_contender

    return flashbax_contender.setups(workload, steps, prioritized)


def _ours_by_threads(
    workload: Workload, steps: list[Step], prioritized: bool
) -> Iterator[BufferSetup]:
    for setup, threads in GATHER_THREADS.items():
        (candidate,) = ours(workload, steps, prioritized, gather_threads=threads)
        yield replace(candidate, setup=setup)


def _by_torch_threads(
    setups: Setups, workload: Workload, steps: list[Step], prioritized: bool
) -> Iterator[BufferSetup]:
    """Each of the set-ups with one PyTorch thread, and then its buffer again with all cores."""
    for candidate in setups(workload, steps, prioritized):
        import torch

        one, every = (functools.partial(torch.set_num_threads, count) for count in (1, _CORES))
        yield replace(candidate, setup=f"{candidate.setup}, one thread", select=one)
        yield replace(candidate, setup=f"{candidate.setup}, all threads", select=every, fill=int)


# Keyed by each library's import name.
LIBRARIES: dict[str, Setups] = {
    "rollpack": _ours_by_threads,
    "cpprb": cpprb,
    "torchrl": functools.partial(_by_torch_threads, torchrl),
    "stable_baselines3": functools.partial(_by_torch_threads, stable_baselines3),
    "flashbax": flashbax,
}
# For a peer that fixes its threads when it starts: the environment variables of each of its
# processes. Any other peer has one process.
PROCESSES: dict[str, list[dict[str, str]]] = {"flashbax": [{"PJRT_NPROC": "1"}, {}]}

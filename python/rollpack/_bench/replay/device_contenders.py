"""Each library's set-ups for batches that end as PyTorch tensors on a device."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rollpack._arrays.convert import Array
from rollpack._arrays.target import import_torch
from rollpack._bench.replay import contenders
from rollpack._bench.replay.buffer_setup import BufferSetup
from rollpack._bench.workloads import Step, Workload

Setups = Callable[[Workload, list[Step], bool, str], Iterator[BufferSetup]]


def _ours(
    workload: Workload, steps: list[Step], prioritized: bool, device: str, *routes: str
) -> Iterator[BufferSetup]:
    for route in routes:
        (candidate,) = contenders.ours(workload, steps, prioritized, device=device, route=route)
        yield replace(candidate, setup=route)


def _with_transfer(
    candidate: BufferSetup, setup: str, move: Callable[[Any], object]
) -> BufferSetup:
    def sample(size: int, priorities: Array | None) -> object:
        return move(candidate.sample(size, priorities))

    return replace(candidate, setup=f"{candidate.setup} {setup}".strip(), sample=sample)


def _cpprb(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[BufferSetup]:
    torch = import_torch()

    def move(batch: dict[str, Array]) -> object:
        batch.pop("indexes", None)
        return [torch.from_numpy(array).to(device, non_blocking=True) for array in batch.values()]

    for candidate in contenders.cpprb(workload, steps, prioritized):
        yield _with_transfer(candidate, "", move)


def _torchrl(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[BufferSetup]:
    pins = device != "cpu"

    def move(batch: Any) -> object:
        if isinstance(batch, dict):
            return [tensor.to(device, non_blocking=True) for tensor in batch.values()]
        return batch.to(device, non_blocking=True)

    for candidate in contenders.torchrl(workload, steps, prioritized):
        yield _with_transfer(candidate, "", move)
        if candidate.setup == "TensorDict":
            # Shares the buffer of the set-up above, whose adds fill it.
            same = replace(candidate, adds=[])
            yield _with_transfer(
                same, "consolidate", lambda batch: move(batch.consolidate(pin_memory=pins))
            )
    for size in () if prioritized else workload.batch_sizes:
        options: dict[str, Any] = {"prefetch": 4, "pin_memory": pins, "batch_size": size}
        ahead = next(contenders.torchrl(workload, steps, prioritized, **options))
        yield replace(_with_transfer(ahead, "prefetch", move), only_size=size)


def _by_hand(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[BufferSetup]:
    if prioritized:
        return
    torch = import_torch()
    episode = [np.concatenate([step[name] for step in steps]) for name in steps[0]]
    store = [torch.from_numpy(np.resize(a, (workload.capacity, *a.shape[1:]))) for a in episode]

    def sample(pins: bool, size: int, _priorities: Array | None) -> object:
        index = torch.randint(workload.capacity, (size,))
        batch = []
        for field in store:
            out = torch.empty((size, *field.shape[1:]), dtype=field.dtype, pin_memory=pins)
            batch.append(torch.index_select(field, 0, index, out=out).to(device, non_blocking=True))
        return batch

    yield BufferSetup("pageable", [], functools.partial(sample, False))
    if device != "cpu":
        yield BufferSetup("pinned", [], functools.partial(sample, True))


def _torchrl_resident(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[BufferSetup]:
    if not prioritized:
        yield from contenders.torchrl(workload, steps, prioritized, device)


# For each column of the table: the module that it needs, and its set-ups.
COLUMNS: dict[str, tuple[str, Setups]] = {
    "rollpack": ("rollpack", lambda *given: _ours(*given, "staged", "mapped")),
    "cpprb": ("cpprb", _cpprb),
    "torchrl": ("torchrl", _torchrl),
    "stable_baselines3": ("stable_baselines3", contenders.stable_baselines3),
    "by hand": ("torch", _by_hand),
    "rollpack resident": ("rollpack", lambda *given: _ours(*given, "resident")),
    "rollpack auto": ("rollpack", lambda *given: _ours(*given, "auto")),
    "torchrl resident": ("torchrl", _torchrl_resident),
}

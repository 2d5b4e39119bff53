"""Each library's set-ups for batches that end as PyTorch tensors on a device."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rollpack._arrays import Array
from rollpack._bench import contenders
from rollpack._bench.contenders import Contender
from rollpack._bench.workloads import Step, Workload
from rollpack._target import import_torch

Setups = Callable[[Workload, list[Step], bool, str], Iterator[Contender]]


def _ours(
    workload: Workload, steps: list[Step], prioritized: bool, device: str, *routes: str
) -> Iterator[Contender]:
    for route in routes:
        (contender,) = contenders.ours(workload, steps, prioritized, device=device, route=route)
        yield replace(contender, setup=route)


def _then(contender: Contender, setup: str, move: Callable[[Any], object]) -> Contender:
    def sample(size: int, priorities: Array | None) -> object:
        return move(contender.sample(size, priorities))

    return replace(contender, setup=f"{contender.setup} {setup}".strip(), sample=sample)


def _cpprb(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[Contender]:
    torch = import_torch()

    def move(batch: dict[str, Array]) -> object:
        batch.pop("indexes", None)
        return [torch.from_numpy(array).to(device, non_blocking=True) for array in batch.values()]

    for contender in contenders.cpprb(workload, steps, prioritized):
        yield _then(contender, "", move)


def _torchrl(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[Contender]:
    pins = device != "cpu"

    def move(batch: Any) -> object:
        if isinstance(batch, dict):
            return [tensor.to(device, non_blocking=True) for tensor in batch.values()]
        return batch.to(device, non_blocking=True)

    for contender in contenders.torchrl(workload, steps, prioritized):
        yield _then(contender, "", move)
        if contender.setup == "TensorDict":
            same = replace(contender, adds=[])  # It shares the buffer above, which fills it.
            yield _then(same, "consolidate", lambda batch: move(batch.consolidate(pin_memory=pins)))
    for size in () if prioritized else workload.batch_sizes:
        options: dict[str, Any] = {"prefetch": 4, "pin_memory": pins, "batch_size": size}
        ahead = next(contenders.torchrl(workload, steps, prioritized, **options))
        yield replace(_then(ahead, "prefetch", move), only_size=size)


def _by_hand(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[Contender]:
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

    yield Contender("pageable", [], functools.partial(sample, False))
    if device != "cpu":
        yield Contender("pinned", [], functools.partial(sample, True))


def _torchrl_resident(
    workload: Workload, steps: list[Step], prioritized: bool, device: str
) -> Iterator[Contender]:
    if not prioritized:
        yield from contenders.torchrl(workload, steps, prioritized, device)


# By column, each with the module that it needs.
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

"""`rollpack bench replay --device`: from a sample to tensors on a GPU, and adds from one."""

import functools
import importlib.metadata
import importlib.util
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import rollpack
from rollpack._bench.contenders import LIBRARIES
from rollpack._bench.device_contenders import COLUMNS
from rollpack._bench.replay import installed_libraries
from rollpack._bench.table import format_table
from rollpack._bench.timing import fastest_setups, fill, sampling
from rollpack._bench.workloads import WORKLOADS, Workload
from rollpack._programs import CommandError
from rollpack._target import Target, import_torch

# Each gain's name, our column, and those whose best it is over.
_GAINS = (
    ("over libraries", "rollpack", list(LIBRARIES)[1:]),
    ("over by hand", "rollpack", ["by hand"]),
    ("resident gain", "rollpack resident", ["torchrl resident"]),
)


def _compare(
    name: str, workload: Workload, device: str, seconds: float, wait: Callable[[], None]
) -> list[Any]:
    steps = workload.steps()
    cells = []
    for prioritized in (False, True):
        field = [
            (column, contender)
            for column, (module, setups) in COLUMNS.items()
            if importlib.util.find_spec(module)
            for contender in setups(workload, steps, prioritized, device)
        ]
        for _, contender in field:
            fill(contender, workload)
        for size in workload.batch_sizes:
            able = [(column, c) for column, c in field if c.only_size in (None, size)]
            calls = [sampling(contender, size, prioritized) for _, contender in able]
            operation = "prioritized + update" if prioritized else "sample"
            times = fastest_setups(able, calls, seconds, wait)
            cells.append({"workload": name, "operation": operation, "rows": size, "times": times})
    return cells


def _row(cell: Any) -> list[str]:
    times = {column: entry["us"] for column, entry in cell["times"].items()}
    gains = []
    for _, ours, theirs in _GAINS:
        rivals = [times[column] for column in theirs if column in times]
        gains.append(f"{min(rivals) / times[ours]:.1f}x" if rivals else "-")
    figures = [f"{times[column]:,.1f}" if column in times else "-" for column in COLUMNS]
    return [cell["workload"], cell["operation"], f"{cell['rows']:,}", *figures, *gains]


def _adds(device: str, count: int, wait: Callable[[], None]) -> dict[str, float]:
    """Milliseconds for `count` adds of one 64x64 tensor, the final flush included."""
    tensor = import_torch().rand(1, 64, 64, device=device)
    buffer = rollpack.ReplayBuffer(count)
    ways: dict[str, Callable[[], object]] = {
        "add": lambda: buffer.add({"x": tensor}),
        "add after .cpu()": lambda: buffer.add({"x": tensor.cpu().numpy()}),
        ".cpu() alone": tensor.cpu,
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(6):
        for name, way in ways.items():
            wait()
            start = time.perf_counter()
            for _ in range(count):
                way()
            buffer.flush()
            times[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(rounds[1:]) for name, rounds in times.items()}


def bench_replay_to_device(device: str, names: list[str], quick: bool) -> Any:
    """Measures, prints the tables, and returns the figures."""
    try:
        device = Target(device, "torch").device
        rollpack.ReplayBuffer(1, device=device)
    except (ModuleNotFoundError, ValueError) as error:
        raise CommandError(str(error)) from None
    torch = import_torch()
    wait = functools.partial((torch.cpu if device == "cpu" else torch.cuda).synchronize, device)
    libraries = installed_libraries()
    cells = []
    for name in names:
        workload = replace(WORKLOADS[name], capacity=2048) if quick else WORKLOADS[name]
        cells += _compare(name, workload, device, 0.001 if quick else 0.1, wait)
    print(f"Microseconds from a sample to tensors on {device}, in each one's fastest set-up.")
    head = ["workload", "operation", "rows", *COLUMNS, *(gain for gain, _, _ in _GAINS)]
    print(format_table([head, *map(_row, cells)]))

    count = 100 if quick else 10_000
    adds = _adds(device, count, wait)
    print(f"\n{count:,} adds of a 64x64 tensor on {device}, with the final flush:")
    rows = [[name, f"{ms:,.1f} ms", f"{ms / adds['add']:.1f}x"] for name, ms in adds.items()]
    print(format_table(rows))
    if device == "cpu":
        print("No GPU was used, and nothing crossed a link.")
    versions = {name: importlib.metadata.version(name) for name in [*libraries[1:], "torch"]}
    threads = torch.get_num_threads()
    return {
        "device": device,
        "threads": threads,
        "versions": versions,
        "cells": cells,
        "adds_ms": adds,
    }

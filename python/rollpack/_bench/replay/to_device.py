"""`rollpack bench replay --device`: times sampling to a GPU, and adding tensors from a GPU."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import rollpack
from rollpack._arrays.target import Target, import_torch
from rollpack._bench.failures import Failures
from rollpack._bench.replay.buffer_setup import Call
from rollpack._bench.replay.column import device_wait
from rollpack._bench.replay.device_contenders import COLUMNS
from rollpack._bench.replay.lineup import Lineup, fastest_setups, installed, open_lineup, versions
from rollpack._bench.table import format_table
from rollpack._bench.workloads import WORKLOADS
from rollpack._run.programs import CommandError

_PEERS = ["cpprb", "torchrl", "stable_baselines3"]
# For each gain: its name, rollpack's column, and the columns whose best time is the baseline.
_GAINS = (
    ("over libraries", "rollpack", _PEERS),
    ("over by hand", "rollpack", ["by hand"]),
    ("resident gain", "rollpack resident", ["torchrl resident"]),
)


def _compare(lineup: Lineup, name: str, quick: bool) -> list[Any]:
    workload = WORKLOADS[name]
    cells = []
    for prioritized in (False, True):
        lineup.load(name, 2048 if quick else workload.capacity, prioritized)
        for size in workload.batch_sizes:
            operation = "prioritized + update" if prioritized else "sample"
            times = fastest_setups(lineup.rounds(size, 0.001 if quick else 0.1))
            cells.append({"workload": name, "operation": operation, "rows": size, "times": times})
    return cells


def _row(cell: Any) -> list[str]:
    times = {column: entry["us"] for column, entry in cell["times"].items()}
    gains = []
    for _, ours, theirs in _GAINS:
        baselines = [times[column] for column in theirs if column in times]
        gains.append(f"{min(baselines) / times[ours]:.1f}x" if baselines else "-")
    figures = [f"{times[column]:,.1f}" if column in times else "-" for column in COLUMNS]
    return [cell["workload"], cell["operation"], f"{cell['rows']:,}", *figures, *gains]


def _adds(device: str, count: int, wait: Call) -> dict[str, float]:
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
    libraries, failures = installed(_PEERS), Failures()
    ours = [column for column, (module, _) in COLUMNS.items() if module not in _PEERS]
    peers = [column for column, (module, _) in COLUMNS.items() if module in libraries]
    with open_lineup(ours, peers, device, failures) as lineup:
        cells = [cell for name in names for cell in _compare(lineup, name, quick)]
    print(f"Microseconds from a sample to tensors on {device}, in each one's fastest set-up.")
    head = ["workload", "operation", "rows", *COLUMNS, *(gain for gain, _, _ in _GAINS)]
    print(format_table([head, *map(_row, cells)]))

    count = 100 if quick else 10_000
    adds = _adds(device, count, device_wait(device))
    print(f"\n{count:,} adds of a 64x64 tensor on {device}, with the final flush:")
    rows = [[name, f"{ms:,.1f} ms", f"{ms / adds['add']:.1f}x"] for name, ms in adds.items()]
    print(format_table(rows))
    if device == "cpu":
        print("No GPU was used, and nothing crossed a link.")
    return {
        "device": device,
        "threads": import_torch().get_num_threads(),
        "versions": versions([*libraries, "torch"]),
        "cells": cells,
        "adds_ms": adds,
        "failed_peers": failures.errors,
    }

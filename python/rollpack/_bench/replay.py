"""`rollpack bench replay`: the buffer from Python, on one CPU thread, beside its peers."""

import importlib.metadata
import importlib.util
from dataclasses import replace
from typing import Any

from rollpack._bench.contenders import LIBRARIES, ours
from rollpack._bench.table import format_table
from rollpack._bench.timing import fastest_setups, fill, microseconds, sampling
from rollpack._bench.workloads import WORKLOADS, Workload
from rollpack._options import Sequence
from rollpack._target import import_torch


def _compare(name: str, workload: Workload, libraries: list[str], seconds: float) -> list[Any]:
    steps = workload.steps()
    cells = []
    for prioritized in (False, True):
        field = [
            (lib, c) for lib in libraries for c in LIBRARIES[lib](workload, steps, prioritized)
        ]
        adds = [fill(contender, workload) for _, contender in field]
        operations = [] if prioritized else [("add", workload.envs, adds)]
        for size in workload.batch_sizes:
            calls = [sampling(contender, size, prioritized) for _, contender in field]
            operations.append(("prioritized + update" if prioritized else "sample", size, calls))
        for operation, rows, calls in operations:
            best = fastest_setups(field, calls, seconds)
            cells.append({"workload": name, "operation": operation, "rows": rows, "times": best})
    return cells


def _scaling(capacities: tuple[int, int], seconds: float) -> list[Any]:
    """How the cost of a sample of 256 control rows or sequences grows with the store."""
    workloads = [replace(WORKLOADS["control"], capacity=capacity) for capacity in capacities]
    steps = workloads[0].steps()
    results = []
    for label, prioritized, window in (
        ("sample", False, None),
        ("prioritized + update", True, None),
        ("sequences of 16", False, Sequence(16)),
        ("prioritized sequences + update", True, Sequence(16)),
    ):
        calls = []
        for workload in workloads:
            (contender,) = ours(workload, steps, prioritized, window=window, gather_threads=1)
            fill(contender, workload)
            calls.append(sampling(contender, 256, prioritized))
        us = microseconds(calls, seconds)
        results.append({"operation": label, "capacities": capacities, "us": us})
    return results


def _row(cell: Any, libraries: list[str]) -> list[str]:
    times = {library: entry["us"] for library, entry in cell["times"].items()}
    peers = [us for library, us in times.items() if library != "rollpack"]
    return [
        cell["workload"],
        cell["operation"],
        f"{cell['rows']:,}",
        *(f"{times[library]:,.1f}" if library in times else "-" for library in libraries),
        f"{min(peers) / times['rollpack']:.1f}x" if peers else "-",
    ]


def installed_libraries() -> list[str]:
    """rollpack, and the peers that are installed. Says which are not."""
    libraries = [library for library in LIBRARIES if importlib.util.find_spec(library)]
    if absent := [library for library in LIBRARIES if library not in libraries]:
        print(f"Not installed: {', '.join(absent)}. pip install 'rollpack[bench]' adds them.")
    return libraries


def bench_replay(names: list[str], quick: bool) -> Any:
    """Measures, prints the tables, and returns the figures."""
    libraries = installed_libraries()
    if {"torchrl", "stable_baselines3"} & set(libraries):
        import_torch().set_num_threads(1)
    seconds = 0.001 if quick else 0.1

    cells = []
    for name in names:
        workload = replace(WORKLOADS[name], capacity=2048) if quick else WORKLOADS[name]
        cells += _compare(name, workload, libraries, seconds)
    print("Microseconds a call, on one CPU thread. gain: the best peer's time over rollpack's.")
    head = ["workload", "operation", "rows", *libraries, "gain"]
    print(format_table([head, *(_row(cell, libraries) for cell in cells)]), flush=True)

    capacities = (2048, 4096) if quick else (100_000, 10_000_000)
    scaling = _scaling(capacities, seconds)
    rows = [["control, batches of 256", *(f"{rows:,} rows" for rows in capacities), "growth"]]
    for entry in scaling:
        small, large = entry["us"]
        rows.append([entry["operation"], f"{small:,.1f}", f"{large:,.1f}", f"{large / small:.1f}x"])
    print(f"\n{format_table(rows)}")
    versions = {library: importlib.metadata.version(library) for library in libraries}
    return {"threads": 1, "versions": versions, "cells": cells, "scaling": scaling}

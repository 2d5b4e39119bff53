"""`rollpack bench replay`: the buffer from Python, on the CPU, beside its peers."""

import functools
from dataclasses import replace
from typing import Any

from rollpack._bench.failures import Failures
from rollpack._bench.replay.contenders import (
    DEFAULT_GATHER_THREADS,
    GATHER_THREADS,
    LIBRARIES,
    ours,
)
from rollpack._bench.replay.lineup import (
    Lineup,
    Rounds,
    fastest_setups,
    installed,
    open_lineup,
    versions,
)
from rollpack._bench.replay.memcpy import ColdCopy
from rollpack._bench.replay.timing import fill, mean_microseconds, median_of_rounds, sampling
from rollpack._bench.table import format_table
from rollpack._bench.workloads import WORKLOADS
from rollpack._options import Sequence


def _beside_memcpy(rounds: Rounds, batch_bytes: int, source_bytes: int, seconds: float) -> Any:
    """Times the rounds, and among them a memcpy of a batch on as many threads as rollpack uses."""
    copies: Rounds = {}
    for setup, threads in GATHER_THREADS.items():
        copy = ColdCopy(source_bytes, batch_bytes, threads)
        copies[f"memcpy, {setup}", setup] = functools.partial(copy.time_round, seconds)
    times = fastest_setups(rounds | copies)
    copy_us = {setup: times.pop(column)["us"] for column, setup in copies}
    setup = times["rollpack"]["setup"]
    memcpy = {"bytes": batch_bytes, "threads": GATHER_THREADS[setup], "us": copy_us[setup]}
    return {"times": times, "memcpy": memcpy | {"share": copy_us[setup] / times["rollpack"]["us"]}}


def _compare(lineup: Lineup, name: str, quick: bool, seconds: float) -> list[Any]:
    workload = WORKLOADS[name]
    cells = []
    for prioritized in (False, True):
        lineup.load(name, 2048 if quick else workload.capacity, prioritized)
        if not prioritized:
            cell = {"workload": name, "operation": "add", "rows": workload.envs}
            cells.append(cell | {"times": fastest_setups(lineup.rounds(None, seconds))})
        for size in workload.batch_sizes:
            operation = "prioritized + update" if prioritized else "sample"
            cell = {"workload": name, "operation": operation, "rows": size}
            rounds = lineup.rounds(size, seconds)
            if name == "atari":
                batch_bytes, source_bytes = size * workload.row_bytes(), 0 if quick else 2**30
                cells.append(cell | _beside_memcpy(rounds, batch_bytes, source_bytes, seconds))
            else:
                cells.append(cell | {"times": fastest_setups(rounds)})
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
        rounds = {}
        for workload in workloads:
            (candidate,) = ours(workload, steps, prioritized, window=window, gather_threads=1)
            fill(candidate, workload)
            call = sampling(candidate, 256, prioritized)
            rounds[workload.capacity] = functools.partial(mean_microseconds, call, seconds)
        us = list(median_of_rounds(rounds).values())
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


def _format_memcpy(cells: list[Any]) -> str:
    table = [["atari", "rows", "threads", "rollpack", "memcpy", "share of memcpy's rate"]]
    for cell in cells:
        copy = cell["memcpy"]
        sizes = [f"{cell['rows']:,}", str(copy["threads"])]
        times = [f"{us:,.1f}" for us in (cell["times"]["rollpack"]["us"], copy["us"])]
        table.append([cell["operation"], *sizes, *times, f"{copy['share']:.0%}"])
    return format_table(table)


def bench_replay(names: list[str], quick: bool) -> Any:
    """Measures, prints the tables, and returns the figures."""
    libraries, failures = installed(LIBRARIES), Failures()
    seconds = 0.001 if quick else 0.1

    with open_lineup(libraries[:1], libraries[1:], None, failures) as lineup:
        cells = [cell for name in names for cell in _compare(lineup, name, quick, seconds)]
    print("Microseconds a call, in each one's fastest set-up. gain: over the fastest peer.")
    head = ["workload", "operation", "rows", *libraries, "gain"]
    print(format_table([head, *(_row(cell, libraries) for cell in cells)]), flush=True)
    if copied := [cell for cell in cells if "memcpy" in cell]:
        print(f"\n{_format_memcpy(copied)}", flush=True)

    capacities = (2048, 4096) if quick else (100_000, 10_000_000)
    scaling = _scaling(capacities, seconds)
    rows = [["control, batches of 256", *(f"{rows:,} rows" for rows in capacities), "growth"]]
    for entry in scaling:
        small, large = entry["us"]
        rows.append([entry["operation"], f"{small:,.1f}", f"{large:,.1f}", f"{large / small:.1f}x"])
    print(f"\n{format_table(rows)}")
    return {
        "threads": DEFAULT_GATHER_THREADS,
        "versions": versions(libraries),
        "cells": cells,
        "scaling": scaling,
        "failed_peers": failures.errors,
    }

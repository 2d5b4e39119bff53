"""Runs the parts of `rollpack bench scaling`, and prints their tables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollpack._bench.scaling.learners import measure_all_reduce, measure_crowd
from rollpack._bench.scaling.served import measure_durable, measure_shards
from rollpack._bench.table import format_table

PARTS = ("all_reduce", "actors", "durable", "shards")


def _all_reduce(device: str, seconds: float, quick: bool) -> dict[str, Any]:
    result = measure_all_reduce(device, seconds, quick)
    update, reduce = result["update_ms"], result["all_reduce_ms"]
    print(f"Two ranks: an update takes {update:.1f} ms, of which the all-reduce takes", end=" ")
    print(f"{reduce:.2f} ms ({reduce / update:.1%})\n", flush=True)
    return result


def _actors(device: str, seconds: float, quick: bool) -> list[dict[str, Any]]:
    crowds = [(2, 1), (4, 2)] if quick else [(10, 1), (1000, 1), (1000, 2)]
    results = [measure_crowd(actors, threads, device, seconds) for actors, threads in crowds]
    table = [["actors", "socket threads", "elapsed", "learner's CPU", "socket", "zeromq"]]
    for one in results:
        times = [one["us_per_step"], one["learner_us_per_step"]]
        times += [one["us_per_step_by_job"].get(job, 0) for job in ("socket", "zeromq")]
        table.append([str(one["actors"]), str(one["socket_threads"]), *(f"{t:.2f}" for t in times)])
    print(f"Microseconds a step\n{format_table(table)}\n", flush=True)
    return results


def _durable(folder: Path | None, quick: bool) -> list[dict[str, Any]]:
    results = list(measure_durable(folder, quick))
    table = [["rows", "an add", "plain", "durable", "disk", "of plain", "of disk"]]
    for one in results:
        speeds = [f"{one[name]:,.0f}" for name in ("plain", "durable", "disk")]
        shares = [f"{one['durable'] / one[name]:.0%}" for name in ("plain", "disk")]
        table.append([one["rows"], str(one["count"]), *speeds, *shares])
    print(f"Inserts, in MB a second\n{format_table(table)}\n", flush=True)
    return results


def _shards(quick: bool) -> list[dict[str, Any]]:
    results = list(measure_shards(quick))
    table = [["rows", "a call", "call", "1 shard", "4 shards", "ratio"]]
    for one in results:
        times = [f"{one['one']:,.0f}", f"{one['four']:,.0f}", f"{one['four'] / one['one']:.2f}"]
        table.append([one["rows"], str(one["count"]), one["call"], *times])
    print(f"The client's CPU time, in nanoseconds a row\n{format_table(table)}\n", flush=True)
    return results


def bench_scaling(
    parts: list[str], device: str, seconds: float, folder: Path | None, quick: bool
) -> dict[str, Any]:
    """Returns the figures of each part. `folder` is on the disk that the durable server uses."""
    measures: dict[str, Callable[[], Any]] = {
        "all_reduce": lambda: _all_reduce(device, seconds, quick),
        "actors": lambda: _actors(device, seconds, quick),
        "durable": lambda: _durable(folder, quick),
        "shards": lambda: _shards(quick),
    }
    return {part: measures[part]() for part in parts}

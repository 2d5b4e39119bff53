"""Where the CPU time of a run's steps goes, and which stage limits the run."""

import contextlib
import itertools
import os
import time
from pathlib import Path
from typing import Any

from rollpack._bench.table import format_table

_NETWORK = ("training", "inference")
# The learner's jobs, as metrics.jsonl names them, and then the actors with the launcher.
_OUTSIDE = ("socket", "feed", "zeromq", "actors")
_ALL_BUSY = 0.9


def _cpu_seconds(pid: int) -> float:
    """The CPU time of a process and its descendants, apart from a learner."""
    name, _, rest = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
    if "(rollpack-learn" in name:
        return 0
    ticks = sum(map(int, rest.split()[11:13]))
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return ticks / os.sysconf("SC_CLK_TCK") + sum(_cpu_seconds(int(child)) for child in children)


class ActorLoad:
    """Follows how many cores a launcher and its actors keep busy."""

    def __init__(self, launcher: int) -> None:
        self._launcher = launcher
        self._samples: list[tuple[float, float]] = []

    def sample(self) -> None:
        with contextlib.suppress(OSError):  # A process may end while it is read.
            self._samples.append((time.monotonic(), _cpu_seconds(self._launcher)))

    def cores(self) -> float:
        """The mean between the samples. A process that has ended takes its time out of a sample."""
        pairs = [(a, b) for a, b in itertools.pairwise(self._samples) if b[1] >= a[1]]
        seconds = sum(b[0] - a[0] for a, b in pairs)
        return sum(b[1] - a[1] for a, b in pairs) / seconds if pairs else 0


def stage_figures(first: Any, last: Any, actor_cores: float, summary: Any) -> dict[str, Any]:
    """Nanoseconds of CPU time a step, by stage, between two lines of metrics."""
    steps, seconds = last["steps"] - first["steps"], last["seconds"] - first["seconds"]
    before = first["cpu_seconds_by_job"]
    used = {job: max(now - before[job], 0) for job, now in last["cpu_seconds_by_job"].items()}
    used["actors"] = actor_cores * seconds
    busy = sum(used.values()) / seconds / len(os.sched_getaffinity(0))
    return {
        "ns_per_step": {stage: 1e9 * time / steps for stage, time in used.items()},
        "busy_share": busy,
        "limit": "all cores" if busy >= _ALL_BUSY else summary["bottleneck"]["part"],
    }


def format_stages(runs: list[dict[str, Any]]) -> str:
    table = [["env", "actors", "envs", "floats", *_NETWORK, *_OUTSIDE[:-1], "in actors"]]
    table[0] += ["outside the network", "busy", "limit"]
    for run in runs:
        times = [run["ns_per_step"][stage] for stage in (*_NETWORK, *_OUTSIDE)]
        figures = [run["actors"], run["envs"], run["floats"], *times, sum(times[len(_NETWORK) :])]
        shown = [f"{figure:,.0f}" for figure in figures]
        table.append([run["env"], *shown, f"{run['busy_share']:.0%}", run["limit"]])
    return f"Nanoseconds of CPU time a step\n{format_table(table)}"

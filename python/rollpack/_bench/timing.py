"""Times buffers side by side."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from rollpack._bench.contenders import Contender
from rollpack._bench.workloads import Workload

Call = Callable[[], object]
_ROUNDS = 7


def microseconds(calls: list[Call], seconds: float, waits: list[Call] | None = None) -> list[float]:
    """For each call, the median of several rounds' means. Rounds take turns, to share any noise.

    A call's wait ends each of its rounds, and is timed with it.
    """
    rounds: list[list[float]] = [[] for _ in calls]
    waits = waits or [lambda: None for _ in calls]
    for _ in range(_ROUNDS):
        for call, wait, means in zip(calls, waits, rounds, strict=True):
            for _ in range(3):
                call()
            wait()
            start, count = time.perf_counter(), 0
            while time.perf_counter() - start < seconds or count < 3:
                call()
                count += 1
            wait()
            means.append((time.perf_counter() - start) / count * 1e6)
    return [statistics.median(means) for means in rounds]


def fastest_setups(
    field: list[tuple[str, Contender]], calls: list[Call], seconds: float, wait: Call = int
) -> dict[str, Any]:
    """For each library, the time and name of its fastest set-up. `wait` waits for the device."""

    def finish(contender: Contender) -> None:
        contender.flush()
        wait()

    waits: list[Call] = [functools.partial(finish, contender) for _, contender in field]
    best: dict[str, Any] = {}
    for (library, contender), us in zip(field, microseconds(calls, seconds, waits), strict=True):
        if library not in best or us < best[library]["us"]:
            best[library] = {"us": us, "setup": contender.setup}
    return best


def fill(contender: Contender, workload: Workload) -> Call:
    """Fills the buffer, and returns a call that adds the next step."""
    adds = itertools.cycle(contender.adds)
    for add in itertools.islice(adds, workload.capacity // workload.envs + 1):
        add()
    return lambda: next(adds)()  # noqa: PLW0108 (each call takes the next step)


def sampling(contender: Contender, size: int, prioritized: bool) -> Call:
    """A call that samples, and updates priorities if there are any."""
    priorities = np.random.default_rng(0).random(size, np.float32) + 0.1 if prioritized else None
    return functools.partial(contender.sample, size, priorities)

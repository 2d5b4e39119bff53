"""Times calls side by side."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from rollpack._bench.replay.buffer_setup import BufferSetup, Call
from rollpack._bench.workloads import Workload

# Times one round, and returns a call's mean microseconds, or None if a peer has failed.
Round = Callable[[], float | None]
_Key = TypeVar("_Key")
_ROUNDS = 7


def mean_microseconds(call: Call, seconds: float, wait: Call = int) -> float:
    """Times one round of calls, after a warm-up. `wait` ends the round, and is in the time."""
    for _ in range(3):
        call()
    wait()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < seconds or count < 3:
        call()
        count += 1
    wait()
    return (time.perf_counter() - start) / count * 1e6


def median_of_rounds(rounds: Mapping[_Key, Round]) -> dict[_Key, float]:
    """Each entry's median over several rounds. An entry that fails in any round is left out.

    The entries take turns round by round, so that noise affects them alike.
    """
    means: dict[_Key, list[float]] = {key: [] for key in rounds}
    for _ in range(_ROUNDS):
        for key in list(means):
            if (mean := rounds[key]()) is None:
                del means[key]
            else:
                means[key].append(mean)
    return {key: statistics.median(each) for key, each in means.items()}


def fill(candidate: BufferSetup, workload: Workload) -> Call:
    """Fills the buffer, and returns a call that adds the next step."""
    adds = itertools.cycle(candidate.adds)
    if candidate.fill:
        candidate.fill()
    else:
        for add in itertools.islice(adds, workload.capacity // workload.envs + 1):
            add()
    return lambda: next(adds)()  # noqa: PLW0108 (each call takes the next step)


def sampling(candidate: BufferSetup, size: int, prioritized: bool) -> Call:
    """A call that samples, and updates priorities if there are any."""
    priorities = np.random.default_rng(0).random(size, np.float32) + 0.1 if prioritized else None
    return functools.partial(candidate.sample, size, priorities)

"""A plain memcpy from cold memory: the yardstick for sampling long rows."""

import ctypes
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rollpack._bench.replay.timing import mean_microseconds


class ColdCopy:
    """Copies into one reused destination, from a source that is read once before any byte twice."""

    def __init__(self, source_bytes: int, copy_bytes: int, threads: int) -> None:
        """`source_bytes` should be far more than the CPU's caches hold."""
        self._threads, self._share = threads, copy_bytes // threads
        places = max(1, source_bytes // copy_bytes)
        # Ones, because untouched pages would all be the kernel's one page of zeros.
        self._source = np.ones((threads, places, self._share), np.uint8)
        self._destination = np.ones((threads, self._share), np.uint8)
        self._addresses: list[Iterator[int]] = [
            itertools.cycle([place.ctypes.data for place in own]) for own in self._source
        ]

    def time_round(self, seconds: float) -> float:
        """Microseconds for a whole copy. Threads repeat their shares, so no wake-up is timed."""

        def time_share(thread: int) -> float:
            to, addresses = self._destination[thread].ctypes.data, self._addresses[thread]
            # ctypes releases the GIL for the call.
            return mean_microseconds(
                lambda: ctypes.memmove(to, next(addresses), self._share), seconds
            )

        with ThreadPoolExecutor(self._threads) as pool:
            shares_per_us = sum(1 / us for us in pool.map(time_share, range(self._threads)))
        return self._threads / shares_per_us

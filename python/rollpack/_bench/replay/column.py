"""One column of a replay table: a library's buffers, filled and timed in this process."""

import functools
from dataclasses import replace

from rollpack._arrays.target import import_torch
from rollpack._bench.replay.buffer_setup import BufferSetup, Call
from rollpack._bench.replay.contenders import LIBRARIES
from rollpack._bench.replay.device_contenders import COLUMNS
from rollpack._bench.replay.timing import fill, mean_microseconds, sampling
from rollpack._bench.workloads import WORKLOADS


def device_wait(device: str) -> Call:
    """A call that waits for all of PyTorch's work on `device`."""
    torch = import_torch()
    return functools.partial((torch.cpu if device == "cpu" else torch.cuda).synchronize, device)


class Column:
    """Arguments and results are plain JSON values, so that a PeerColumn can forward the calls."""

    def __init__(self, name: str, device: str | None) -> None:
        """`name` is a key of LIBRARIES or, with a `device` for batches to reach, of COLUMNS."""
        self._name, self._device = name, device
        self._wait = int if device is None else device_wait(device)
        self._prioritized = False
        self._candidates: list[BufferSetup] = []
        self._adds: list[Call] = []

    def load(
        self, workload_name: str, capacity: int, prioritized: bool
    ) -> list[tuple[str, int | None]]:
        """Replaces the buffers with full ones. Returns each set-up's name and only batch size."""
        self._candidates, self._adds, self._prioritized = [], [], prioritized
        workload = replace(WORKLOADS[workload_name], capacity=capacity)
        if self._device is None:
            setups = LIBRARIES[self._name](workload, workload.steps(), prioritized)
        else:
            setups = COLUMNS[self._name][1](workload, workload.steps(), prioritized, self._device)
        self._candidates = list(setups)
        self._adds = [fill(candidate, workload) for candidate in self._candidates]
        return [(candidate.setup, candidate.only_size) for candidate in self._candidates]

    def time_round(self, index: int, size: int | None, seconds: float) -> float:
        """Microseconds for one set-up to sample `size` rows, or to add a step if `size` is None."""
        candidate = self._candidates[index]
        candidate.select()
        call = self._adds[index] if size is None else sampling(candidate, size, self._prioritized)
        return mean_microseconds(call, seconds, lambda: (candidate.flush(), self._wait()))

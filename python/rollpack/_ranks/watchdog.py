"""Finds out which rank has failed, died or frozen. A collective that breaks does not say."""

import contextlib
import os
import sys
import threading
import time
from typing import Any

_TICK_SECONDS = 0.5
# How long a rank may be silent: while the ranks start, then, and once a collective has broken.
_STARTING_SECONDS, _RUNNING_SECONDS, _SUSPECT_SECONDS = 600, 15, 3
_EXIT_SECONDS = 8  # How long this process has to end by itself, once another rank is lost.
_FAILURE = "failure"


class RankError(Exception):
    """The run cannot go on because of another rank."""


class Watchdog:
    """Each rank counts up in the ranks' key-value store, and watches the others' counts.

    Silence is counted in this process's own ticks, so suspending the whole run does no harm.
    """

    def __init__(self, store: Any, rank: int, size: int) -> None:
        self._store, self._rank = store, rank
        self._silence = [0.0] * size
        self._limit: float = _STARTING_SECONDS
        self._has_left = threading.Event()
        self.failure = ""  # Names the rank that is lost.
        # A call to a frozen store never returns, so the thread that judges makes none.
        self._threads = [
            threading.Thread(target=run, daemon=True) for run in (self._count, self._judge)
        ]
        for thread in self._threads:
            thread.start()

    def on_running(self) -> None:
        """The slow work of starting, which may hold the GIL for long, is over on every rank."""
        self._limit = min(self._limit, _RUNNING_SECONDS)

    def explain(self, error: Exception) -> RankError:
        """Waits until the cause of a broken collective is known."""
        self._limit = _SUSPECT_SECONDS
        end = time.monotonic() + 2 * _SUSPECT_SECONDS
        while not self.failure and time.monotonic() < end:
            time.sleep(_TICK_SECONDS / 10)
        said = str(error).partition("\n")[0]
        return RankError(self.failure or f"rank {self._rank} lost the other ranks: {said}")

    def leave(self, error: str) -> None:
        """Ends the watch. With an error of its own, this rank tells the others."""
        if self._has_left.is_set() or self.failure:
            return
        self._has_left.set()
        if error:
            self._post(f"rank {self._rank} has failed: {error}").join(_SUSPECT_SECONDS)
        for thread in self._threads:
            thread.join(_SUSPECT_SECONDS)

    def _post(self, failure: str) -> threading.Thread:
        def post() -> None:
            with contextlib.suppress(RuntimeError):
                self._store.compare_set(_FAILURE, "", failure)  # The first failure stays.

        thread = threading.Thread(target=post, daemon=True)
        thread.start()
        return thread

    def _count(self) -> None:
        counts = [0] * len(self._silence)
        while True:
            with contextlib.suppress(RuntimeError):  # The judge notices a store that is gone.
                if not self.failure and self._store.check([_FAILURE]):
                    self.failure = self._store.get(_FAILURE).decode(errors="replace")
                for rank, known in enumerate(counts):
                    counts[rank] = self._store.add(f"alive/{rank}", int(rank == self._rank))
                    if counts[rank] != known:
                        self._silence[rank] = 0
            if self._has_left.wait(_TICK_SECONDS):
                return

    def _judge(self) -> None:
        while not self.failure:
            if self._has_left.wait(_TICK_SECONDS):
                return
            for rank in range(len(self._silence)):
                self._silence[rank] += _TICK_SECONDS
            if (longest := max(self._silence)) <= self._limit or self.failure:
                continue
            # If this rank's own count stands still, the store is gone, and rank 0 keeps the store.
            is_cut_off = self._silence[self._rank] >= longest - 2 * _TICK_SECONDS
            lost = 0 if is_cut_off else self._silence.index(longest)
            self.failure = f"rank {lost} has died, frozen or lost its connection"
            self._post(self.failure)
        # A GPU that waits in a collective for a dead rank never returns to the learner.
        if not self._has_left.wait(_EXIT_SECONDS):
            print(f"rollpack: {self.failure}", file=sys.stderr, flush=True)
            os._exit(1)

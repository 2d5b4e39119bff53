"""Turns the signals that ask for a stop into something that a loop can look at."""

import signal
import time
from types import FrameType

POLL_SECONDS = 0.02


class StopRequest:
    """Takes over SIGINT, SIGTERM and SIGUSR1 for the rest of the process."""

    def __init__(self) -> None:
        self._first: float | None = None
        self.insistent = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, self._note)

    def __bool__(self) -> bool:
        return self._first is not None

    def _note(self, number: int, _frame: FrameType | None) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = now
        elif number == signal.SIGINT and now - self._first > 5:  # A clean stop takes less.
            self.insistent = True

"""Turns the signals that ask for a stop into something that a loop can look at."""

import os
import signal
import time
from types import FrameType

from rollpack import _programs as programs

POLL_SECONDS = 0.02


def _suspend(_number: int, _frame: FrameType | None) -> None:
    """Ctrl-Z pauses the programs too."""
    running = [process.pid for process in programs.started if process.returncode is None]
    for pid in running:
        os.killpg(pid, signal.SIGSTOP)
    signal.raise_signal(signal.SIGSTOP)
    for pid in running:
        os.killpg(pid, signal.SIGCONT)


class StopRequest:
    """Takes over the signals that stop or suspend, for the rest of the process."""

    def __init__(self) -> None:
        self._first: float | None = None
        self.insistent = False
        self.for_learner = signal.SIGTERM  # Its actors wait for it to return, unless it is SIGINT.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, self._note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As nohup sets it.
            signal.signal(signal.SIGHUP, self._note)
        signal.signal(signal.SIGTSTP, _suspend)

    def __bool__(self) -> bool:
        return self._first is not None

    def _note(self, number: int, _frame: FrameType | None) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = now
            if number == signal.SIGINT:
                self.for_learner = signal.SIGINT
        elif number == signal.SIGINT and now - self._first > 5:  # A clean stop takes less.
            self.insistent = True

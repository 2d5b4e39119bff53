"""Turns the signals that ask for a stop into a flag that a loop can poll."""

import os
import signal
import time
from types import FrameType

from rollpack._run import programs

POLL_SECONDS = 0.02


def _suspend(_number: int, _frame: FrameType | None) -> None:
    """Handles Ctrl-Z: suspends the child programs along with this process, then resumes them."""
    running = [process.pid for process in programs.started if process.returncode is None]
    for pid in running:
        os.killpg(pid, signal.SIGSTOP)
    # If this process is killed while suspended, the kernel wakes only those children whose threads
    # have all stopped. A child that was still stopping would stay suspended for ever.
    for pid in running:
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    signal.raise_signal(signal.SIGSTOP)
    for pid in running:
        os.killpg(pid, signal.SIGCONT)


class StopRequest:
    """True once a signal has asked for a stop. Its handlers stay for the life of the process.

    `forced` is set by a further Ctrl-C more than 5 seconds after the first signal.
    """

    def __init__(self) -> None:
        self._first: float | None = None
        self.forced = False
        # The signal to pass on. After SIGTERM the learner's actors wait for the run to be resumed;
        # after SIGINT they do not.
        self.learner_signal = signal.SIGTERM
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, self._on_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(signal.SIGHUP, self._on_signal)
        signal.signal(signal.SIGTSTP, _suspend)

    def __bool__(self) -> bool:
        return self._first is not None

    def _on_signal(self, number: int, _frame: FrameType | None) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = now
            if number == signal.SIGINT:
                self.learner_signal = signal.SIGINT
        elif number == signal.SIGINT and now - self._first > 5:  # A clean stop takes under 5 s.
            self.forced = True

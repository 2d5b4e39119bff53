"""Actor processes on this machine."""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Self

from rollpack import _programs as programs
from rollpack._cli.progress import say
from rollpack._cli.signals import POLL_SECONDS, StopRequest
from rollpack._programs import CommandError

FOR_EVER = "1e9"  # Seconds that a launcher's own actors wait for its learner.

_NO_LEARNER = 3  # As in actors/program.h.
_FROM_OUTSIDE = {-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP, -signal.SIGUSR1}
_MOST_CRASHES, _CRASH_SECONDS = 4, 30  # In a row, each so soon after its start or with no progress.
_MOST_KILLS, _KILL_SECONDS = 8, 2  # In a row, with no progress in between.
_FIRST_DELAY = 0.1  # It doubles with each of those.
_LOG_TAIL = 1 << 20


class _Actor:
    """One place among the actors, which is filled again when its process dies."""

    def __init__(self, number: int, arguments: list[str], logs: Path | None) -> None:
        self.name = f"actor {number}"
        self._arguments = [sys.executable, *arguments]
        self._path = logs and logs / f"actor-{number}.log"
        self._crashes = self._kills = 0
        self._progress: int | None = None
        self.restart_at: float | None = None
        self.start()

    def start(self) -> None:
        self._log: IO[bytes] = self._path.open("a+b") if self._path else tempfile.TemporaryFile()  # noqa: SIM115
        self._earlier = self._log.tell()
        # Many actors share the cores, so none starts a thread for each.
        env = {"OMP_NUM_THREADS": "1", **os.environ}
        self.process = programs.start(
            "actor", self._arguments, stdout=self._log, stderr=self._log, env=env
        )
        self._started, self.restart_at = time.monotonic(), None

    def has_ended(self) -> bool:
        """It stays a zombie, which keeps its process group's number from being given again."""
        return bool(os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def end(self) -> CommandError | None:
        """Ends it and any processes that it started. Returns its error, if it had one."""
        os.killpg(self.process.pid, signal.SIGKILL)
        with self._log as log:
            if self.process.wait() == 0:
                return None
            log.seek(max(self._earlier, log.seek(0, os.SEEK_END) - _LOG_TAIL))
            return programs.failure(self.name, self.process.returncode, log.read())

    def plan_restart(self, error: CommandError, progress: int | None) -> float:
        """Returns the delay, or raises if another start would not help."""
        status, lived = self.process.returncode, time.monotonic() - self._started
        if status in (programs.WRONG_USAGE, _NO_LEARNER):
            raise error
        stalled = progress is not None and progress == self._progress
        self._progress = progress
        if status in _FROM_OUTSIDE:
            went_on = lived > _KILL_SECONDS if progress is None else not stalled
            self._kills = strikes = 1 if went_on else self._kills + 1
            most = _MOST_KILLS
        else:
            went_on = lived > _CRASH_SECONDS and not stalled
            self._crashes = strikes = 1 if went_on else self._crashes + 1
            most = _MOST_CRASHES
        if strikes >= most:
            message = f"{self.name} failed {strikes} times in a row: {error}"
            raise CommandError(message, programs.FAILED, error.traceback)
        delay: float = _FIRST_DELAY * 2 ** (strikes - 1)
        self.restart_at = time.monotonic() + delay
        return delay


class Actors:
    """Starts actors, and on leaving the `with` block ends those that still run."""

    def __init__(self, count: int, arguments: list[str], logs: Path | None = None) -> None:
        self._actors = [_Actor(number, arguments, logs) for number in range(count)]
        self._is_over = False  # One has been told that the run is.

    def __len__(self) -> int:
        return len(self._actors)

    def tend(self, tell: Callable[[str], None] | None, progress: int | None = None) -> None:
        """Forgets actors that have finished, and restarts those that died, with back-off.

        Raises the error of one that cannot work or keeps failing; without `tell`, of any.
        `progress` is a number that changes while the run goes on.
        """
        for actor in list(self._actors):
            if actor.restart_at is not None:
                if time.monotonic() >= actor.restart_at:
                    actor.start()
            elif actor.has_ended():
                self._actors.remove(actor)
                error = actor.end()
                self._is_over |= error is None
                if error is None or (self._is_over and actor.process.returncode == _NO_LEARNER):
                    continue
                if tell is None:
                    raise error
                delay = actor.plan_restart(error, progress)
                self._actors.append(actor)
                programs.show_traceback(error)
                said = str(error) if str(error).startswith(actor.name) else f"{actor.name}: {error}"
                tell(f"{said}; restarting it in {delay:.1f} s")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        running = [actor for actor in self._actors if actor.restart_at is None]
        # They may be closing their environments.
        end = time.monotonic() + 0.5
        while not all(actor.has_ended() for actor in running) and time.monotonic() < end:
            time.sleep(POLL_SECONDS)
        for actor in running:
            actor.end()


def run_actors(count: int, arguments: list[str]) -> None:
    """Serves a learner until its run ends."""
    stop = StopRequest()
    with Actors(count, arguments) as actors:
        while actors and not stop:
            actors.tend(say)
            time.sleep(POLL_SECONDS)

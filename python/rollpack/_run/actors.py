"""Starts, watches and restarts the actor processes on this machine."""

import functools
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rollpack._run import programs
from rollpack._run.actor_process import ActorProcess
from rollpack._run.programs import CommandError
from rollpack._run.progress import say
from rollpack._run.signals import POLL_SECONDS, StopRequest
from rollpack._run.strays import Strays

if TYPE_CHECKING:
    from typing import Self

WAIT_FOR_EVER = "1e9"  # Seconds that actors wait for a learner that the same command started.

_NO_LEARNER = 3  # kNoLearner in actors/include/rollpack/actors/program.h.
_EXTERNAL_KILLS = {
    -signal.SIGKILL,
    -signal.SIGTERM,
    -signal.SIGINT,
    -signal.SIGHUP,
    -signal.SIGUSR1,
}
# Give up after this many crashes in a row, each within this many seconds of the actor's start or
# with no progress since the last failure.
_MAX_CRASHES, _CRASH_SECONDS = 4, 30
# Give up after this many external kills in a row with no progress in between. If progress is not
# known, living longer than this many seconds counts as progress.
_MAX_KILLS, _KILL_SECONDS = 8, 2
_MAX_HANGS = 2  # Give up after this many hangs in a row with no training in between.
_FIRST_DELAY = 0.1  # Seconds before a restart. Doubles with each failure in a row.
_STOP_SECONDS = 3  # How long an actor that is asked to stop may show no sign of doing so.

_warned: set[str] = set()


class _Actor:
    """One actor, whose process is started again when it dies."""

    def __init__(self, number: int, arguments: list[str], logs: Path | None) -> None:
        log = logs and logs / f"actor-{number}.log"
        self._start = functools.partial(ActorProcess, number, arguments, log)
        self._crashes = self._kills = self._hangs = 0
        self._progress: int | None = None
        self._trained: int | None = None
        self.restart_at: float | None = None
        self.current = self._start()

    def restart(self) -> None:
        self.current, self.restart_at = self._start(), None

    def plan_restart(self, error: CommandError, progress: int | None, trained: int | None) -> float:
        """Schedules a restart and returns the delay, or raises if a restart would not help."""
        status, lived = self.current.status, time.monotonic() - self.current.started
        if status in (programs.WRONG_USAGE, _NO_LEARNER):
            raise error
        stalled = progress is not None and progress == self._progress
        self._progress = progress
        if self.current.has_hung:
            made_progress = trained is None or trained != self._trained
            self._hangs = failures = 1 if made_progress else self._hangs + 1
            self._trained, most = trained, _MAX_HANGS
        elif status in _EXTERNAL_KILLS:
            made_progress = lived > _KILL_SECONDS if progress is None else not stalled
            self._kills = failures = 1 if made_progress else self._kills + 1
            most = _MAX_KILLS
        else:
            made_progress = lived > _CRASH_SECONDS and not stalled
            self._crashes = failures = 1 if made_progress else self._crashes + 1
            most = _MAX_CRASHES
        if failures >= most:
            message = f"{self.current.name} failed {failures} times in a row: {error}"
            message += programs.explain_kill(status)
            raise CommandError(message, programs.FAILED, error.traceback)
        delay: float = _FIRST_DELAY * 2 ** (failures - 1)
        self.restart_at = time.monotonic() + delay
        return delay


class Actors:
    """Starts actors, and stops those that still run when the `with` block ends.

    `warn` is given each of their warnings once. `stop` may force the end of the wait for them.
    With `strays`, the processes that an actor has left behind end with it. `addresses` are those of
    the ranks that get `count` actors each, and then come before `arguments`.
    """

    def __init__(
        self,
        count: int,
        arguments: list[str],
        logs: Path | None = None,
        warn: Callable[[str], None] = say,
        stop: StopRequest | None = None,
        strays: Strays | None = None,
        addresses: list[str] | None = None,
    ) -> None:
        each = [[address, *arguments] for address in addresses] if addresses else [arguments]
        self._actors = [_Actor(n, each[n // count], logs) for n in range(count * len(each))]
        self._warn, self._stop, self._strays = warn, stop, strays
        self._run_is_over = False  # Whether any actor has exited because the run ended.

    def __len__(self) -> int:
        return len(self._actors)

    def _has_ended(self, process: ActorProcess) -> bool:
        has_ended = process.has_ended()
        for warning in process.look():
            if warning not in _warned:
                _warned.add(warning)
                self._warn(warning)
        return has_ended

    def restart_failed(
        self,
        report: Callable[[str], None] | None,
        progress: int | None = None,
        trained: int | None = None,
    ) -> None:
        """Forgets actors that have finished, and restarts those that died or hung, with back-off.

        Raises an actor's error if the actor cannot work or keeps failing. `report` is given a line
        about each restart; if `report` is None, any failure raises. `progress` and `trained` count
        the steps that the learner has received, and those that it has trained on.
        """
        if self._strays is not None:
            self._strays.reap()
        for actor in list(self._actors):
            process = actor.current
            if actor.restart_at is not None:
                if time.monotonic() >= actor.restart_at:
                    actor.restart()
            elif self._has_ended(process):
                self._actors.remove(actor)
                error = process.end()
                if self._strays is not None:
                    self._strays.kill(process.mark)
                self._run_is_over |= error is None
                if error is None or (self._run_is_over and process.status == _NO_LEARNER):
                    continue
                if report is None:
                    raise error
                delay = actor.plan_restart(error, progress, trained)
                self._actors.append(actor)
                programs.show_traceback(error)
                said = str(error).removeprefix(f"{process.name} ")
                separator = ": " if said == str(error) else " "
                report(f"{process.name}{separator}{said}; restarting it in {delay:.1f} s")

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        running = [actor.current for actor in self._actors if actor.restart_at is None]
        for process in running:
            os.kill(process.process.pid, signal.SIGTERM)  # An actor then closes its environments.
        deadlines = dict.fromkeys(running, time.monotonic() + _STOP_SECONDS)
        while deadlines:
            for process in list(deadlines):
                has_ended = self._has_ended(process)
                if process.is_winding_down():
                    deadlines[process] = time.monotonic() + _STOP_SECONDS
                is_forced = self._stop is not None and self._stop.forced
                if has_ended or is_forced or time.monotonic() >= deadlines[process]:
                    is_running = process.has_hung or not has_ended
                    if is_running and (warning := process.describe_unclosed()):
                        self._warn(warning)
                    process.end()
                    del deadlines[process]
            time.sleep(POLL_SECONDS / 4)


def run_once(arguments: list[str], stop: StopRequest, goes_on: Callable[[], bool]) -> None:
    """Runs one actor while `goes_on`, until it ends or `stop` is set. Raises if the actor fails."""
    with Strays(), Actors(1, arguments, stop=stop) as actors:
        while actors and not stop and goes_on():
            time.sleep(POLL_SECONDS / 4)
            actors.restart_failed(None)


def run_actors(count: int, arguments: list[str]) -> None:
    """Runs `count` actors until their learner's run ends, or a signal asks for a stop."""
    stop = StopRequest()
    with Strays() as strays, Actors(count, arguments, stop=stop, strays=strays) as actors:
        while actors and not stop:
            actors.restart_failed(say)
            time.sleep(POLL_SECONDS)

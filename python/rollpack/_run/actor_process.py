"""One process of an actor, and what can be seen of its environments from outside."""

import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rollpack._run import programs, pulse
from rollpack._run.programs import FAILED, CommandError
from rollpack._run.pulse import Call, Pulse

_LOG_TAIL = 1 << 20
# A call is reported after actors.timeout_seconds, and has hung after this many times as long. Both
# times have a least value, because importing an environment takes seconds on a busy machine.
_HANG_FACTOR, _LEAST_SLOW_SECONDS, _LEAST_HANG_SECONDS = 5, 5, 10
_POLITE_SECONDS = 1  # A step or a start that has advanced this recently is given time to end.
_LONGEST_LOOK = 0.5  # A longer time between two looks means that the launcher was suspended.
_VERBS = {Call.START: "starting", Call.STEP: "a step", Call.CLOSE: "closing"}


class ActorProcess:
    """Starts `rollpack-actor`, with its output appended to `log`, or else to a temporary file."""

    def __init__(self, number: int, arguments: list[str], log: Path | None) -> None:
        self.name = f"actor {number}"
        with contextlib.ExitStack() as files:
            self._log: IO[bytes] = files.enter_context(
                log.open("a+b") if log else tempfile.TemporaryFile()  # noqa: SIM115
            )
            path = files.enter_context(programs.shared_file(bytes(pulse.SIZE)))
            self._pulse = Pulse(path)
            self._log_start = self._log.tell()
            # Whatever the actor starts inherits this, even in a session of its own.
            self.mark = f"{pulse.PATH_VARIABLE}={path}"
            own = {pulse.PATH_VARIABLE: path, pulse.NUMBER_VARIABLE: str(number)}
            self.process = programs.start(
                "actor",
                [sys.executable, *arguments],
                stdout=self._log,
                stderr=self._log,
                # Many actors share the cores, so an actor should not start a thread for each core.
                env={"OMP_NUM_THREADS": "1", **os.environ, **own},
                when_orphaned=signal.SIGUSR2,
            )
            self._files = files.pop_all()
        self.started = self._looked = time.monotonic()
        self.status: int | None = None  # Set by `end`. An environment cannot choose it.
        self.has_hung = False
        self._notes = 0
        self._seconds_exiting = 0.0
        # For training and for evaluation: the call and its count, and how long they have lasted.
        self._calls = [((Call.NONE, 0), 0.0)] * 2

    def has_ended(self) -> bool:
        """Checks without reaping: the zombie keeps its process group's id from being reused."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        is_overdue = self.has_hung or self._seconds_exiting >= pulse.EXIT_SECONDS
        return is_overdue or bool(os.waitid(os.P_PID, self.process.pid, flags))

    def look(self) -> Iterator[str]:
        """Follows the environments' calls, and yields warnings. Call it often."""
        if self._notes != (notes := self._pulse.notes):
            self._notes = notes
            for line in programs.printable(self._read_log()).splitlines():
                if line.startswith(pulse.NOTE_PREFIX):
                    yield f"warning: {line.removeprefix(pulse.NOTE_PREFIX)}"
        now = time.monotonic()
        passed, self._looked = min(now - self._looked, _LONGEST_LOOK), now
        if self._pulse.status_of(self.process.pid) is not None:
            self._seconds_exiting += passed
        for i, calls in enumerate((self._pulse.training, self._pulse.evaluation)):
            state, (earlier, seconds) = calls.read(), self._calls[i]
            is_same = state == earlier and state[0] != Call.NONE
            self._calls[i] = state, seconds + passed if is_same else 0
        call, seconds = self._longest_call()
        slow = max(self._pulse.timeout, _LEAST_SLOW_SECONDS)
        limit = max(_HANG_FACTOR * self._pulse.timeout, _LEAST_HANG_SECONDS)
        self.has_hung = seconds >= limit
        if seconds >= slow:
            yield (
                f"warning: an actor's {self._pulse.env_name} has spent {slow:g} s in "
                f"{_VERBS[call]}; after {limit:g} s it counts as hung"
            )

    def _longest_call(self) -> tuple[Call, float]:
        (call, _), seconds = max(self._calls, key=lambda entry: entry[1])
        return call, seconds

    def is_winding_down(self) -> bool:
        """Whether a call still advances, or a close is not yet overdue."""
        for_a_close = max(self._pulse.timeout, _LEAST_HANG_SECONDS)
        return any(
            call != Call.NONE and seconds < (for_a_close if call == Call.CLOSE else _POLITE_SECONDS)
            for (call, _), seconds in self._calls
        )

    def describe_unclosed(self) -> str:
        """Says what is lost by killing the process now. Empty if nothing is."""
        call, seconds = self._longest_call()
        if call == Call.NONE:
            return ""
        return f"warning: {self._pulse.env_name} was killed after {seconds:.0f} s in {_VERBS[call]}"

    def _read_log(self) -> bytes:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), _LOG_TAIL, max(self._log_start, size - _LOG_TAIL))

    def end(self) -> CommandError | None:
        """Kills the process and those that it started. Returns its error, if it failed."""
        os.killpg(self.process.pid, signal.SIGKILL)
        exited, name = self.process.wait(), self._pulse.env_name
        finished = self._pulse.status_of(self.process.pid)
        self.status = exited if finished is None else finished
        with self._files:
            log = self._read_log()
        if self.has_hung:
            call, seconds = self._longest_call()
            self.status = FAILED
            return CommandError(
                f"the environment {name} hung for {seconds:.0f} s in {_VERBS[call]}; "
                "if it is only slow, raise actors.timeout_seconds",
                FAILED,
            )
        if name and self.status >= 0 and finished is None:
            error, self.status = programs.own_exit(name, self.status, log), FAILED
            return error
        if self.status == 0:
            return None
        error = programs.failure(self.name, self.status, log)
        if name not in str(error) and (self.status == FAILED or self.status < 0):
            return CommandError(f"{error} (env.name is {name})", error.status, error.traceback)
        return error

"""The learner's process, and what it prints."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, TYPE_CHECKING

from rollpack._ranks.place import Place
from rollpack._run import programs
from rollpack._run.programs import CommandError
from rollpack._run.pytorch import learner_environment, require_pytorch
from rollpack._run.signals import POLL_SECONDS, StopRequest

if TYPE_CHECKING:
    from typing import Self

_KEPT_ERROR_BYTES = 1 << 16


def _read_available(pipe: IO[bytes] | None) -> bytes:
    assert pipe is not None
    os.set_blocking(pipe.fileno(), False)
    pieces = []
    with contextlib.suppress(BlockingIOError):
        while piece := os.read(pipe.fileno(), 1 << 16):
            pieces.append(piece)
    return b"".join(pieces)


class LearnerProcess:
    """Starts `rollpack-learner`. Leaving the `with` block stops the learner and waits for it.

    The learner writes to pipes, so that its last message arrives even if the disk is full. With
    `network`, the model.type of a user's own network, or with a `place` among several ranks, Python
    hosts the learner.
    """

    def __init__(self, arguments: list[str], network: str = "", place: Place | None = None) -> None:
        if is_hosted := bool(network or place):
            require_pytorch("your own network" if network else "learner.count")
            where = json.dumps(place._asdict()) if place else ""
            arguments = [
                *programs.module_arguments("rollpack._run.hosted"),
                network,
                where,
                *arguments,
            ]
        self._shows_output = bool(network)
        self.process = programs.start(
            Path(sys.executable) if is_hosted else "learner",
            arguments,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=None if network else learner_environment(),
            when_orphaned=signal.SIGTERM,
        )
        self._stdout = self._stderr = self._printed = b""

    def is_running(self) -> bool:
        """Also empties the pipes, so call it often."""
        is_running = self.process.poll() is None
        self._stdout += _read_available(self.process.stdout)
        said = _read_available(self.process.stderr)
        self._stderr = (self._stderr + said)[-_KEPT_ERROR_BYTES:]
        self._printed += said if self._shows_output else b""
        return is_running

    def take_printed(self) -> list[str]:
        """The lines that a user's network has printed, with any traceback and warning."""
        *lines, self._printed = self._printed.split(b"\n")
        not_the_users = (b"rollpack: ", b"[Gloo] ")
        return [programs.printable(line) for line in lines if not line.startswith(not_the_users)]

    def take_lines(self, most: int = -1) -> list[str]:
        """The whole lines that `is_running` has read, and that have not been taken."""
        *lines, self._stdout = self._stdout.split(b"\n", most)
        return [os.fsdecode(line) for line in lines]

    def has_lines(self, count: int) -> bool:
        return self._stdout.count(b"\n") >= count

    def await_lines(self, count: int, stop: StopRequest) -> list[str]:
        """Waits for the next lines, and takes them. Empty if the learner exits first."""
        while self.is_running() and not self.has_lines(count):
            if stop:
                self.process.terminate()
            time.sleep(POLL_SECONDS / 4)
        return self.take_lines(count) if self.has_lines(count) else []

    def wait(self) -> CommandError | None:
        """Waits for the learner to exit. Returns its error, if it failed."""
        while self.is_running():
            time.sleep(POLL_SECONDS / 4)
        for line in self.take_printed():
            print(line, file=sys.stderr)
        if (status := self.process.returncode) == 0:
            return None
        error = programs.failure("the learner", status, self._stderr)
        return CommandError(f"{error}{programs.explain_kill(status)}", error.status)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        with self.process:
            self.process.terminate()
            self.wait()

"""Memory that an actor with Python environments shares with its launcher.

An environment may hang while it holds the GIL, or end the process without a word. So the actor
records here what it is doing, and the launcher watches from outside.
"""

import enum
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

PATH_VARIABLE = "ROLLPACK_PULSE"
NUMBER_VARIABLE = "ROLLPACK_ACTOR"  # The actor's number among those of its launcher.
VIDEO_VARIABLE = "ROLLPACK_VIDEO"  # The file in which an evaluation records a video.
NOTE_PREFIX = "rollpack warns: "  # Starts each line of an actor's log that the user should read.
SIZE = 512
# How long a process that has finished may take to exit. An environment's threads and finalizers
# could keep it for ever.
EXIT_SECONDS = 3

# The positions of the int64 cells. Training and evaluation each have two, for their `Calls`.
_TIMEOUT_MS, _FINISHED_PROCESS, _STATUS, _NOTES, _TRAINING, _EVALUATION = 0, 1, 2, 3, 4, 6
_NAME_START = 64
_T = TypeVar("_T")


class Call(enum.IntEnum):
    """What an actor's thread has asked of its environments."""

    NONE = 0
    START = 1
    STEP = 2
    CLOSE = 3


class Calls:
    """One thread's current call, and a count that rises as long as the call advances."""

    def __init__(self, cells: memoryview) -> None:
        self._cells = cells

    def run(self, call: Call, work: Callable[..., _T], *arguments: Any) -> _T:
        self._cells[0] = call
        self.beat()
        try:
            return work(*arguments)
        finally:
            self._cells[0] = 0

    def beat(self) -> None:
        """Says that the call goes on to its next environment."""
        self._cells[1] += 1

    def forget(self) -> None:
        """Says that the call's process has ended."""
        self._cells[0] = 0

    def read(self) -> tuple[Call, int]:
        return Call(self._cells[0]), self._cells[1]


class Pulse:
    """Maps the file at `path`, which has `SIZE` bytes. Without a path, nobody else can read it."""

    def __init__(self, path: str | None) -> None:
        if path is None:
            self._bytes = mmap.mmap(-1, SIZE)
        else:
            with Path(path).open("r+b") as file:
                self._bytes = mmap.mmap(file.fileno(), SIZE)
        self._cells = memoryview(self._bytes).cast("q")
        self.training = Calls(self._cells[_TRAINING:])
        self.evaluation = Calls(self._cells[_EVALUATION:])

    def begin(self, env_name: str, timeout: float) -> None:
        room = SIZE - _NAME_START
        self._bytes[_NAME_START:] = env_name.encode()[:room].ljust(room, b"\0")
        self._cells[_TIMEOUT_MS] = round(timeout * 1000)

    def count_note(self) -> None:
        self._cells[_NOTES] += 1

    def finish(self, status: int) -> None:
        """Says that this process ends by its own decision. A negative status is a signal."""
        self._cells[_STATUS] = status
        self._cells[_FINISHED_PROCESS] = os.getpid()

    def status_of(self, process: int) -> int | None:
        """None unless that process was the last to call `finish`."""
        return self._cells[_STATUS] if self._cells[_FINISHED_PROCESS] == process else None

    @property
    def env_name(self) -> str:
        """Empty until the actor has begun to make a Python environment."""
        return self._bytes[_NAME_START:].rstrip(b"\0").decode(errors="replace")

    @property
    def timeout(self) -> float:
        return self._cells[_TIMEOUT_MS] / 1000

    @property
    def notes(self) -> int:
        return self._cells[_NOTES]

"""Ends the processes that environments leave behind, also those in sessions of their own."""

import ctypes
import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING

from rollpack._run import programs

if TYPE_CHECKING:
    from typing import Self

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> set[int]:
    path = Path(f"/proc/self/task/{Path('/proc/self').resolve().name}/children")
    return set(map(int, path.read_text().split())) if path.exists() else set()


def _has(pid: int, variable: str) -> bool:
    try:
        return os.fsencode(variable) in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except OSError:
        return False


class Strays:
    """Makes this process the parent of its orphaned descendants, and kills them at the end."""

    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
        # A shell that replaces itself with this command passes on its own children.
        self._spared = _children()

    def _find(self) -> set[int]:
        running = {process.pid for process in programs.started if process.returncode is None}
        return _children() - self._spared - running

    def reap(self) -> None:
        """Frees the ids of the strays that have ended."""
        for pid in self._find():
            os.waitpid(pid, os.WNOHANG)

    def kill(self, variable: str = "") -> None:
        """Kills the strays, or only those that have inherited this NAME=VALUE."""
        # The children of a killed stray are the next strays.
        while strays := [pid for pid in self._find() if not variable or _has(pid, variable)]:
            for pid in strays:
                try:
                    os.kill(pid, signal.SIGKILL)
                except PermissionError:  # It runs as another user.
                    self._spared.add(pid)
                else:
                    os.waitpid(pid, 0)

    @classmethod
    def end_descendants(cls) -> None:
        """Kills every process that this one has started, and those that they have started."""
        strays = cls()
        strays._spared.clear()
        strays.kill()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

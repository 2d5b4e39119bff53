"""Keeps a benchmark going when a library that it compares against is broken."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from rollpack._run import programs

_Result = TypeVar("_Result")


class PeerError(Exception):
    """A peer failed. The message is one line, and leaves the peer's name out."""

    def __init__(self, message: str, stderr: bytes = b"") -> None:
        super().__init__(message)
        self.stderr = stderr.decode(errors="replace")  # If the peer's process ended badly.


def process_error(returncode: int, stderr: bytes) -> PeerError:
    """The error for a peer's process that ended badly: its signal, or its last line."""
    return PeerError(str(programs.failure("its process", returncode, stderr.rstrip())), stderr)


class Failures:
    """The peers that have failed. Each failure is printed when it happens."""

    def __init__(self) -> None:
        self.errors: dict[str, str] = {}  # By the peer's name. A report's "failed_peers".

    def attempt(self, peer: str, work: Callable[[], _Result]) -> _Result | None:
        """Returns the result of `work`, or None if the peer fails now or has failed before."""
        if peer in self.errors:
            return None
        try:
            return work()
        except PeerError as error:
            self._record(peer, str(error))
            return None

    def attempt_setups(
        self, peer: str, setups: Mapping[str, Callable[[], _Result]]
    ) -> dict[str, _Result]:
        """Returns the result of each set-up that works. The peer has failed if no set-up works."""
        if peer in self.errors:
            return {}
        results, errors = {}, {}
        for setup, work in setups.items():
            try:
                results[setup] = work()
            except PeerError as error:
                errors[setup] = str(error)
        if errors and not results:
            self._record(peer, next(iter(errors.values())))
        else:
            for setup, message in errors.items():
                self._record(f"{peer} ({setup})", message)
        return results

    def _record(self, peer: str, message: str) -> None:
        if peer not in self.errors:
            self.errors[peer] = message
            print(f"Skipping {peer}, which failed: {message}", flush=True)

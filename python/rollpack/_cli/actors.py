"""Actor processes on this machine."""

import tempfile
import time
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from rollpack._cli import programs
from rollpack._cli.signals import POLL_SECONDS, StopRequest


class Actors:
    """Starts actors, and on leaving the `with` block ends those that still run."""

    def __init__(self, count: int, arguments: list[str], logs: Path | None = None) -> None:
        self._running = {}
        for number in range(count):
            log: IO[bytes] = (
                (logs / f"actor-{number}.log").open("a+b") if logs else tempfile.TemporaryFile()  # noqa: SIM115
            )
            earlier = log.tell()
            process = programs.start("actor", arguments, stdout=log, stderr=log)
            self._running[number] = (process, log, earlier)

    def __len__(self) -> int:
        return len(self._running)

    def reap(self) -> list[programs.CommandError]:
        """Forgets the actors that have ended, and returns the errors of those that failed."""
        errors = []
        for number, (process, log, earlier) in list(self._running.items()):
            if process.poll() is None:
                continue
            del self._running[number]
            with log:
                log.seek(earlier)
                if process.returncode != 0:
                    errors.append(
                        programs.failure(f"actor {number}", process.returncode, log.read())
                    )
        return errors

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        for process, log, _ in self._running.values():
            process.kill()
            process.wait()
            log.close()


def run_actors(address: str, count: int, overrides: list[str], insecure: bool) -> None:
    """Serves a learner until its run ends. Raises the first failure once all have ended."""
    stop = StopRequest()
    errors: list[programs.CommandError] = []
    with Actors(count, [address, programs.security(insecure), *overrides]) as actors:
        while actors and not stop:
            time.sleep(POLL_SECONDS)
            errors += actors.reap()
    if errors and not stop:
        raise errors[0]

"""The ranks of a run that one command has started."""

import contextlib
import signal
import tempfile
import time
from collections.abc import Iterator

from rollpack._ranks.place import Place
from rollpack._run.learner_process import LearnerProcess
from rollpack._run.programs import CommandError
from rollpack._run.signals import POLL_SECONDS, StopRequest

_GRACE_SECONDS = 10  # After one rank has failed, the others have this long to end by themselves.


class LocalRanks:
    """Supervises learners as one. The user sees what the first of them says."""

    def __init__(self, learners: list[LearnerProcess]) -> None:
        self._learners = learners
        self._failed_at: float | None = None
        self._killed: list[LearnerProcess] = []

    def is_running(self) -> bool:
        """Whether any rank is. Call it often."""
        running = [learner for learner in self._learners if learner.is_running()]
        if self._failed_at is None and any(one.process.returncode for one in self._learners):
            self._failed_at = time.monotonic()
        if self._failed_at is not None and time.monotonic() - self._failed_at > _GRACE_SECONDS:
            self._killed += running
            self.send_signal(signal.SIGKILL)
        return bool(running)

    def send_signal(self, number: signal.Signals) -> None:
        for learner in self._learners:
            learner.process.send_signal(number)

    def take_lines(self) -> list[str]:
        first, *_ = [learner.take_printed() + learner.take_lines() for learner in self._learners]
        return first

    def await_listening(self, stop: StopRequest) -> list[list[str]]:
        """Each rank's address and device. Empty if a rank exits first."""
        while self.is_running() and not all(learner.has_lines(2) for learner in self._learners):
            if stop:
                self.send_signal(signal.SIGTERM)
            time.sleep(POLL_SECONDS / 4)
        if not all(learner.has_lines(2) for learner in self._learners):
            return []
        return [learner.take_lines(2) for learner in self._learners]

    def wait(self) -> CommandError | None:
        """Waits for all ranks to exit. Returns the error that caused the others, if any failed."""
        while self.is_running():
            time.sleep(POLL_SECONDS / 4)
        results = enumerate(self._learners)
        errors = {r: e for r, one in results if one not in self._killed and (e := one.wait())}
        for rank, error in errors.items():
            if len(self._learners) > 1 and not str(error).startswith("rank "):
                is_shared = rank == 0 and self._learners[0].process.returncode > 0
                return error if is_shared else CommandError(f"rank {rank}: {error}", error.status)
        return next(iter(errors.values()), None)


@contextlib.contextmanager
def start_ranks(
    arguments: list[str], network: str, count: int, given: Place | None, spreads_actors: bool
) -> Iterator[LocalRanks]:
    """Starts `count` ranks, or only the one whose place another launcher has given."""
    with contextlib.ExitStack() as stack:
        places = [given]
        if given is None and count > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rollpack-"))
            store = f"{folder}/ranks"
            places = [Place(r, count, r, count, spreads_actors, store) for r in range(count)]
        ranks = LocalRanks(
            [stack.enter_context(LearnerProcess(arguments, network, place)) for place in places]
        )
        try:
            yield ranks
        finally:
            ranks.send_signal(signal.SIGTERM)
            while ranks.is_running():
                time.sleep(POLL_SECONDS / 4)

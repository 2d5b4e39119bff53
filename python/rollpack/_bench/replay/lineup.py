"""The columns of a replay table, timed in turns. A peer that fails drops out."""

import contextlib
import functools
import importlib.metadata
import importlib.util
from collections.abc import Iterable, Iterator
from typing import Any

from rollpack._bench.failures import Failures
from rollpack._bench.replay.column import Column
from rollpack._bench.replay.contenders import PROCESSES
from rollpack._bench.replay.peer_column import PeerColumn
from rollpack._bench.replay.timing import Round, median_of_rounds

Rounds = dict[tuple[str, str], Round]  # By column and set-up.
_AnyColumn = Column | PeerColumn


def installed(modules: Iterable[str]) -> list[str]:
    """The modules that are installed, without importing them. Says which are not."""
    found = {module: importlib.util.find_spec(module) is not None for module in modules}
    if absent := [module for module, is_found in found.items() if not is_found]:
        print(f"Not installed: {', '.join(absent)}. pip install 'rollpack[bench]' adds them.")
    return [module for module, is_found in found.items() if is_found]


def versions(modules: Iterable[str]) -> dict[str, str]:
    found = dict.fromkeys(modules, "unknown")
    for module in found:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[module] = importlib.metadata.version(module)
    return found


def fastest_setups(rounds: Rounds) -> dict[str, Any]:
    """Times the rounds. Returns, for each column, the time and name of its fastest set-up."""
    best: dict[str, Any] = {}
    for (column, setup), us in median_of_rounds(rounds).items():
        if column not in best or us < best[column]["us"]:
            best[column] = {"us": us, "setup": setup}
    return best


class Lineup:
    """Named columns. Columns of the same name are one library's, and fail together."""

    def __init__(self, columns: list[tuple[str, _AnyColumn]], failures: Failures) -> None:
        self._columns, self._failures = columns, failures
        self._setups: dict[_AnyColumn, list[tuple[str, int | None]]] = {}

    def load(self, workload_name: str, capacity: int, prioritized: bool) -> None:
        """Gives every column full buffers of this kind."""
        for name, column in self._columns:
            load = functools.partial(column.load, workload_name, capacity, prioritized)
            self._setups[column] = self._failures.attempt(name, load) or []

    def rounds(self, size: int | None, seconds: float) -> Rounds:
        """A round for each set-up that can sample `size` rows, or add a step if `size` is None."""
        rounds: Rounds = {}
        for name, column in self._columns:
            for index, (setup, only_size) in enumerate(self._setups[column]):
                if only_size in (None, size):
                    time_round = functools.partial(column.time_round, index, size, seconds)
                    rounds[name, setup] = functools.partial(self._attempt, name, time_round)
        return rounds

    def _attempt(self, name: str, time_round: Round) -> float | None:
        return self._failures.attempt(name, time_round)


@contextlib.contextmanager
def open_lineup(
    ours: list[str], peers: list[str], device: str | None, failures: Failures
) -> Iterator[Lineup]:
    """Makes the columns named in `ours` in this process, and starts the peers' processes."""
    with contextlib.ExitStack() as stack:
        columns: list[tuple[str, _AnyColumn]] = [(name, Column(name, device)) for name in ours]
        for name in peers:
            for variables in PROCESSES.get(name, [{}]):
                column = PeerColumn(name, device, variables)
                stack.callback(column.close)
                columns.append((name, column))
        yield Lineup(columns, failures)

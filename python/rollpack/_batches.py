"""The iterator that `ReplayBuffer.batches` returns."""

from collections.abc import Callable, Iterator

from rollpack import _core
from rollpack._batch import Batch
from rollpack._options import ClosedError, whole_number


def checked_sizes(size: int, prefetch: int) -> tuple[int, int]:
    """Those arguments of `batches`, as ints."""
    size, prefetch = whole_number("size", size), whole_number("prefetch", prefetch)
    if size < 1 or prefetch < 0:
        raise ValueError(f"got size {size} and prefetch {prefetch}; the least are 1 and 0")
    return size, prefetch


class Batches(Iterator[Batch]):
    """Ends when its buffer is closed. After a `TimeoutError` it may be asked again."""

    def __init__(
        self,
        start: Callable[[], _core.Prefetcher | None],
        take: Callable[["Batches", _core.Prefetcher | None], Batch],
    ) -> None:
        self._start = start
        self._take = take
        self._ahead: _core.Prefetcher | None = None

    def __next__(self) -> Batch:
        if self._ahead is None:
            self._ahead = self._start()
        try:
            return self._take(self, self._ahead)
        except ClosedError:
            self.close()
            raise StopIteration from None

    def close(self) -> None:
        """Stops fetching until the next batch is asked for. A `Fifo` gets back what was fetched."""
        ahead, self._ahead = self._ahead, None
        if ahead is not None:
            ahead.stop()

    def __del__(self) -> None:
        self.close()

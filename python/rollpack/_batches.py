"""The iterator that `ReplayBuffer.batches` returns."""

from collections.abc import Callable, Iterator

from rollpack import _core
from rollpack._batch import Batch
from rollpack._options import ClosedError, whole_number


def checked_sizes(size: int, prefetch: int) -> tuple[int, int]:
    """Validates the `size` and `prefetch` arguments of `batches`, and returns them as ints."""
    size, prefetch = whole_number("size", size), whole_number("prefetch", prefetch)
    if size < 1 or prefetch < 0:
        raise ValueError(f"got size {size} and prefetch {prefetch}; the least are 1 and 0")
    return size, prefetch


class Batches(Iterator[Batch]):
    """Yields batches until the buffer is closed. Iteration can continue after a `TimeoutError`."""

    def __init__(
        self,
        start: Callable[[], _core.Prefetcher | None],
        take: Callable[["Batches", _core.Prefetcher | None], Batch],
    ) -> None:
        self._start = start
        self._take = take
        self._prefetcher: _core.Prefetcher | None = None

    def __next__(self) -> Batch:
        if self._prefetcher is None:
            self._prefetcher = self._start()
        try:
            return self._take(self, self._prefetcher)
        except ClosedError:
            self.close()
            raise StopIteration from None

    def close(self) -> None:
        """Stops prefetching until the next batch is asked for.

        With a `Fifo` sampler, the batches that were prefetched go back into the buffer.
        """
        prefetcher, self._prefetcher = self._prefetcher, None
        if prefetcher is not None:
            prefetcher.stop()

    def __del__(self) -> None:
        self.close()

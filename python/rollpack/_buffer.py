"""The replay buffer."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from rollpack import _core
from rollpack._arrays import integers, reals
from rollpack._batch import Batch, BatchLayout
from rollpack._batches import Batches, checked_sizes
from rollpack._downloads import Description, Download, PendingIds, is_on_gpu
from rollpack._options import (
    ClosedError,
    Field,
    RateLimit,
    Sampler,
    Window,
    checked_fields,
    optional_real,
    real_number,
    whole_number,
)
from rollpack._rows import apply_where, cast_rows, in_order, infer_fields, read_rows
from rollpack._target import Framework, Target

Route = Literal["auto", "staged", "mapped", "resident"]


class ReplayBuffer:
    """Keeps rows, chooses among them, and delivers each batch to a device in one copy.

    Any number of threads may use it. Bad arguments raise `ValueError` or `TypeError` and change
    nothing. A wait releases the GIL, answers Ctrl-C, raises `TimeoutError` after `timeout` seconds
    (`None` waits for ever), and raises `ClosedError` on `close`.

    Args:
        capacity: In rows. Raises `MemoryError` as soon as it is known not to fit.
        fields: Any that are not given are taken from the first `add`, float64 as float32. `next_X`
            inherits the Field of `X`, and is kept once where it equals the stream's next `X`.
        sampler: `Uniform()` (the default), `Prioritized(...)` or `Fifo()`.
        window: `NStep(...)`, `Sequence(...)`, `Rollout(...)`, or `None` for single rows.
        limiter: A `RateLimit`, or `None`.
        device: Where batches go: "cpu", "cuda", "cuda:N", "auto" or a `torch.device`.
        framework: "numpy" or "torch". By default NumPy, unless a device is given.
        route: How batches reach the device; all give the same bytes. "staged" gathers on the host
            and copies once, "mapped" has a kernel read the pinned store, and "resident" keeps a
            mirror of it on the GPU. "auto" chooses, and `stats()["route"]` says which.
        gather_threads: The most threads that gather a large batch on the host. 0 is half the
            cores, from 2 to 8.
        seed: Of the sampler.
    """

    def __init__(
        self,
        capacity: int,
        fields: Mapping[str, Field] | None = None,
        *,
        sampler: Sampler | None = None,
        window: Window | None = None,
        limiter: RateLimit | None = None,
        device: object = None,
        framework: Framework | None = None,
        route: Route = "auto",
        gather_threads: int = 0,
        seed: int = 0,
    ) -> None:
        target = Target(device, framework)
        core = _core.Buffer.create(
            whole_number("capacity", capacity),
            checked_fields({} if fields is None else fields),
            sampler,
            window,
            limiter,
            target.device,
            (seed if type(seed) is int else whole_number("seed", seed)) % 2**64,
            str(route),
            whole_number("gather_threads", gather_threads),
        )
        self._attach(core, target)

    def _attach(self, core: _core.Buffer, target: Target) -> None:
        self._core = core
        self._target = target
        self._layouts: dict[str, BatchLayout] = {}
        self._capacity, fields, complete, self._sums_reward, self._is_queue = core.describe()
        self._thread = threading.local()
        self._server_failures: list[Callable[[], BaseException | None]] = []
        self._known = (fields, complete)  # One attribute, as threads may race to the first add.

    def _read_fields(self) -> None:
        _, fields, complete, _, _ = self._core.describe()
        self._known = (fields, complete)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        device: object = None,
        framework: Framework | None = None,
        route: Route = "auto",
        gather_threads: int = 0,
    ) -> Self:
        """Opens what `save` wrote. Sampling goes on exactly as it would have.

        Every stream starts anew, so new rows never join an episode that was open. A damaged or
        newer file raises `ValueError`.
        """
        target = Target(device, framework)
        buffer = cls.__new__(cls)
        threads = whole_number("gather_threads", gather_threads)
        core = _core.Buffer.load(os.fsencode(path), target.device, str(route), threads)
        buffer._attach(core, target)
        return buffer

    @property
    def capacity(self) -> int:
        """In rows."""
        return self._capacity

    @property
    def fields(self) -> dict[str, Field]:
        """Those known so far: all of them after the first `add`."""
        if not self._known[1]:
            self._read_fields()  # A server may have set them.
        return dict(self._known[0])

    def add(
        self,
        rows: Mapping[str, Any],
        streams: Any = None,
        *,
        where: Any = None,
        priorities: Any = None,
        timeout: float | None = None,
    ) -> NDArray[np.int64] | PendingIds:
        """Stores all the rows or none, and returns their ids. The arrays may be reused at once.

        If any array is a PyTorch tensor on a GPU, all travel in one download after the current
        stream's work, and `add` does not wait for it. Reading the ids does, and so does `flush`.
        A bad value then raises from the next call.

        Args:
            rows: For each field an array whose axis 0 is rows, or else one row's values. A value
                that its field cannot hold is an error; only float64 to float32 is rounded.
            streams: For each row, the number of the environment whose episode it continues; or one
                number if all are one trajectory. Needed for several rows with a window or a stack.
            where: A boolean for each row. Those that are false are left out, and get no id.
            priorities: For each row, or one for all. By default the highest so far.
            timeout: How long to wait for a full `Fifo` or for the limiter.
        """
        timeout = None if timeout is None else real_number("timeout", timeout)
        if is_on_gpu(streams) or is_on_gpu(priorities) or is_on_gpu(where):
            return self._add_from_gpu(rows, (streams, priorities, where), timeout)
        numbers = None if streams is None else integers("streams", streams)
        weights = None if priorities is None else reals("priorities", priorities)
        if where is None and type(rows) is dict:
            ids = self._core.add(rows, numbers, weights, timeout, False)
            if ids is not None:
                return PendingIds(ids) if isinstance(ids, _core.FutureIds) else ids
        if hasattr(rows, "items") and any(map(is_on_gpu, rows.values())):
            return self._add_from_gpu(rows, (numbers, weights, where), timeout)

        fields, complete = self._known
        arrays = read_rows(rows, fields)
        arrays, numbers, weights = apply_where(where, arrays, numbers, weights)
        if not complete:
            if not len(next(iter(arrays.values()))):
                return np.empty(0, np.int64)  # An empty list says nothing of its type.
            fields = infer_fields(rows, arrays, fields, self._sums_reward)
            cast = cast_rows(arrays, fields)
            self._core.set_fields(fields, cast, numbers, weights)
            self._read_fields()
            if list(self._known[0].items()) != list(fields.items()):  # Another thread was first.
                return self.add(arrays, numbers, priorities=weights, timeout=timeout)
        else:
            cast = cast_rows(arrays, fields)
        ids = self._core.add(cast, numbers, weights, timeout, True)
        assert isinstance(ids, np.ndarray)
        return ids

    def _add_from_gpu(
        self, rows: Mapping[str, Any], extras: tuple[Any, Any, Any], timeout: float | None
    ) -> NDArray[np.int64] | PendingIds:
        fields, complete = self._known
        download = Download(*(rows.values() if hasattr(rows, "items") else ()), *extras)
        arrays = read_rows(rows, fields, download.read)
        count = len(next(iter(arrays.values())))
        if not complete:
            if not count:
                return np.empty(0, np.int64)
            fields = infer_fields(rows, arrays, fields, self._sums_reward)
        described: list[Description | None] = [
            download.describe(array) for array in in_order(arrays, fields)
        ]
        for what, value in zip(("streams", "priorities", "where"), extras, strict=True):
            described.append(None if value is None else download.per_row(what, value, count))
        if not complete:
            self._core.set_fields_from(fields, count, described)
            self._read_fields()  # Another thread may have been first.
            return self._add_from_gpu(arrays, extras, timeout)
        return PendingIds(
            self._core.add_from(download.device, download.stream, count, described, timeout)
        )

    def close_stream(self, stream: int) -> None:
        """Ends a stream in mid-episode: later rows under its number do not join it."""
        self._core.close_stream(whole_number("stream", stream))

    def _wrap(self, core: _core.Batch, stream: int, kind: str = "sample") -> Batch:
        layout = self._layouts.get(kind)
        if layout is None:
            layout = self._layouts[kind] = BatchLayout(core, self._target)
        return Batch(core, layout, stream)

    def sample(
        self, size: int, *, timeout: float | None = None, beta: float | None = None
    ) -> Batch:
        """Waits for data, and returns `size` rows or windows.

        `beta` replaces a `Prioritized` sampler's this once. A closed `Fifo` gives what remains.
        """
        if type(size) is not int or size.bit_length() > 62:
            size = whole_number("size", size)
        timeout, beta = optional_real("timeout", timeout), optional_real("beta", beta)
        if self._is_queue:
            self._recall()
        stream = self._target.stream()
        try:
            return self._wrap(self._core.sample(size, stream, timeout, beta), stream)
        except InterruptedError:
            pass
        raise self._server_failure()

    def _server_failure(self) -> BaseException:
        failures = filter(None, (failure() for failure in list(self._server_failures)))
        return next(failures, None) or ClosedError("the buffer's server has failed, and is closed")

    def batches(
        self,
        size: int,
        prefetch: int = 2,
        *,
        timeout: float | None = None,
        beta: float | None = None,
    ) -> Batches:
        """Yields batches until the buffer is closed, and for a `Fifo` until it is empty too.

        Up to `prefetch` of them are gathered and copied on another thread while the caller works.
        A `Fifo` gets those back when the iterator is closed or dropped, or its thread samples anew.
        """
        size, prefetch = checked_sizes(size, prefetch)
        timeout, beta = optional_real("timeout", timeout), optional_real("beta", beta)

        def start() -> _core.Prefetcher | None:
            self._recall()
            return _core.Prefetcher(self._core, size, prefetch, beta) if prefetch else None

        def take(iterator: Batches, ahead: _core.Prefetcher | None) -> Batch:
            if ahead is None:
                return self.sample(size, timeout=timeout, beta=beta)
            if self._is_queue:
                self._thread.iterator = weakref.ref(iterator)
            stream = self._target.stream()
            try:
                return self._wrap(ahead.next(stream, timeout), stream)
            except InterruptedError:
                pass
            raise self._server_failure()

        return Batches(start, take)

    def _recall(self) -> None:
        """Gives a queue back what this thread's last loop fetched ahead, so that order is kept."""
        reference = vars(self._thread).pop("iterator", None)
        if reference and (iterator := reference()) is not None:
            iterator.close()

    def get(self, ids: Any) -> Batch:
        """Rows as they were added, with no window. One that has gone raises `ValueError`."""
        stream = self._target.stream()
        return self._wrap(self._core.get(integers("ids", ids), stream), stream, "get")

    def update_priorities(self, ids: Any, priorities: Any) -> None:
        """Sets a priority for each id, or one for all. They must be finite and not negative.

        Rows that have gone are skipped, and counted in `stats()["stale_updates"]`. Tensors on a GPU
        travel as in `add`: samples follow the old priorities until the new ones have arrived.
        """
        if not (is_on_gpu(ids) or is_on_gpu(priorities)):
            self._core.update_priorities(integers("ids", ids), reals("priorities", priorities))
            return
        download = Download(ids, priorities)
        rows = download.per_row("ids", ids)
        values = download.per_row("priorities", priorities, rows[1])
        self._core.update_priorities_from(download.device, download.stream, rows, values)

    def flush(self) -> None:
        """Waits for the rows and priorities that are on their way from a GPU."""
        self._core.flush()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file atomically, with no second copy in memory. Other calls wait."""
        self._core.save(os.fsencode(path))

    def stats(self) -> dict[str, Any]:
        """Counts of what was added, sampled and lost; docs/replay.md lists them. It flushes."""
        self._core.flush()
        return {"capacity": self._capacity, **self._core.stats()}

    def close(self) -> None:
        """Ends every wait, and refuses further rows. `save`, `get` and `stats` still work."""
        self._core.close()
        self._core.flush()

    def __len__(self) -> int:
        """The number of rows that are held, or on their way from a GPU. It never waits for one."""
        now = self._core.stats()
        return int(min(now["size"] + now["arriving"], self._capacity))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

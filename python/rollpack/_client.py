"""A buffer and a policy in another process."""

import contextlib
import os
import warnings
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from rollpack import _core
from rollpack._arrays import Array, integers, reals
from rollpack._batch import Batch, BatchLayout
from rollpack._batches import checked_sizes
from rollpack._endpoint import Endpoint, Keys
from rollpack._options import ClosedError, Field, optional_real, whole_number
from rollpack._packed import ReceivedBlock, download
from rollpack._queries import Queries
from rollpack._rows import apply_where, cast_rows, infer_fields, read_rows
from rollpack._target import Framework, Target

_FIRST_ANSWER_SECONDS = 1
_LAST_FLUSH_SECONDS = 10


def _leave(core: "_core.Remote", owner: int) -> None:
    """For a client that is dropped, or whose program ends, with writes still unanswered."""
    if os.getpid() != owner:
        return
    try:
        core.flush(_LAST_FLUSH_SECONDS)
    except (OSError, RuntimeError, ValueError, ClosedError) as error:
        warnings.warn(
            f"rollpack.Client: some writes may not have been stored: {error}", stacklevel=1
        )
    core.close()


def _priorities(values: Any) -> Array:
    array = reals("priorities", values)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError("priorities: must be finite and not negative")
    return array


class _Batches(Iterator[Batch]):
    """Ends when the server closes. After a `TimeoutError` it may be asked again."""

    def __init__(
        self, client: "Client", size: int, beta: float | None, timeout: float | None, ahead: int
    ) -> None:
        self._client, self._size, self._beta, self._timeout = client, size, beta, timeout
        self._ahead = ahead

    def __next__(self) -> Batch:
        try:
            # A queue cannot take back what was fetched for a loop that then ends.
            ahead = 0 if self._client._is_queue(self._timeout) else self._ahead
            return self._client._take(self._size, self._beta, self._timeout, ahead)
        except ClosedError:
            raise StopIteration from None


class Client:
    """The buffer of a `Server` or of `rollpack serve`, with the methods of a `ReplayBuffer`.

    Writes are sent without waiting for their answer, and kept until it comes, so each is stored
    once however often the connection breaks. One that the server refuses raises from a later call
    or `flush`. Calls from several threads take turns; give each its own client for speed.
    Each process needs its own.

    Args:
        address: The server's, which may start later.
        device: Where batches go, in one copy. As for a `ReplayBuffer`, and so is `framework`.
        keys: A folder from `rollpack keygen`.
        insecure: Allows an address beyond loopback without keys.
        wait: Seconds to wait for a server to appear or come back. A call then raises
            `ConnectionError`, and loses nothing: the next one tries again.
    """

    def __init__(
        self,
        address: str,
        *,
        device: object = None,
        framework: Framework | None = None,
        keys: Keys = None,
        insecure: bool = False,
        wait: float = 60,
    ) -> None:
        endpoint = Endpoint(address, keys, insecure, wait)
        self._target = Target(device, framework)
        self._core = _core.Remote(endpoint)
        self._leave = weakref.finalize(self, _leave, self._core, os.getpid())
        self._queries: Queries | None = Queries(endpoint)
        self._fields: dict[str, Field] = {}  # Empty until the server is known to have them all.
        self._queue: bool | None = None
        self._layout: tuple[dict[str, Field], BatchLayout] | None = None

    def add(
        self,
        rows: Mapping[str, Any],
        streams: Any = None,
        *,
        where: Any = None,
        priorities: Any = None,
        timeout: float | None = None,
    ) -> None:
        """As `ReplayBuffer.add`, but gives no ids. Stream numbers are private to this client.

        It waits only while 32 writes or 32 MiB are unanswered.
        """
        timeout = optional_real("timeout", timeout)
        numbers = None if streams is None else integers("streams", streams)
        weights = None if priorities is None else _priorities(priorities)
        is_plain = self._fields and where is None and type(rows) is dict
        if is_plain and self._core.add(rows, numbers, weights, timeout, False):
            return
        fields, complete, sums_reward = self._fields, True, False
        if not fields:
            told = self._core.describe(timeout)
            fields, complete, sums_reward = told["fields"], told["complete"], told["sums_reward"]
        rows = download(rows) if hasattr(rows, "items") else rows
        arrays, numbers, weights = apply_where(where, read_rows(rows, fields), numbers, weights)
        if not len(next(iter(arrays.values()))):
            return
        if not complete:
            fields = infer_fields(rows, arrays, fields, sums_reward)
        if not self._fields:
            self._core.set_fields(fields)
        self._core.add(cast_rows(arrays, fields), numbers, weights, timeout, True)
        if not self._fields:
            # A mistake that every add would repeat, such as missing streams, shows in the first.
            with contextlib.suppress(TimeoutError):
                self._core.flush(
                    _FIRST_ANSWER_SECONDS
                    if timeout is None
                    else min(timeout, _FIRST_ANSWER_SECONDS)
                )
            self._fields = fields

    def update_priorities(self, ids: Any, priorities: Any) -> None:
        """As on a buffer. An id that the server has not given is skipped."""
        both = download({"ids": ids, "priorities": priorities})
        self._core.update_priorities(integers("ids", both["ids"]), _priorities(both["priorities"]))

    def flush(self, timeout: float | None = None) -> None:
        """Returns once the server has stored everything."""
        self._core.flush(optional_real("timeout", timeout))

    def _is_queue(self, timeout: float | None) -> bool:
        if self._queue is None:
            self._queue = self._core.describe(timeout)["is_queue"]
        return self._queue

    def _take(self, size: int, beta: float | None, timeout: float | None, ahead: int) -> Batch:
        fields, rows, starts, packed = self._core.sample(size, beta, timeout, ahead)
        block = ReceivedBlock(fields, rows, starts, packed, self._target)
        if self._layout is None or self._layout[0] is not fields:
            self._layout = (fields, BatchLayout(block, self._target))
        return Batch(block, self._layout[1], self._target.stream())

    def sample(
        self, size: int, *, timeout: float | None = None, beta: float | None = None
    ) -> Batch:
        """As on a buffer."""
        timeout, beta = optional_real("timeout", timeout), optional_real("beta", beta)
        return self._take(whole_number("size", size), beta, timeout, 0)

    def batches(
        self,
        size: int,
        prefetch: int = 2,
        *,
        timeout: float | None = None,
        beta: float | None = None,
    ) -> Iterator[Batch]:
        """Yields batches until the server or its buffer closes, with `prefetch` on their way.

        Those that a loop leaves go to this client's next call with the same size and beta; it
        keeps about 16 in all. Nothing is fetched ahead from a `Fifo`.
        """
        size, prefetch = checked_sizes(size, prefetch)
        timeout, beta = optional_real("timeout", timeout), optional_real("beta", beta)
        return _Batches(self, size, beta, timeout, prefetch)

    def query(
        self,
        request: Mapping[str, Any],
        *,
        actions: int | None = None,
        timeout: float | None = None,
    ) -> dict[str, Array]:
        """Asks the server's policy about a batch of observations. Nothing is recorded.

        Returns NumPy arrays: `action`, `policy_version`, the probabilities that the policy gave,
        and all else that it returned but `log_prob`. `actions` is the number of choices, which
        is needed only by the first peer of a server with no `env.name`, if it gives no
        `action_mask`. With an `env.name`, a query waits for the first actor.
        """
        if self._queries is None:
            raise ClosedError("the client is closed")
        count = None if actions is None else whole_number("actions", actions)
        return self._queries.ask(request, count, optional_real("timeout", timeout))

    def stats(self, timeout: float | None = None) -> dict[str, int]:
        """The counts of the server's buffer. After `flush` they include this client's rows."""
        return self._core.describe(optional_real("timeout", timeout))["stats"]

    def close(self) -> None:
        """Flushes and leaves. If that raises, the client stays open with what is unanswered."""
        if self._queries is not None:
            self._core.flush(None)
            self._queries = None
            self._leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:  # That error matters more than any that flushing would raise.
            self._queries = None
            self._leave()

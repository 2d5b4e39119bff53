"""The client of a buffer and a policy that live in another process."""

import contextlib
import os
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rollpack import _core
from rollpack._arrays.convert import Array, integers, reals
from rollpack._arrays.packed import ReceivedBlock, download
from rollpack._arrays.rows import (
    apply_where,
    cast_rows,
    flat_rows,
    infer_fields,
    read_rows,
    read_update,
)
from rollpack._arrays.target import Framework, Target
from rollpack._batch import Batch, BatchLayout
from rollpack._batches import checked_sizes
from rollpack._options import ClosedError, Field, optional_real, whole_number
from rollpack._service.endpoint import Endpoint, Keys
from rollpack._service.queries import Queries

if TYPE_CHECKING:
    from typing import Self

_FIRST_ANSWER_SECONDS = 1
_LAST_FLUSH_SECONDS = 10


def _flush_and_close(core: "_core.Remote", owner: int) -> None:
    """Runs when a client is closed or dropped, or at exit. Warns if writes may have been lost."""
    if os.getpid() != owner:
        return
    try:
        core.flush(_LAST_FLUSH_SECONDS)
    except (OSError, RuntimeError, ValueError, ClosedError) as error:
        warnings.warn(
            f"rollpack.Client: some writes may not have been stored: {error}", stacklevel=1
        )
    if rows := core.close():
        warnings.warn(
            f"rollpack.Client: {rows} rows that an interrupted sample took from the queue are lost",
            stacklevel=1,
        )


def _priorities(values: Any) -> Array:
    array = reals("priorities", values)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError("priorities: must be finite and not negative")
    return array


class _Batches(Iterator[Batch]):
    """Yields batches until the server closes. Iteration can continue after a `TimeoutError`."""

    def __init__(
        self, client: "Client", size: int, beta: float | None, timeout: float | None, prefetch: int
    ) -> None:
        self._client, self._size, self._beta, self._timeout = client, size, beta, timeout
        self._prefetch = prefetch

    def __next__(self) -> Batch:
        try:
            # A remote Fifo cannot take prefetched batches back if the loop ends early.
            prefetch = 0 if self._client._is_queue(self._timeout) else self._prefetch
            return self._client._take(self._size, self._beta, self._timeout, prefetch)
        except ClosedError:
            raise StopIteration from None


class Client:
    """Connects to a `Server` or to `rollpack serve`, and offers the methods of a `ReplayBuffer`.

    Writes are asynchronous. The client keeps each write until the server acknowledges it, so a
    write is stored once however often the connection breaks. A write that the server refuses raises
    from a later call or from `flush`.

    Threads that share a client take turns, so a client for each thread is faster. Each process
    needs its own client.

    Args:
        address: The server's address. The server may start later than the client. A list of
            addresses names the shards of one buffer, and every client must list them in one order.
        device: Where batches go, in one copy. The choices are those of `ReplayBuffer`.
        framework: "numpy", "torch" or "jax", as for `ReplayBuffer`.
        keys: A folder from `rollpack keygen`.
        insecure: Allows an address beyond loopback without keys.
        wait: Seconds to wait for a server to appear or come back. After that, a call raises
            `ConnectionError`. No write is lost, and the next call tries again.
    """

    def __init__(
        self,
        address: str | Sequence[str],
        *,
        device: object = None,
        framework: Framework | None = None,
        keys: Keys = None,
        insecure: bool = False,
        wait: float = 60,
    ) -> None:
        addresses: Sequence[Any] = address if isinstance(address, list | tuple) else [address]
        endpoints = [Endpoint(one, keys, insecure, wait) for one in addresses]
        self._target = Target(device, framework)
        self._core = _core.Remote(endpoints)
        self._is_sharded = len(endpoints) > 1
        self._reported_down: list[str] = []
        self._finalizer = weakref.finalize(self, _flush_and_close, self._core, os.getpid())
        self._queries: Queries | None = Queries(endpoints[0])
        self._fields: dict[str, Field] = {}  # Empty until the first add has been sent.
        self._stored_fields: dict[str, Field] = {}  # Empty until the first update.
        self._server_is_queue: bool | None = None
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
        """Like `ReplayBuffer.add`, but returns no ids. Stream numbers are private to this client.

        The first `add` asks the server for its fields, and waits briefly for the acknowledgement.
        Later calls wait for the server only while 32 writes or 32 MiB are unacknowledged. A durable
        server allows 512 writes.
        """
        timeout = optional_real("timeout", timeout)
        numbers = None if streams is None else integers("streams", streams)
        weights = None if priorities is None else _priorities(priorities)
        try_unconverted = self._fields and where is None and type(rows) is dict
        if try_unconverted and self._core.add(rows, numbers, weights, timeout, False):
            return
        fields, complete, sums_reward = self._fields, True, False
        roles = {}
        if not fields:
            description = self._core.describe(timeout)
            fields, complete, sums_reward = (
                description["fields"],
                description["complete"],
                description["sums_reward"],
            )
            if description["reward_field"]:
                roles["reward"] = description["reward_field"]
        rows = download(flat_rows(rows, fields))
        arrays, numbers, weights = apply_where(where, read_rows(rows, fields), numbers, weights)
        if not len(next(iter(arrays.values()))):
            return
        if not complete:
            fields = infer_fields(rows, arrays, fields, sums_reward, roles)
        if not self._fields:
            self._core.set_fields(fields)
        self._core.add(cast_rows(arrays, fields), numbers, weights, timeout, True)
        if not self._fields:
            # Wait briefly for the answer to the first add, so that a mistake that every add would
            # repeat, such as missing streams, raises here.
            with contextlib.suppress(TimeoutError):
                self._core.flush(
                    _FIRST_ANSWER_SECONDS
                    if timeout is None
                    else min(timeout, _FIRST_ANSWER_SECONDS)
                )
            self._fields = fields

    def update(self, ids: Any, fields: Mapping[str, Any]) -> None:
        """Like `ReplayBuffer.update`, and asynchronous like `add`."""
        if not self._stored_fields:
            self._core.flush(None)  # This client's first rows may be what sets the fields.
            description = self._core.describe(None)
            if not description["complete"]:
                raise ValueError("ids: no row has been added yet")
            self._stored_fields = description["fields"]
        numbers, own, arrays = read_update(ids, fields, self._stored_fields)
        if len(numbers):
            self._core.update(numbers, own, arrays)

    def update_priorities(self, ids: Any, priorities: Any) -> None:
        """Like `ReplayBuffer.update_priorities`. An id that the server never issued is skipped."""
        both = download({"ids": ids, "priorities": priorities})
        self._core.update_priorities(integers("ids", both["ids"]), _priorities(both["priorities"]))

    def flush(self, timeout: float | None = None) -> None:
        """Waits until the server has stored all of this client's writes.

        They are then in the server's memory. With `serve.durable`, they are on its disk too.
        """
        self._core.flush(optional_real("timeout", timeout))

    def _is_queue(self, timeout: float | None) -> bool:
        if self._server_is_queue is None:
            self._server_is_queue = self._core.describe(timeout)["is_queue"]
        return self._server_is_queue

    @property
    def shards_down(self) -> list[str]:
        """The addresses of the shards that the latest sample or `stats` has left out."""
        return self._core.shards_down()

    def _warn_of_shards(self) -> None:
        known, self._reported_down = self._reported_down, self.shards_down
        for address in self._reported_down:
            if address not in known:
                warnings.warn(
                    f"rollpack.Client: the shard {address} is down; samples come from the other "
                    "shards until it is back",
                    RuntimeWarning,
                    stacklevel=4,
                )

    def _take(self, size: int, beta: float | None, timeout: float | None, prefetch: int) -> Batch:
        fields, rows, starts, packed = self._core.sample(size, beta, timeout, prefetch)
        if self._is_sharded:
            self._warn_of_shards()
        block = ReceivedBlock(fields, rows, starts, packed, self._target)
        if self._layout is None or self._layout[0] is not fields:
            self._layout = (fields, BatchLayout(block, self._target))
        return Batch(block, self._layout[1], self._target.stream())

    def sample(
        self, size: int, *, timeout: float | None = None, beta: float | None = None
    ) -> Batch:
        """Like `ReplayBuffer.sample`."""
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
        """Yields batches until the server or its buffer closes, requesting `prefetch` ahead.

        Prefetched batches that a loop does not use go to this client's next call with the same
        `size` and `beta`. The client keeps about 16 such batches in all. Nothing is prefetched from
        a `Fifo` buffer.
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
        """Runs the server's policy on a batch of observations, without recording any step.

        Returns NumPy arrays: `action`, `policy_version`, the probabilities that the policy gave,
        and the policy's other outputs except `log_prob`.

        If the server has an `env.name`, a query waits for the first actor. Otherwise the server's
        first peer defines the action space, by an `action_mask` in `request` or else by `actions`,
        the number of discrete actions. No other caller needs `actions`.
        """
        if self._queries is None:
            raise ClosedError("the client is closed")
        self._core.check_process()
        count = None if actions is None else whole_number("actions", actions)
        return self._queries.ask(request, count, optional_real("timeout", timeout))

    def stats(self, timeout: float | None = None) -> dict[str, int]:
        """The counts of the server's buffer. After `flush`, they include this client's rows.

        With shards, each count is the sum over those that are up. `shards_down` counts the rest.
        """
        return self._core.describe(optional_real("timeout", timeout))["stats"]

    def close(self) -> None:
        """Flushes and disconnects. If flushing raises, the client stays open with its writes."""
        if self._queries is not None:
            self._core.flush(None)
            self._disconnect()

    def _disconnect(self) -> None:
        queries, self._queries = self._queries, None
        if queries is not None:
            queries.close()
        self._finalizer()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:  # The exception in flight matters more than any that flushing would raise.
            self._disconnect()

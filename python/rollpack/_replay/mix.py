"""One batch from several buffers."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rollpack._arrays.convert import Array, integers, reals
from rollpack._arrays.packed import download
from rollpack._batch import Batch, BatchLayout
from rollpack._buffer import ReplayBuffer
from rollpack._options import ClosedError, Field, optional_real, real_number, whole_number
from rollpack._replay.joined_batches import join


def _check_same(first: Mapping[str, Field], other: Mapping[str, Field]) -> None:
    for name in {**first, **other}:
        if first.get(name) != other.get(name):
            types = (
                f"{f.dtype}{list(f.shape)}" if (f := one.get(name)) else "missing"
                for one in (first, other)
            )
            raise ValueError(
                'field "{}": is {} in one buffer of the mix, and {} in another'.format(name, *types)
            )


class Mix:
    """Draws a fixed share of each batch from each of several buffers, such as demonstrations.

    Each buffer draws with its own sampler and window, and all must give the same fields. The rows
    come in the order of the buffers, and reach the first buffer's device in one copy.
    `batch.sources` says which buffer each row came from. `batch.probabilities` allows for the
    shares, and `batch.weights` are each buffer's own.

    Args:
        shares: A positive number for each buffer. Only their ratios matter. A share that is no
            whole number of rows is met on average.
    """

    def __init__(self, shares: Mapping[ReplayBuffer, float]) -> None:
        if not isinstance(shares, Mapping) or not all(isinstance(b, ReplayBuffer) for b in shares):
            raise TypeError("shares: expected a dict of a share for each rollpack.ReplayBuffer")
        amounts = np.array([real_number("shares", share) for share in shares.values()])
        if (amounts < 0).any() or not 0 < amounts.sum() < math.inf:
            raise ValueError(
                f"shares: got {amounts.tolist()}, expected 0 or more, with a sum above 0"
            )
        if any(buffer._is_queue for buffer in shares):
            raise ValueError(
                "shares: a Fifo would lose its rows if another buffer had none to give"
            )
        self._buffers = list(shares)
        self._shares = amounts / amounts.sum()
        self._owed = np.zeros(len(amounts))  # The fractions of rows that earlier batches rounded.
        self._fields: dict[int, dict[str, Field]] = {}  # Of each buffer's batches.
        self._layout: BatchLayout | None = None

    def _counts(self, size: int) -> Array:
        wanted = np.maximum(self._shares * size + self._owed, 0)
        ends = np.rint(wanted.cumsum() * size / wanted.sum()).astype(int)
        return np.asarray(np.diff(ends, prepend=0))

    def _draw(
        self, source: int, count: int, timeout: float | None, beta: float | None
    ) -> dict[str, Array]:
        batch = self._buffers[source]._sample_on_host(count, timeout, beta)
        if source not in self._fields:
            _check_same(next(iter(self._fields.values()), batch.fields()), batch.fields())
            self._fields[source] = batch.fields()
        arrays = {name: batch.array(i, False) for i, name in enumerate(self._fields[source])}
        arrays["@probabilities"] *= self._shares[source]
        return arrays | {"@sources": np.full(count, source, np.int32)}

    def sample(
        self, size: int, *, timeout: float | None = None, beta: float | None = None
    ) -> Batch:
        """Like `ReplayBuffer.sample`. It waits until each buffer that has a share has data.

        If one of them times out, the draws from those before it are not put back.
        """
        size = whole_number("size", size)
        if size < 1:
            raise ValueError(f"a batch needs a size of 1 or more, got {size}")
        timeout, beta = optional_real("timeout", timeout), optional_real("beta", beta)
        start, counts, parts = time.monotonic(), self._counts(size), []
        for source in np.flatnonzero(counts).tolist():
            left = timeout and max(timeout - (time.monotonic() - start), min(timeout, 0))
            parts.append(self._draw(source, int(counts[source]), left, beta))
        self._owed += self._shares * size - counts
        fields = next(iter(self._fields.values())) | {"@sources": Field((), "int32")}
        target = self._buffers[0]._target
        block = join(fields, parts, target, as_offsets=self._buffers[0]._as_offsets)
        self._layout = self._layout or BatchLayout(block, target)
        return Batch(block, self._layout, target.stream())

    def batches(
        self, size: int, *, timeout: float | None = None, beta: float | None = None
    ) -> Iterator[Batch]:
        """Yields batches until one of the buffers is closed. Nothing is prefetched."""
        try:
            while True:
                yield self.sample(size, timeout=timeout, beta=beta)
        except ClosedError:
            return

    def update_priorities(self, batch: Batch, priorities: Any) -> None:
        """Gives each row of `batch` its priority, in those buffers that are `Prioritized`."""
        given = download({"ids": batch.ids, "sources": batch.sources, "priorities": priorities})
        ids, sources = integers("ids", given["ids"]), integers("sources", given["sources"])
        values = reals("priorities", given["priorities"])
        if values.shape not in ((), ids.shape) or not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError(f"priorities: expected {len(ids)} finite values of 0 or more")
        for source, buffer in enumerate(self._buffers):
            if buffer._has_priorities and (own := sources == source).any():
                buffer.update_priorities(ids[own], np.broadcast_to(values, ids.shape)[own])

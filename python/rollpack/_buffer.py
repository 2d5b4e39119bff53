"""The replay buffer."""

import itertools
import os
import secrets
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from rollpack import _core
from rollpack._arrays.convert import integers, reals
from rollpack._arrays.downloads import Description, Download, PendingIds, is_on_gpu
from rollpack._arrays.gpus import buffer_target, release_torch_cache
from rollpack._arrays.nests import flatten, joined
from rollpack._arrays.packed import ReceivedBlock
from rollpack._arrays.ragged import is_length
from rollpack._arrays.rows import (
    apply_where,
    cast_rows,
    flat_rows,
    in_order,
    infer_fields,
    read_rows,
    read_update,
)
from rollpack._arrays.target import Framework, Target
from rollpack._batch import Batch, BatchLayout
from rollpack._batches import Batches, checked_sizes
from rollpack._options import (
    ClosedError,
    Field,
    Hindsight,
    RateLimit,
    Sampler,
    Window,
    checked_fields,
    optional_real,
    real_number,
    whole_number,
)
from rollpack._replay import data_sets, pickles
from rollpack._replay.hindsight import Relabeler
from rollpack._replay.joined_batches import join

if TYPE_CHECKING:
    from typing import Self

Route = Literal["auto", "staged", "mapped", "resident"]
Ragged = Literal["padded", "offsets"]
PathName = str | os.PathLike[str]


def _make_room_for_mirror(target: Target, route: Route) -> None:
    """Frees PyTorch's cached GPU memory if the route may keep a mirror of the store on the GPU.

    Such a route looks at the GPU's free memory, and PyTorch's cache counts as used.
    """
    if route in ("auto", "resident"):
        release_torch_cache(target)


def _checked_roles(roles: Mapping[str, Any]) -> dict[str, str]:
    if not isinstance(roles, Mapping):
        raise TypeError(f"roles: got {type(roles).__name__}, expected a dict of field names")
    names = {role: "" if name is None else joined(name) for role, name in roles.items()}
    for role, name in names.items():
        if not isinstance(role, str) or not isinstance(name, str):
            raise TypeError(f"roles: got {role!r}: {name!r}, expected a role and a field's name")
    return names


class ReplayBuffer:
    """Stores rows, samples them, and delivers each batch to a device in one copy.

    Any number of threads may use a buffer. Bad arguments raise `ValueError` or `TypeError` and
    change nothing. A call that waits releases the GIL and can be interrupted with Ctrl-C. It raises
    `TimeoutError` after `timeout` seconds (`None` waits for ever), and `ClosedError` if the buffer
    is closed.

    Args:
        capacity: The maximum number of rows. `MemoryError` is raised as soon as that many rows are
            known not to fit, which may be at the first `add`.
        fields: A `Field` by name. Fields that are left out are inferred from the first `add`, with
            float64 stored as float32. `next_X` inherits the Field of `X`, and is not stored twice
            where it equals `X` in the stream's next row.
        sampler: `Uniform()` (the default), `Prioritized(...)`, `Epochs()`, `Recent(...)` or
            `Fifo()`.
        window: `NStep(...)`, `Sequence(...)`, `Rollout(...)`, `Hindsight(...)`, or `None` for
            single rows.
        limiter: A `RateLimit`, or `None`.
        device: Where batches go: "cpu", "cuda", "cuda:N", "auto" or a `torch.device`.
        framework: "numpy", "torch" or "jax". The default is PyTorch if a device is given, and
            otherwise NumPy. With JAX, `device` may be a `jax.Device`, and defaults to JAX's.
        route: How batches reach a GPU; every route gives the same bytes. "staged" gathers the rows
            on the host and copies them once, "mapped" has a kernel read the rows from pinned host
            memory, and "resident" keeps a mirror of the stored rows on the GPU. "auto" picks a
            route, which `stats()["route"]` reports.
        gather_threads: The maximum number of threads that gather a large batch on the host. 0 means
            half the cores, but at least 2 and at most 8.
        seed: The sampler's random seed. `None` takes one from the system. A copy of the buffer in
            a child process draws differently from its parent.
        eviction: "oldest", or "reservoir" to keep a uniform sample of all rows ever added.
        roles: The field that has each role, where its name does not say so. The roles are "reward",
            "terminated", "truncated", "done", "desired_goal", and any "next_X" for a successor.
            `None` says that no field has the role.
        path: A folder. The rows then live in a nameless file there, and may exceed the memory.
        reserve_frames: Makes room for `capacity` rows even if no row shares a frame with another.
        ragged: How samples hold fields of varying length: "padded", or "offsets" for the rows'
            values end to end. See `Batch.unpadded`.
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
        seed: int | None = 0,
        eviction: Literal["oldest", "reservoir"] = "oldest",
        roles: Mapping[str, Any] | None = None,
        path: PathName | None = None,
        reserve_frames: bool = False,
        ragged: Ragged = "padded",
    ) -> None:
        target = buffer_target(device, framework)
        seed = secrets.randbits(64) if seed is None else seed
        core = _core.Buffer.create(
            capacity=whole_number("capacity", capacity),
            fields=checked_fields({} if fields is None else fields),
            sampler=sampler,
            window=window,
            limiter=limiter,
            device=target.device,
            seed=(seed if type(seed) is int else whole_number("seed", seed)) % 2**64,
            route=str(route),
            gather_threads=whole_number("gather_threads", gather_threads),
            eviction=str(eviction),
            roles=_checked_roles({} if roles is None else roles),
            path=os.fsencode(path or ""),
            reserve_frames=bool(reserve_frames),
        )
        reward = window.reward if isinstance(window, Hindsight) else None
        self._attach(
            core,
            target,
            route=route,
            gather_threads=gather_threads,
            store_path=path,
            reward=reward,
            ragged=ragged,
        )

    def _attach(self, core: _core.Buffer, target: Target, **options: Any) -> None:
        """`options` are the arguments of `load` that `target` does not cover."""
        of_subclass, about = set(vars(self)), core.describe()
        if about["is_hindsight"] != callable(options["reward"]):
            raise TypeError(
                "reward: a buffer needs this function if, and only if, it has Hindsight"
            )
        if options["ragged"] not in (("padded",) if target.is_jax else ("padded", "offsets")):
            raise ValueError(
                f'ragged: got {options["ragged"]!r}, expected "padded" or, without JAX, "offsets"'
            )
        self._core = core
        self._route = options["route"]
        self._target = target
        self._load_options = options | target.arguments()
        self._layouts: dict[str, BatchLayout] = {}
        self._capacity, self._roles = about["capacity"], about["roles"]
        self._is_queue, self._has_priorities = about["is_queue"], about["has_priorities"]
        self._sums_reward = about["is_nstep"] or about["is_hindsight"]
        self._relabeler = Relabeler(options["reward"]) if about["is_hindsight"] else None
        self._as_offsets = options["ragged"] == "offsets"
        self._finishes_in_python = self._as_offsets or about["is_hindsight"]
        self._thread_local = threading.local()
        self._server_failures: list[Callable[[], BaseException | None]] = []
        self._spawned_copies = itertools.count()
        # The known fields, and whether they are complete. A single attribute, so that threads that
        # race to the first add never see a mismatched pair.
        self._field_state = (about["fields"], about["complete"])
        self._own_names = {"_own_names", *vars(self)} - of_subclass

    def _before_fields_are_set(self) -> None:
        # The "auto" route never mirrors a Fifo buffer on the GPU.
        if not self._field_state[1] and not (self._is_queue and self._route == "auto"):
            _make_room_for_mirror(self._target, self._route)

    def _read_fields(self) -> None:
        about = self._core.describe()
        self._field_state = (about["fields"], about["complete"])

    def _stored_fields(self) -> dict[str, Field]:
        if not self._field_state[1]:
            self._read_fields()  # A server may have set the fields from its peers' rows.
        return self._field_state[0]

    @classmethod
    def load(
        cls,
        path: PathName,
        *,
        device: object = None,
        framework: Framework | None = None,
        route: Route = "auto",
        gather_threads: int = 0,
        store_path: PathName | None = None,
        reward: Callable[..., Any] | None = None,
        ragged: Ragged = "padded",
    ) -> "Self":
        """Loads a buffer that `save` wrote. Sampling continues exactly as it would have.

        Every stream starts anew, so new rows never join an episode that was unfinished at the save.
        A file that is damaged, or in a newer format, raises `ValueError`. `store_path` is the
        constructor's `path`. A buffer with `Hindsight` needs its `reward`, as no file holds code.
        """
        buffer = cls.__new__(cls)
        buffer._load(
            path,
            device,
            framework,
            route=route,
            gather_threads=gather_threads,
            store_path=store_path,
            reward=reward,
            ragged=ragged,
        )
        return buffer

    def _load(
        self, path: PathName, device: object, framework: Framework | None, **options: Any
    ) -> None:
        target, route = buffer_target(device, framework), options["route"]
        threads = whole_number("gather_threads", options["gather_threads"])
        _make_room_for_mirror(target, route)
        store_path = os.fsencode(options["store_path"] or "")
        core = _core.Buffer.load(os.fsencode(path), target.device, str(route), threads, store_path)
        self._attach(core, target, **options)

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        fields: Mapping[str, Field] | None = None,
        *,
        streams: Any = 0,
        priorities: Any = None,
        capacity: int | None = None,
        **options: Any,
    ) -> "Self":
        """Makes a buffer that holds an offline data set.

        Args:
            arrays: As for `add`. They are read in pieces, so they may be memory maps or in HDF5.
            fields: As for the constructor.
            streams: As for `add`. By default, the episodes follow one another.
            priorities: As for `add`.
            capacity: By default, the number of rows. More leaves room for online data.
            **options: For the constructor. `reserve_frames` is on unless a field is stacked.
        """
        flat, declared = flatten(arrays), checked_fields(fields or {})
        count = data_sets.count_rows(flat)
        if capacity is not None and capacity < count:
            raise ValueError(f"capacity: {capacity} cannot hold the {count} rows of the data set")
        options.setdefault("reserve_frames", not any(field.stack for field in declared.values()))
        buffer = cls(capacity or count, declared, **options)
        data_sets.fill(buffer, flat, streams, priorities)
        return buffer

    def __getstate__(self) -> dict[str, Any]:
        return pickles.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickles.restore(self, state)

    @property
    def capacity(self) -> int:
        """The maximum number of rows."""
        return self._capacity

    @property
    def fields(self) -> dict[str, Field]:
        """The fields known so far. After the first `add`, these are all the fields."""
        stored = self._stored_fields()
        return {name: field for name, field in stored.items() if not is_length(name, stored)}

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

        If any array is a PyTorch tensor on a GPU, the arrays are downloaded together, after the
        work on the current CUDA stream. `add` does not wait for that download, but reading the
        returned ids does, and so does `flush`. A bad value in such a tensor raises from the next
        call on the buffer.

        Args:
            rows: For each field, an array whose axis 0 is the row; or the values of a single row. A
                value that its field cannot hold exactly is an error, except that float64 is rounded
                to float32. Mappings may be nested. A field of varying length takes a list with an
                array for each row.
            streams: For each row, the number of the environment that the row came from; or a single
                number if the rows are one trajectory. Required to add several rows to a buffer that
                has a window or a stacked field.
            where: A boolean for each row. Rows marked false are left out, and get no id.
            priorities: A priority for each row, or a single priority for all. The default is the
                highest priority so far.
            timeout: Seconds to wait for room in a full `Fifo`, for the limiter or for the GPU.
        """
        timeout = None if timeout is None else real_number("timeout", timeout)
        if is_on_gpu(streams) or is_on_gpu(priorities) or is_on_gpu(where):
            rows = flat_rows(rows, self._field_state[0])
            return self._add_from_gpu(rows, (streams, priorities, where), timeout)
        numbers = None if streams is None else integers("streams", streams)
        weights = None if priorities is None else reals("priorities", priorities)
        if where is None and type(rows) is dict:
            ids = self._core.add(rows, numbers, weights, timeout, False)
            if ids is not None:
                return PendingIds(ids) if isinstance(ids, _core.FutureIds) else ids
        fields, complete = self._field_state
        rows = flat_rows(rows, fields)
        if any(map(is_on_gpu, rows.values())):
            return self._add_from_gpu(rows, (numbers, weights, where), timeout)

        arrays = read_rows(rows, fields)
        arrays, numbers, weights = apply_where(where, arrays, numbers, weights)
        if not complete:
            if not len(next(iter(arrays.values()))):
                return np.empty(0, np.int64)  # No dtype can be inferred from an empty list.
            fields = infer_fields(rows, arrays, fields, self._sums_reward, self._roles)
            cast = cast_rows(arrays, fields)
            self._before_fields_are_set()
            self._core.set_fields(fields, cast, numbers, weights)
            self._read_fields()
            # Another thread set the fields first.
            if list(self._field_state[0].items()) != list(fields.items()):
                return self.add(arrays, numbers, priorities=weights, timeout=timeout)
        else:
            cast = cast_rows(arrays, fields)
        ids = self._core.add(cast, numbers, weights, timeout, True)
        assert isinstance(ids, np.ndarray)
        return ids

    def _add_from_gpu(
        self, rows: Mapping[str, Any], extras: tuple[Any, Any, Any], timeout: float | None
    ) -> NDArray[np.int64] | PendingIds:
        fields, complete = self._field_state
        download = Download(*rows.values(), *extras)
        arrays = read_rows(rows, fields, download.read)
        count = len(next(iter(arrays.values())))
        if not complete:
            if not count:
                return np.empty(0, np.int64)
            fields = infer_fields(rows, arrays, fields, self._sums_reward, self._roles)
        described: list[Description | None] = [
            download.describe(array) for array in in_order(arrays, fields)
        ]
        for what, value in zip(("streams", "priorities", "where"), extras, strict=True):
            described.append(None if value is None else download.per_row(what, value, count))
        if not complete:
            self._before_fields_are_set()
            self._core.set_fields_from(fields, count, described)
            self._read_fields()  # Another thread may have set the fields first.
            return self._add_from_gpu(arrays, extras, timeout)
        return PendingIds(
            self._core.add_from(download.device, download.stream, count, described, timeout)
        )

    def close_stream(self, stream: int, *, truncate: bool = False) -> None:
        """Ends a stream in mid-episode. Later rows with that stream number start a new episode.

        With `truncate`, the stream's last rows complete shorter windows, as after truncation.
        Otherwise their windows are abandoned, and `stats` counts the rows.
        """
        end = self._core.truncate_stream if truncate else self._core.close_stream
        end(whole_number("stream", stream))

    def _wrap(self, core: _core.Batch | ReceivedBlock, stream: int, kind: str = "sample") -> Batch:
        layout = self._layouts.get(kind)
        if layout is None:
            layout = self._layouts[kind] = BatchLayout(core, self._target)
        return Batch(core, layout, stream)

    def sample(
        self, size: int, *, timeout: float | None = None, beta: float | None = None
    ) -> Batch:
        """Waits for data, and returns a batch of `size` rows or windows.

        `beta` overrides the beta of a `Prioritized` sampler for this call. After `close`, a `Fifo`
        buffer returns the data that remains.
        """
        if type(size) is not int or size.bit_length() > 62:
            size = whole_number("size", size)
        timeout, beta = optional_real("timeout", timeout), optional_real("beta", beta)
        if self._is_queue:
            self._return_prefetched()
        stream = self._target.stream()
        if self._finishes_in_python:
            return self._wrap(self._send(self._sample_on_host(size, timeout, beta)), stream)
        try:
            return self._wrap(self._core.sample(size, stream, timeout, beta), stream)
        except MemoryError:
            if not release_torch_cache(self._target):
                raise
            return self.sample(size, timeout=timeout, beta=beta)
        except InterruptedError:
            pass
        raise self._server_failure()

    def _sample_on_host(self, size: int, timeout: float | None, beta: float | None) -> _core.Batch:
        try:
            batch = self._core.sample_on_host(size, timeout, beta)
        except InterruptedError:
            raise self._server_failure() from None
        if self._relabeler is not None:
            self._relabeler.fill_rewards(self._core, batch)
        return batch

    def _send(self, on_host: _core.Batch) -> _core.Batch | ReceivedBlock:
        if self._target.device == "cpu" and not self._as_offsets:
            return on_host
        fields = on_host.fields()
        arrays = {name: on_host.array(i, False) for i, name in enumerate(fields)}
        return join(fields, [arrays], self._target, as_offsets=self._as_offsets)

    def _server_failure(self) -> BaseException:
        """The error to raise when the failure of a `Server` has interrupted sampling."""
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
        """Yields batches until the buffer is closed. A `Fifo` buffer is drained first.

        Another thread gathers and copies up to `prefetch` batches while the caller works. A `Fifo`
        buffer takes the prefetched batches back when the iterator is closed or dropped, or when the
        thread that used the iterator calls `sample` or starts another loop. A buffer with
        `Hindsight` or `ragged="offsets"` prefetches nothing, because Python finishes its batches.
        """
        size, prefetch = checked_sizes(size, prefetch)
        prefetch = 0 if self._finishes_in_python else prefetch
        timeout, beta = optional_real("timeout", timeout), optional_real("beta", beta)

        def start() -> _core.Prefetcher | None:
            self._return_prefetched()
            return _core.Prefetcher(self._core, size, prefetch, beta) if prefetch else None

        def take(iterator: Batches, prefetcher: _core.Prefetcher | None) -> Batch:
            if prefetcher is None:
                return self.sample(size, timeout=timeout, beta=beta)
            if self._is_queue:
                self._thread_local.iterator = weakref.ref(iterator)
            stream = self._target.stream()
            try:
                return self._wrap(prefetcher.next(stream, timeout), stream)
            except MemoryError:
                iterator.close()  # The prefetch thread has ended; `next` starts another.
                if not release_torch_cache(self._target):
                    raise
                return next(iterator)
            except InterruptedError:
                pass
            raise self._server_failure()

        return Batches(start, take)

    def _return_prefetched(self) -> None:
        """Returns to the Fifo what this thread's last `batches` loop prefetched, to keep order."""
        reference = vars(self._thread_local).pop("iterator", None)
        if reference and (iterator := reference()) is not None:
            iterator.close()

    def get(self, ids: Any) -> Batch:
        """Returns the rows with these ids as they were added, without applying the window.

        An id whose row has left the buffer raises `ValueError`.
        """
        stream = self._target.stream()
        try:
            return self._wrap(self._core.get(integers("ids", ids), stream), stream, "get")
        except MemoryError:
            if not release_torch_cache(self._target):
                raise
            return self.get(ids)

    def update_priorities(self, ids: Any, priorities: Any) -> None:
        """Sets a priority for each id, or a single priority for all the ids.

        Priorities must be finite and not negative. Ids whose rows have left the buffer are skipped,
        and counted in `stats()["stale_updates"]`. Tensors on a GPU are downloaded asynchronously,
        as in `add`: sampling uses the old priorities until the new ones arrive.
        """
        if not (is_on_gpu(ids) or is_on_gpu(priorities)):
            self._core.update_priorities(integers("ids", ids), reals("priorities", priorities))
            return
        download = Download(ids, priorities)
        rows = download.per_row("ids", ids)
        values = download.per_row("priorities", priorities, rows[1])
        self._core.update_priorities_from(download.device, download.stream, rows, values)

    def update(self, ids: Any, fields: Mapping[str, Any]) -> None:
        """Rewrites some fields of stored rows. `fields` is as the rows of `add`, one for each id.

        The values of a single row, with no axis of rows, go to all the ids.

        Rows that have left the buffer are skipped, as in `update_priorities`. Batches that were
        drawn or prefetched earlier keep the old values. With a window, end flags cannot be updated.
        The call waits for tensors on a GPU.
        """
        stored = self._stored_fields()
        if not self._field_state[1]:
            raise ValueError("ids: no row has been added yet")
        self._core.update(*read_update(ids, fields, stored))

    def ids(self) -> NDArray[np.int64]:
        """The ids of the stored rows, oldest first."""
        return self._core.ids()

    def episodes(self) -> list[NDArray[np.int64]]:
        """The ids of each stored episode's rows, in the order in which the episodes began.

        An episode may have lost its first rows, or be unfinished. An `add` of several rows must
        have named their `streams`. A `Fifo` and a reservoir do not keep episodes.
        """
        return self._core.episodes()

    def remove(self, ids: Any) -> None:
        """Removes those of the rows that are still stored. A `Fifo` refuses this.

        A window that reaches a removed row now ends before it, and a `Rollout` that holds one is
        dropped. Except in a reservoir, a row's place is reused once all older rows have left.
        """
        self._core.remove(integers("ids", ids))

    def clear(self) -> None:
        """Removes all rows. The fields stay, and no id is used again."""
        self._return_prefetched()
        self._core.clear()

    def flush(self) -> None:
        """Waits for the rows and priorities that are still being downloaded from a GPU."""
        self._core.flush()

    def save(self, path: PathName) -> None:
        """Writes the buffer to `path`, replacing any file there atomically.

        Saving makes no second copy of the rows in memory. Calls that add, sample or update wait
        until it ends, or until their timeout.
        """
        self._core.save(os.fsencode(path))

    def stats(self) -> dict[str, Any]:
        """Calls `flush`, and returns counts of what was added, sampled and lost.

        docs/replay.md lists the keys.
        """
        self._core.flush()
        return {"capacity": self._capacity, **self._core.stats()}

    def close(self) -> None:
        """Wakes every waiting call and refuses new rows. `save`, `get` and `stats` still work."""
        self._core.close()

    def __len__(self) -> int:
        """The number of rows held or still being downloaded. Never waits for a download."""
        now = self._core.stats()
        return int(min(now["size"] + now["arriving"], self._capacity))

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

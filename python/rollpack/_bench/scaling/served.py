"""What durability and sharding cost a served buffer."""

import contextlib
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rollpack._bench.service.benchmark import start_server
from rollpack._bench.workloads import WORKLOADS, Step
from rollpack._client import Client

# Rows in a call.
_SIZES = [("control", 256), ("control", 4096), ("holdem", 256), ("atari", 32)]


def _messages(quick: bool) -> Iterator[tuple[dict[str, Any], Step, int]]:
    """For each size: its description, its rows, and how many calls make a round."""
    for name, count in _SIZES[:1] if quick else _SIZES:
        steps = list(
            itertools.islice(
                itertools.cycle(WORKLOADS[name].steps()), count // WORKLOADS[name].envs
            )
        )
        rows = {field: np.concatenate([step[field] for step in steps]) for field in steps[0]}
        size = sum(array.nbytes for array in rows.values())
        yield (
            {"rows": name, "count": count, "bytes": size},
            rows,
            (2**20 if quick else 2**27) // size,
        )


def _medians(
    calls: Mapping[str, Callable[[], None]], clock: Callable[[], float], quick: bool
) -> dict[str, float]:
    """The seconds of each call: the median of rounds in which the calls take turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(2 if quick else 8):
        for name, call in calls.items():
            start = clock()
            call()
            times[name].append(clock() - start)
    return {name: statistics.median(took[1:]) for name, took in times.items()}


def _adds(client: Client, rows: Step, calls: int, streams: Any = None) -> Callable[[], None]:
    def add() -> None:
        for _ in range(calls):
            client.add(rows, streams)
        client.flush()

    return add


def _samples(client: Client, count: int, calls: int) -> Callable[[], None]:
    batches = client.batches(count, prefetch=4)

    def sample() -> None:
        for batch in itertools.islice(batches, calls):
            list(batch.values())

    return sample


def _disk_writes(path: Path, size: int, calls: int) -> Callable[[], None]:
    """Appends the same bytes to a file, with one sync for all of them."""
    message = os.urandom(size)

    def write() -> None:
        with path.open("ab", buffering=0) as file:
            for _ in range(calls):
                file.write(message)
            os.fdatasync(file.fileno())

    return write


def measure_durable(folder: Path | None, quick: bool) -> Iterator[dict[str, Any]]:
    """MB a second into a plain server, into a durable one, and onto the disk that has `folder`."""
    for about, rows, calls in _messages(quick):
        with tempfile.TemporaryDirectory(dir=folder) as at, contextlib.ExitStack() as stack:
            work = {"disk": _disk_writes(Path(at, "disk"), about["bytes"], calls)}
            for name, key in (("plain", "serve.durable=false"), ("durable", "serve.durable=true")):
                address = stack.enter_context(
                    start_server(calls * about["count"], Path(at, name), key)
                )
                work[name] = _adds(stack.enter_context(Client(address)), rows, calls)
            seconds = _medians(work, time.perf_counter, quick)
        yield about | {name: calls * about["bytes"] / took / 1e6 for name, took in seconds.items()}


def measure_shards(quick: bool) -> Iterator[dict[str, Any]]:
    """The client's CPU time for each row, in nanoseconds, with one server and with four."""
    for about, rows, calls in _messages(quick):
        count = about["count"]
        with tempfile.TemporaryDirectory() as at, contextlib.ExitStack() as stack:
            clients = {}
            for name, shards in (("one", 1), ("four", 4)):
                folders = (Path(at, f"{name}-{i}") for i in range(shards))
                servers = (start_server(calls * count // shards, folder) for folder in folders)
                clients[name] = stack.enter_context(Client(list(map(stack.enter_context, servers))))
            works = {
                "add": {name: _adds(one, rows, calls) for name, one in clients.items()},
                "add by stream": {
                    name: _adds(one, rows, calls, np.arange(count)) for name, one in clients.items()
                },
                "sample": {name: _samples(one, count, calls) for name, one in clients.items()},
            }
            for call, work in works.items():
                seconds = _medians(work, time.process_time, quick)
                each = {name: 1e9 * took / (calls * count) for name, took in seconds.items()}
                yield about | {"call": call} | each

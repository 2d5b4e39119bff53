"""`rollpack bench service`: a served buffer on loopback, beside bare ZeroMQ and Reverb."""

import contextlib
import importlib
import importlib.util
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rollpack._bench.table import format_table
from rollpack._bench.workloads import WORKLOADS, Step
from rollpack._client import Client
from rollpack._programs import FAILED, CommandError

_ROWS = {"control": 256, "holdem": 256, "atari": 32}  # In a message.
_CALLS = ("insert", "sample")


class _Served:
    def __init__(self, client: Client, rows: Step, count: int) -> None:
        self._client, self._rows = client, rows
        self._batches = client.batches(count, prefetch=8)

    def insert(self, count: int) -> None:
        for _ in range(count):
            self._client.add(self._rows)
        self._client.flush()

    def sample(self, count: int) -> None:
        for batch in itertools.islice(self._batches, count):
            list(batch.values())


@contextlib.contextmanager
def _serve(capacity: int, folder: Path) -> Iterator[Client]:
    command = [sys.executable, "-m", "rollpack", "serve", "buffer", f"buffer.capacity={capacity}"]
    command += ["--listen", "tcp://127.0.0.1:0", "--out", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (greeting := server.stdout.readline()):
                raise CommandError("the server did not start", FAILED)
            with Client(greeting.split()[-1]) as client:
                yield client
        finally:
            server.kill()


def _rates(calls: dict[str, Callable[[int], None]], count: int, rounds: int) -> dict[str, float]:
    """Messages a second: the median of rounds in which the contenders take turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call(count)
            times[name].append(time.perf_counter() - start)
    return {name: count / statistics.median(took[1:]) for name, took in times.items()}


def _reverb(python: Path, rows: Step, capacity: int, seconds: float, folder: Path) -> Any:
    np.savez(folder / "rows.npz", allow_pickle=False, **rows)
    script = Path(__file__).with_name("reverb_peer.py")
    # Reverb's server listens on every interface, so it gets a network with loopback alone.
    alone = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    command = [*alone, python, "-I", script, folder / "rows.npz", str(capacity), str(seconds)]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CommandError(f"Reverb failed: {done.stderr.strip().splitlines()[-1:]}", FAILED)
    return json.loads(done.stdout)


def _measure(name: str, reverb: Path | None, quick: bool) -> Iterator[dict[str, Any]]:
    count, workload = _ROWS[name], WORKLOADS[name]
    steps = workload.steps()[: count // workload.envs]
    rows = {field: np.concatenate([step[field] for step in steps]) for field in steps[0]}
    size = sum(array.nbytes for array in rows.values())
    messages = (2**22 if quick else 2**29) // size + 4  # The store holds as many as a round moves.
    open_bare = importlib.import_module("rollpack._bench.bare_zeromq").open_bare
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as stack:
        client = stack.enter_context(_serve(messages * count, Path(temporary)))
        contenders = {
            "rollpack": _Served(client, rows, count),
            "zeromq": stack.enter_context(open_bare(size, copy=True)),
            "zeromq_no_copy": stack.enter_context(open_bare(size, copy=False)),
        }
        rates = {
            call: _rates(
                {who: getattr(one, call) for who, one in contenders.items()},
                messages,
                1 if quick else 7,
            )
            for call in _CALLS
        }
        stack.close()
        theirs = (
            _reverb(reverb, rows, messages * count, 0.2 if quick else 4, Path(temporary))
            if reverb
            else {}
        )
    for call in _CALLS:
        rates[call] |= {f"reverb_{items}": each[call] for items, each in theirs.items()}
        speeds = {who: rate * size / 1e6 for who, rate in rates[call].items()}
        yield {"rows": name, "count": count, "bytes": size, "call": call, "mb_per_s": speeds}


def bench_service(reverb: Path | None, quick: bool) -> dict[str, Any]:
    """Prints a table, and returns its figures. `reverb` is a Python that has that package."""
    if importlib.util.find_spec("zmq") is None:
        raise CommandError("this needs pyzmq, which pip install 'rollpack[bench]' adds", FAILED)
    results = [result for name in _ROWS for result in _measure(name, reverb, quick)]
    table = [["rows", "a message", "call", *results[0]["mb_per_s"], "of zeromq", "of no_copy"]]
    for result in results:
        speeds = result["mb_per_s"]
        shares = [
            f"{speeds['rollpack'] / speeds[bare]:.0%}" for bare in ("zeromq", "zeromq_no_copy")
        ]
        figures = [f"{speed:,.0f}" for speed in speeds.values()]
        table.append([result["rows"], f"{result['bytes']:,} B", result["call"], *figures, *shares])
    print(f"MB a second over TCP on loopback, from one Python client\n{format_table(table)}")
    return {"results": results}

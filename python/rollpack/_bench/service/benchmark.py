"""`rollpack bench service`: a served buffer on loopback, beside bare ZeroMQ and Reverb."""

import contextlib
import functools
import importlib.util
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rollpack._bench.failures import Failures
from rollpack._bench.peer_programs import peer_report
from rollpack._bench.service.bare_zeromq import BareClient, open_bare
from rollpack._bench.table import format_table
from rollpack._bench.workloads import WORKLOADS, Step
from rollpack._client import Client
from rollpack._run.programs import FAILED, CommandError

_ROWS = {"control": 256, "holdem": 256, "atari": 32}  # Rows in a message.
_CALLS = ("insert", "sample")
_BARE = {"zeromq": True, "zeromq_no_copy": False}  # Whether senders copy.


class _ServedBuffer:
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
def start_server(capacity: int, folder: Path, *keys: str) -> Iterator[str]:
    """Runs `rollpack serve`, and yields its address."""
    command = [sys.executable, "-m", "rollpack", "serve", "buffer", f"buffer.capacity={capacity}"]
    command += [*keys, "--listen", "tcp://127.0.0.1:0", "--out", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (first_line := server.stdout.readline()):
                raise CommandError("the server did not start", FAILED)
            yield first_line.split()[-1]
        finally:
            server.kill()


def _seconds(call: Callable[[int], None], count: int) -> float:
    start = time.perf_counter()
    call(count)
    return time.perf_counter() - start


def _rates(
    calls: dict[str, Callable[[int], None]], count: int, rounds: int, failures: Failures
) -> dict[str, float]:
    """Messages a second for each call: the median of rounds in which the calls take turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name in list(times):
            if took := failures.attempt(name, functools.partial(_seconds, calls[name], count)):
                times[name].append(took)
            else:
                del times[name]
    return {name: count / statistics.median(took[1:]) for name, took in times.items()}


def _reverb(python: Path, rows: Step, capacity: int, seconds: float, folder: Path) -> Any:
    np.savez(folder / "rows.npz", allow_pickle=False, **rows)
    script = Path(__file__).with_name("reverb_peer.py")
    # Reverb's server listens on every interface, so it gets a network with loopback alone.
    isolate = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    command = [*isolate, python, "-I", script, folder / "rows.npz", str(capacity), str(seconds)]
    return peer_report(list(map(str, command)), ["rows", "messages"])


def _measure(
    name: str, reverb: Path | None, quick: bool, failures: Failures
) -> Iterator[dict[str, Any]]:
    count, workload = _ROWS[name], WORKLOADS[name]
    steps = workload.steps()[: count // workload.envs]
    rows = {field: np.concatenate([step[field] for step in steps]) for field in steps[0]}
    size = sum(array.nbytes for array in rows.values())
    # Messages in a round. The buffer holds exactly one round's rows.
    messages = (2**22 if quick else 2**29) // size + 4
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as stack:
        address = stack.enter_context(start_server(messages * count, Path(temporary)))
        client = stack.enter_context(Client(address))
        clients: dict[str, _ServedBuffer | BareClient] = {
            "rollpack": _ServedBuffer(client, rows, count)
        }
        for who, copy in _BARE.items():
            start = functools.partial(stack.enter_context, open_bare(size, copy))
            if bare := failures.attempt(who, start):
                clients[who] = bare
        rates = {
            call: _rates(
                {who: getattr(one, call) for who, one in clients.items()},
                messages,
                1 if quick else 7,
                failures,
            )
            for call in _CALLS
        }
        stack.close()
        theirs: dict[str, Any] = {}
        if reverb:
            settings = rows, messages * count, 0.2 if quick else 4, Path(temporary)
            theirs = failures.attempt("Reverb", lambda: _reverb(reverb, *settings)) or {}
    for call in _CALLS:
        rates[call] |= {f"reverb_{items}": each[call] for items, each in theirs.items()}
        speeds = {who: rate * size / 1e6 for who, rate in rates[call].items()}
        yield {"rows": name, "count": count, "bytes": size, "call": call, "mb_per_s": speeds}


def bench_service(reverb: Path | None, quick: bool) -> dict[str, Any]:
    """Prints a table, and returns its figures. `reverb` is a Python that has that package."""
    if importlib.util.find_spec("zmq") is None:
        raise CommandError("this needs pyzmq, which pip install 'rollpack[bench]' adds", FAILED)
    failures = Failures()
    results = [result for name in _ROWS for result in _measure(name, reverb, quick, failures)]
    columns = list(results[0]["mb_per_s"])
    table = [["rows", "a message", "call", *columns, "of zeromq", "of no_copy"]]
    for result in results:
        speeds = result["mb_per_s"]
        shares = [
            f"{speeds['rollpack'] / speeds[bare]:.0%}" if bare in speeds else "-" for bare in _BARE
        ]
        figures = [f"{speeds[who]:,.0f}" if who in speeds else "-" for who in columns]
        table.append([result["rows"], f"{result['bytes']:,} B", result["call"], *figures, *shares])
    print(f"MB a second over TCP on loopback, from one Python client\n{format_table(table)}")
    return {"results": results, "failed_peers": failures.errors}

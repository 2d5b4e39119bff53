"""Serves the newest figures of a metrics.jsonl to Prometheus (docs/scaling.md).

    python -m rollpack._run.prometheus HOST PORT FILE

Prints the port that it listens on, or why it cannot listen.
"""

import json
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

_COUNTER, _GAUGE = CounterMetricFamily, GaugeMetricFamily
# Each has a name, a kind, a path in a line of metrics, and a description. Where the path leads to a
# table, a label's name follows.
_METRICS: list[tuple[Any, ...]] = [
    ("steps_received", _COUNTER, "ledger.received", "Steps that actors have sent"),
    ("steps_stored", _COUNTER, "ledger.stored", "Steps that have entered the buffer"),
    ("steps_trained", _COUNTER, "ledger.trained", "Steps that have entered training"),
    ("steps_pending", _GAUGE, "ledger.pending", "Steps that wait in the queue"),
    ("steps_discarded", _COUNTER, "ledger.discarded", "Steps lost before the buffer", "reason"),
    ("steps_dropped", _COUNTER, "ledger.dropped", "Stored steps never trained on", "reason"),
    ("steps_per_second", _GAUGE, "steps_per_second", "Steps that enter training a second"),
    ("batches", _COUNTER, "batches", "Training batches"),
    ("policy_lag", _GAUGE, "lag", "The mean age of trained steps, in batches"),
    ("episode_return", _GAUGE, "episode_return", "The mean return of recent episodes"),
    ("eval_return", _GAUGE, "eval_return", "The latest evaluation's mean return"),
    ("buffer_rows", _GAUGE, "buffer.size", "Stored rows"),
    ("buffer_bytes", _GAUGE, "buffer.bytes", "The memory of the stored rows"),
    ("rows_added", _COUNTER, "buffer.added", "Rows that clients have added"),
    ("rows_delivered", _COUNTER, "buffer.delivered", "Rows that have left a queue in a batch"),
    ("rows_dropped", _COUNTER, "rows_dropped", "Rows that have left otherwise", "reason"),
    ("windows_sampled", _COUNTER, "buffer.windows_sampled", "Windows that were drawn"),
    ("rows_added_per_second", _GAUGE, "added_per_second", "Rows added a second"),
    ("windows_sampled_per_second", _GAUGE, "sampled_per_second", "Windows drawn a second"),
    ("log_bytes", _GAUGE, "log.bytes", "The size of the durable log"),
    ("log_commits", _COUNTER, "log.commits", "Syncs of the durable log"),
    ("actors", _GAUGE, "actors", "Connected actors"),
    ("clients", _GAUGE, "clients", "Connected clients of the buffer"),
    ("queue_depth", _GAUGE, "queues", "Steps, rows or requests that wait", "queue"),
    ("refused_messages", _COUNTER, "refused_messages", "Messages that broke the protocol"),
    ("refused_keys", _COUNTER, "refused_keys", "Connections with an unknown key"),
    ("stage_seconds", _COUNTER, "time", "Time spent in each stage", "stage"),
    ("cpu_seconds", _COUNTER, "cpu_seconds_by_job", "CPU time of each kind of thread", "job"),
]
_DROP_REASONS = ("evicted", "stalled", "unfinished", "skipped", "removed")
_MOST_BYTES_READ = 1 << 18


class _Collector:
    """Skips the lines that the file had at the start, which are those of an earlier process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = path.read_bytes().rfind(b"\n") + 1 if path.is_file() else 0
        self._newest: dict[str, Any] = {}
        self._lock = threading.Lock()

    def _read_new_lines(self) -> None:
        if not self._path.is_file():
            return
        with self._path.open("rb") as file:
            if (start := self._path.stat().st_size - _MOST_BYTES_READ) > self._offset:
                self._offset = file.seek(start) + len(file.readline())
            file.seek(self._offset)
            *lines, _ = file.read().split(b"\n")
        for line in lines:
            self._offset += len(line) + 1
            self._newest |= {k: v for k, v in json.loads(line).items() if v is not None}

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            self._read_new_lines()
            newest = dict(self._newest)
        if "buffer" in newest:
            newest["rows_dropped"] = {reason: newest["buffer"][reason] for reason in _DROP_REASONS}
        for name, kind, path, description, *label in _METRICS:
            table, _, key = path.rpartition(".")
            if (value := (newest.get(table, {}) if table else newest).get(key)) is None:
                continue
            family = kind(f"rollpack_{name}", description, labels=label)
            for entry, number in value.items() if label else [("", value)]:
                family.add_metric([entry] * len(label), number)
            yield family


def main(host: str, port: str, path: str) -> None:
    registry = CollectorRegistry()
    registry.register(_Collector(Path(path)))
    try:
        server, _ = start_http_server(int(port), host, registry)
    except (OSError, UnicodeError) as error:
        print(error, flush=True)
        return
    print(server.server_port, flush=True)
    while True:
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])

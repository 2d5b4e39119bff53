"""Random calls on a buffer, its server and its clients, checked against a model after each step.

`scripts/fuzz SECONDS model` runs further seeds for that long.
"""

import contextlib
import itertools
import os
import random
import resource
import time
from pathlib import Path

import numpy as np
import pytest
import rollpack as rp

STREAMS, WIDTH = 3, 40
REASONS = ("evicted", "delivered", "stalled", "unfinished", "skipped")


def payload(numbers):
    return ((np.asarray(numbers)[..., None] * 7 + np.arange(WIDTH)) % 251).astype(np.uint8)


class Model:
    """What a buffer with `Rollout(length)` holds. A row is known by its id."""

    def __init__(self, capacity, length, is_queue):
        self.capacity, self.length, self.is_queue = capacity, length, is_queue
        self.rows, self.windows, self.open = [], [], {}
        self.last_id = -1
        self.counts = dict.fromkeys(("added", *REASONS), 0)

    def add(self, streams):
        """Yields the ids. A queue's ids pass over the slots that are still taken."""
        for stream in streams:
            if len(self.rows) == self.capacity:
                self.drop([self.rows[0]], "evicted")
            window = self.open.setdefault(stream, [])
            taken = {row % self.capacity for row in self.rows}
            ids = itertools.count(self.last_id + 1)
            self.last_id = next(row for row in ids if row % self.capacity not in taken)
            window.append(self.last_id)
            yield self.last_id
            self.rows.append(window[-1])
            self.counts["added"] += 1
            if len(window) == self.length:
                self.windows.append(self.open.pop(stream))
            self.windows = [window for window in self.windows if window[0] in self.rows]

    def drop(self, rows, reason):
        self.rows = [row for row in self.rows if row not in rows]
        self.counts[reason] += len(rows)

    def close_streams(self, owners):
        for stream in [stream for stream in self.open if stream[0] in owners]:
            rows = self.open.pop(stream)
            if self.is_queue:
                self.drop(rows, "unfinished")

    def sampled(self, windows):
        if not self.is_queue:
            assert all(window in self.windows for window in windows)
            return
        assert windows == self.windows[: len(windows)]
        del self.windows[: len(windows)]
        self.drop([row for window in windows for row in window], "delivered")


class Trial:
    """Each method without a leading underscore is one kind of step."""

    def __init__(self, seed, folder):
        self._random, self._folder = random.Random(seed), folder
        is_queue, length = seed % 2 == 0, seed % 3 + 1
        self._model = Model(self._random.randrange(40, 90), length, is_queue)
        fields = {"n": rp.Field((), "int64"), "bytes": rp.Field(WIDTH, "uint8")}
        sampler = rp.Fifo() if is_queue else self._random.choice([rp.Uniform(), rp.Prioritized()])
        window = rp.Rollout(length)
        self._buffer = rp.ReplayBuffer(self._model.capacity, fields, sampler=sampler, window=window)
        self._serve()

    def _serve(self):
        self._server = rp.Server(f"ipc://{self._folder}/socket", self._buffer)
        self._users = {"local": self._buffer} | {name: self._connect() for name in "ab"}

    def _connect(self):
        return rp.Client(self._server.address)

    def _stop_serving(self):
        self._server.close()
        for name in "ab":
            self._users[name].close()
        self._model.close_streams("ab")

    def _user(self):
        return self._random.choice(list(self._users.items()))

    def add(self):
        (name, user), count = self._user(), self._random.randrange(1, 12)
        if self._model.is_queue and len(self._model.rows) + count > self._model.capacity:
            return
        streams = self._random.choices(range(STREAMS), k=count)
        numbers = list(self._model.add([(name, stream) for stream in streams]))
        user.add({"n": numbers, "bytes": payload(numbers)}, streams)
        user.flush()

    def add_wrong_rows(self):
        with pytest.raises(ValueError, match="bytes"):
            self._user()[1].add({"n": [0], "bytes": np.zeros((1, WIDTH + 1))}, 0)

    def sample(self):
        (_, user), size = self._user(), self._random.randrange(1, 6)
        if len(self._model.windows) < (size if self._model.is_queue else 1):
            with pytest.raises((TimeoutError, ValueError), match=r"in time|rows are evicted"):
                user.sample(size, timeout=0)
            return
        self._check_batch(user.sample(size, timeout=30))

    def _check_batch(self, batch):
        np.testing.assert_array_equal(batch["bytes"], payload(batch["n"]))
        np.testing.assert_array_equal(batch.ids, batch["n"][:, 0])
        self._model.sampled(batch["n"].tolist())

    def abandon_prefetched_batches(self):
        if self._model.windows:
            with contextlib.closing(self._buffer.batches(1, prefetch=3)) as batches:
                self._check_batch(next(batches))

    def close_stream(self):
        for stream in range(STREAMS):
            self._buffer.close_stream(stream)
        self._model.close_streams(["local"])

    def disconnect(self):
        name = self._random.choice("ab")
        self._users[name].close()
        self._users[name] = self._connect()
        self._model.close_streams(name)

    def restart_server(self):
        self._stop_serving()
        self._serve()

    def save_close_and_load(self):
        self._stop_serving()
        self.close_stream()
        self._buffer.save(self._folder / "saved")
        self._buffer.close()
        with pytest.raises(rp.ClosedError):
            self._buffer.add({"n": [0], "bytes": payload([0])}, 0)
        self._buffer = rp.ReplayBuffer.load(self._folder / "saved")
        self._serve()

    def fail_to_allocate(self):
        if not self._model.rows:
            return
        ids = np.full(1 << 23, self._model.rows[0])
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (size + (300 << 20), limits[1]))
        try:
            with pytest.raises(MemoryError):
                self._buffer.get(ids) if self._model.is_queue else self._buffer.sample(len(ids))
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)

    def _check(self):
        model = self._model
        expected = {**model.counts, "size": len(model.rows), "windows_ready": len(model.windows)}
        end = time.monotonic() + 30  # The server learns of a Goodbye a little later.
        while (
            not expected.items() <= (counts := self._buffer.stats()).items()
            and time.monotonic() < end
        ):
            time.sleep(0.001)
        assert {key: counts[key] for key in expected} == expected
        assert counts["added"] == counts["size"] + sum(counts[reason] for reason in REASONS)
        if model.rows:
            held = self._buffer.get(model.rows)
            assert held["n"].tolist() == model.rows
            np.testing.assert_array_equal(held["bytes"], payload(model.rows))

    def _run(self, steps):
        weights = dict.fromkeys((name for name in vars(Trial) if name[0] != "_"), 1)
        weights |= {"add": 10, "sample": 10}
        try:
            for name in self._random.choices(list(weights), list(weights.values()), k=steps):
                getattr(self, name)()
                self._check()
        finally:
            self._stop_serving()


@pytest.mark.parametrize("seed", range(6))
def test_the_buffer_and_its_service_follow_the_model(seed, tmp_path_factory):
    end = time.monotonic() + float(os.environ.get("ROLLPACK_MODEL_SECONDS", "0")) / 6
    for own in itertools.count(seed, 6):
        print("seed", own)
        Trial(own, tmp_path_factory.mktemp("model"))._run(200)
        if time.monotonic() >= end:
            break

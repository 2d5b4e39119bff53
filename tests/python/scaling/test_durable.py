"""`rollpack serve` with serve.durable. With --long, at full size."""

import concurrent.futures
import contextlib
import random
import shutil
import sys
import threading
import time

import numpy as np
import pytest
import rollpack as rp
from conftest import ROLLPACK, ROOT, alone, metrics, output_of, wait_until


class Served:
    """A server that can be killed, and started again at its address."""

    def __init__(self, rollpack, folder, *keys):
        self.rollpack, self.folder, self.keys = rollpack, folder, keys
        self.address = "tcp://127.0.0.1:0"
        self.start()

    def start(self, *keys):
        self.process, self.address = self.rollpack.start_listening(
            *("serve", "buffer", "serve.durable=true", *self.keys, *keys),
            out=self.folder,
            listen=self.address,
        )

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def restart(self, *keys):
        self.kill()
        self.start(*keys)


def retried(call, *arguments, **options):
    while True:
        with contextlib.suppress(ConnectionError):
            return call(*arguments, **options)


@pytest.mark.parametrize("window", [1, 4])
def test_kills_under_load_lose_no_row_and_deliver_none_twice(rollpack, run, long, window):
    rollouts = ("buffer.window=rollout", f"buffer.length={window}") if window > 1 else ()
    keys = ("buffer.sampler=fifo", "buffer.capacity=20000", "serve.save_seconds=0.15", *rollouts)
    served = Served(rollpack, run, *keys)
    stop, taken = threading.Event(), []

    def write(writer):
        with rp.Client(served.address) as client:
            steps = 0
            while not stop.is_set() or steps % window:
                numbers = 16 * steps + 8 * writer + np.arange(8)
                retried(client.add, {"n": numbers, "pad": np.ones((8, 100))}, range(8))
                steps += 1
            retried(client.flush)
        return (16 * np.arange(steps)[:, None] + 8 * writer + np.arange(8)).ravel()

    def read(writers):
        with rp.Client(served.address) as client:
            while True:
                are_done = all(writer.done() for writer in writers)
                try:
                    taken.append(retried(client.sample, 8, timeout=0.2)["n"].reshape(8, window))
                except TimeoutError:
                    if are_done and retried(client.stats)["size"] == 0:
                        return

    chance = random.Random(0)
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        writers = [threads.submit(write, writer) for writer in range(2)]
        reader = threads.submit(read, writers)
        try:
            for turn in range(200 if long else 6):
                known = len(taken)
                if turn % 4:  # The other kills may come before any client is back.
                    wait_until(lambda known=known: len(taken) > known or reader.done())
                time.sleep(chance.uniform(0, 0.3))
                served.restart()
        finally:
            stop.set()
        sent = np.concatenate([writer.result() for writer in writers])
        reader.result()
    windows = np.concatenate(taken)
    print(len(sent), "rows")
    np.testing.assert_array_equal(np.sort(windows.ravel()), np.sort(sent))
    assert (np.diff(windows) == 16).all()


def test_priorities_and_rewritten_rows_survive_and_ids_are_not_reused(rollpack, run):
    served = Served(
        rollpack, run, "buffer.sampler=prioritized", "buffer.alpha=1", "buffer.epsilon=0"
    )
    client = rp.Client(served.address)
    client.add({"n": np.arange(4)})
    client.update_priorities([0, 1, 2, 3], [0, 1, 0, 3])
    client.update([3], {"n": [30]})
    client.flush()
    served.restart()
    client.add({"n": [4]}, priorities=4)
    client.flush()
    batch = client.sample(200)
    drawn = set(zip(batch.ids, batch["n"], batch.probabilities, strict=True))
    assert drawn == {(1, 1, 1 / 8), (3, 30, 3 / 8), (4, 4, 4 / 8)}


@pytest.mark.parametrize("returns", [True, False])
def test_recovered_streams_are_closed_when_their_client_leaves_or_stays_away(
    rollpack, run, returns
):
    queue = ("buffer.sampler=fifo", "buffer.window=rollout", "buffer.length=4")
    served = Served(rollpack, run, *queue, f"serve.timeout_seconds={30 if returns else 3}")
    client = rp.Client(served.address)
    client.add({"n": np.arange(15)}, streams=np.arange(15) % 5)
    client.flush()
    served.restart()  # This server finds the streams in the log, and the next in the snapshot.
    served.restart()
    if returns:
        assert client.stats()["size"] == 15
        client.close()
    with rp.Client(served.address) as other:
        wait_until(lambda: other.stats()["unfinished"] == 15, seconds=20)


def add_and_kill(rollpack, run, adds=3):
    served = Served(rollpack, run)
    with rp.Client(served.address) as client:
        for number in range(adds):
            client.add({"n": [number]})
            client.flush()
        served.kill()
    return served


@pytest.mark.parametrize("tail", [b"", b"\0" * 4096, b"torn"])
def test_a_torn_end_is_left_out(rollpack, run, tail):
    served = add_and_kill(rollpack, run)
    log = (run / "buffer.log").read_bytes()
    (run / "buffer.log").write_bytes(log + tail if tail else log[:-9])
    served.start()
    assert rp.Client(served.address).stats()["size"] == (3 if tail else 2)


def test_damage_before_the_end_is_refused_and_the_files_stay(rollpack, run):
    add_and_kill(rollpack, run)
    log = bytearray((run / "buffer.log").read_bytes())
    log[len(log) // 2] ^= 1
    (run / "buffer.log").write_bytes(log)
    said = rollpack("serve", "buffer", "--listen", "tcp://127.0.0.1:0", "--out", run, status=1)
    assert "buffer.log" in said
    assert "damaged at byte" in said
    assert (run / "buffer.log").read_bytes() == log


def test_a_server_that_is_no_longer_durable_keeps_the_logs_rows(rollpack, run):
    served = add_and_kill(rollpack, run)
    served.start("serve.durable=false")
    served.kill()
    assert not (run / "buffer.log").exists()
    assert len(rp.ReplayBuffer.load(run / "buffer.rpb")) == 3


def test_a_snapshot_trims_the_log(rollpack, run):
    served = Served(rollpack, run, "serve.save_seconds=0.5", "buffer.capacity=10")
    with rp.Client(served.address) as client:
        client.add({"x": np.ones((1000, 100))})
        client.flush()
        wait_until(lambda: (run / "buffer.log").stat().st_size < 1000)
        assert wait_until(lambda: metrics(run))[-1]["log"]["commits"] > 0
        served.restart()
        assert client.stats()["added"] == 1000


def test_the_limiter_remembers_what_was_sampled(rollpack, run):
    limit = ("limiter.samples_per_insert=1", "limiter.min_size=1", "limiter.tolerance=20")
    served = Served(rollpack, run, *limit)
    with rp.Client(served.address) as client:
        for _ in range(10):
            client.add({"n": np.arange(10)})
            client.sample(10)
        served.restart()
        client.add({"n": np.arange(10)})
        client.flush(timeout=30)


def test_a_full_disk_stops_the_server_and_what_it_acknowledged_survives(tmp_path):
    writer = """if True:
        import numpy, rollpack
        client, flushed = rollpack.Client("ipc://socket", wait=5), 0
        try:
            while True:
                client.add({"x": numpy.ones((10, 1000))})
                client.flush()
                flushed += 10
        except ConnectionError as error:
            print(error, f"acknowledged {flushed} rows", sep="\\n", flush=True)
            __import__("os")._exit(0)
    """
    script = """
        mount -t tmpfs -o size=1m none disk
        serve=("${@:3}" serve buffer buffer.capacity=1000 serve.durable=true --listen ipc://socket)
        "${serve[@]}" --out disk/run >/dev/null & "$1" -c "$2"; wait $!; echo "status $?"
        cp -r disk/run copy
        "${serve[@]}" --out copy >said & until grep -q serving said; do sleep 0.1; done
        kill $!; wait; cat said
    """
    (tmp_path / "disk").mkdir()
    command = ("bash", "-c", f"exec 2>&1; {script}", "bash", sys.executable, writer, *ROLLPACK)
    said = output_of(*alone("mount"), *command, cwd=tmp_path)
    assert "No space left on device" in said
    assert "status 1" in said
    rows = int(said.split("acknowledged ")[1].split()[0])
    assert rows > 100
    assert f"serving {rows} rows" in said


def test_a_log_of_version_1_is_recovered(rollpack, run):
    # A queue of rollouts of 2. Streams 0 and 1 had rows 0 to 9 in turn, and one window was taken.
    shutil.copytree(ROOT / "tests/golden/log-1", run)
    keys = ("buffer.sampler=fifo", "buffer.capacity=16", "buffer.window=rollout", "buffer.length=2")
    client = rp.Client(Served(rollpack, run, *keys).address)
    assert client.sample(3)["n"].tolist() == [[1, 3], [4, 6], [5, 7]]
    assert client.stats()["size"] == 2

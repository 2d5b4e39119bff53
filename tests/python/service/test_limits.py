"""A queue's rows arrive once, timeouts hold, and each stated limit is the real one."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import rollpack as rp
from conftest import alone, output_of, wait_until

ANYWHERE = "tcp://127.0.0.1:0"
READER = "import rollpack, sys; print(*rollpack.Client(sys.argv[1]).sample(4)['n'])"


def drain(source):
    seen = []
    with contextlib.suppress(TimeoutError):
        while True:
            seen += source.sample(1, timeout=0.1)["n"].tolist()
    return seen


@pytest.mark.parametrize("fate", ["killed", "killed_later", "paused_past_the_timeout"])
def test_the_rows_of_a_reader_that_stops_go_to_the_next_in_order(fate):
    queue = rp.ReplayBuffer(99, sampler=rp.Fifo())
    with rp.Server(ANYWHERE, queue, config={"actors.timeout_seconds": 1}) as server:
        command = [sys.executable, "-c", READER, server.address]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as reader:
            wait_until(lambda: server.stats()["queues"]["samples"] == 1)
            reader.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
            time.sleep(0.1)
            queue.add({"n": np.arange(6)})
            wait_until(lambda: server.stats()["queues"]["samples"] == 0)
            if fate == "killed_later":
                reader.kill()
            wait_until(lambda: queue.stats()["windows_ready"] == 6)
            assert drain(queue) == [0, 1, 2, 3, 4, 5]
            queue.add({"n": np.arange(6, 10)})
            reader.send_signal(signal.SIGCONT)
            assert reader.stdout.read() == ("" if "killed" in fate else "6 7 8 9\n")


def test_an_interrupted_sample_takes_no_rows():
    queue = rp.ReplayBuffer(99, sampler=rp.Fifo())
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with rp.Server(ANYWHERE, queue) as server, rp.Client(server.address) as client:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        with pytest.raises(KeyboardInterrupt):
            client.sample(3)
        signal.signal(signal.SIGUSR1, earlier)
        queue.add({"n": np.arange(5)})
        wait_until(lambda: server.stats()["queues"]["samples"] == 0)
        assert drain(client) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("how", ["sample", "batches", "client"])
def test_a_signal_just_before_the_rows_come_loses_none(how):
    queue = rp.ReplayBuffer(99, sampler=rp.Fifo())

    def interrupt_and_add():
        os.kill(os.getpid(), signal.SIGUSR1)
        queue.add({"n": np.arange(2)})

    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with rp.Server(ANYWHERE, queue) as server, rp.Client(server.address) as client:
        source = client if how == "client" else queue
        threading.Timer(0.21, interrupt_and_add).start()
        with pytest.raises(KeyboardInterrupt):
            next(queue.batches(2)) if how == "batches" else source.sample(2)
        signal.signal(signal.SIGUSR1, earlier)
        assert source.sample(2, timeout=20)["n"].tolist() == [0, 1]


def test_an_add_that_runs_out_of_memory_stores_nothing():
    code = """
import resource, numpy as np, rollpack as rp
queue = rp.ReplayBuffer(10**6, sampler=rp.Fifo(), window=rp.Rollout(4))
streams = np.arange(10**6)
queue.add({"n": [0]}, 0)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (20 << 20),) * 2)
try:
    queue.add({"n": streams[1:]}, streams[1:])
except MemoryError:
    print(queue.add({"n": [0]}, 0), len(queue), queue.stats()["added"])
"""
    assert output_of(sys.executable, "-c", code) == "[1] 2 2\n"


def test_a_server_refuses_peers_before_it_runs_out_of_descriptors(rollpack, run):
    server, address = rollpack.start_listening(
        "serve", "buffer", out=run, listen=f"ipc://{run.parent}/s"
    )
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (64, 64))
    clients = [rp.Client(address)]

    def join_many():
        while clients[-1].stats():
            clients.append(rp.Client(address))

    with pytest.raises(ConnectionRefusedError, match="ulimit -n"):
        join_many()
    assert clients[0].stats()["size"] == 0


def test_closing_a_client_ends_another_threads_query(tmp_path):
    client = rp.Client(f"ipc://{tmp_path}/nobody")
    threading.Timer(0.2, client.close).start()
    with pytest.raises(rp.ClosedError):
        client.query({"obs": [[0]]}, actions=1)


def test_timeouts_hold_during_a_save(tmp_path):
    buffer = rp.ReplayBuffer(600, {"x": rp.Field(1 << 20, "uint8")}, sampler=rp.Fifo())
    buffer.add({"x": np.broadcast_to(np.uint8(1), (500, 1 << 20))})
    saver = threading.Thread(target=buffer.save, args=(tmp_path / "saved",))
    saver.start()
    row, messages = {"x": np.zeros((1, 1 << 20), np.uint8)}, set()
    while saver.is_alive():
        for call in (lambda: buffer.add(row, timeout=0), lambda: buffer.sample(1, timeout=0)):
            try:
                call()
            except TimeoutError as error:
                messages.add(str(error))
    assert "the buffer is being saved" in messages
    counts = rp.ReplayBuffer.load(tmp_path / "saved").stats()
    assert counts["size"] == counts["added"] - counts["delivered"] >= 499


@pytest.mark.parametrize("window", [None, rp.NStep(2, 0.5), rp.Sequence(2)])
def test_a_row_holds_256_fields_and_no_more(window, device):
    rows = {f"x{i}": np.full(2, i) for i in range(254)} | {
        "reward": [1.0] * 2,
        "terminated": [1] * 2,
    }
    buffer = rp.ReplayBuffer(9, window=window, device=device)
    with pytest.raises(ValueError, match="1 to 256 fields, got 257"):
        buffer.add({**rows, "more": [0, 0]}, 0)
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        client.add(rows, 0)
        assert client.sample(1)["x253"].flat[0] == buffer.get([0])["x253"] == 253


def test_a_client_keeps_any_number_of_streams_until_its_server_closes():
    queue = rp.ReplayBuffer(10**6, sampler=rp.Fifo(), window=rp.Rollout(2))
    with rp.Server(ANYWHERE, queue) as server:
        client = rp.Client(server.address)
        for streams in [*np.arange(300_000).reshape(10, -1)] * 2 + [np.arange(7)]:
            client.add({"n": streams}, streams)
        client.flush()
    assert (queue.stats()["windows_completed"], queue.stats()["unfinished"]) == (300_000, 7)


def test_stalled_streams_are_dropped_oldest_first():
    queue = rp.ReplayBuffer(50_000, sampler=rp.Fifo(), window=rp.Rollout(3))
    queue.add({"n": np.arange(50_000)}, np.arange(50_000))
    for stream in range(1, 20_000, 2):  # Quadratic work would take a minute.
        queue.add({"n": [-1]}, -stream)
    assert queue.get([10_000])["n"] == 10_000
    with pytest.raises(ValueError, match="row 9999 is not"):
        queue.get([9999])


def test_a_buffer_that_has_become_too_small_says_so():
    buffer = rp.ReplayBuffer(20, window=rp.Rollout(3))
    buffer.add({"n": np.arange(3)}, 0)
    for _ in range(9):
        buffer.add({"n": np.arange(15)}, np.arange(15))
    with pytest.raises(ValueError, match="capacity 20: rows are evicted"):
        buffer.sample(1, timeout=0)


def test_a_sample_beyond_the_machines_memory_leaves_the_server_running():
    buffer = rp.ReplayBuffer(10**6, window=rp.NStep(10**6, 0.5))
    buffer.add({"reward": [1.0], "terminated": [True]})
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        with pytest.raises(RuntimeError, match="a batch of 1000000: needs"):
            client.sample(10**6)
        assert client.sample(1)["reward"] == 1


def test_a_version_1_control_group_limits_the_buffer(tmp_path):
    (tmp_path / "cpu,memory/a/b").mkdir(parents=True)
    (tmp_path / "cpu,memory/a/memory.limit_in_bytes").write_text("300000000\n")
    (tmp_path / "groups").write_text("5:pids:/\n3:cpu,memory:/a/b\n")
    script = 'mount --bind "$0" /sys/fs/cgroup; mount --bind "$0/groups" /proc/$$/cgroup; exec "$@"'
    code = "import rollpack as r\ntry: r.ReplayBuffer(10**8, {'x': r.Field(())})\n"
    code += "except MemoryError as error: print(error)"
    said = output_of(*alone("mount"), "sh", "-ec", script, tmp_path, sys.executable, "-c", code)
    assert "allows 0.3 GB" in said


def test_clients_that_run_out_of_descriptors_get_an_error_and_give_them_back():
    code = """
import os, resource, sys, rollpack
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
rollpack.Client(sys.argv[1]).stats()  # Some builds of libsodium then keep /dev/urandom open.
clients, before = [], len(os.listdir("/proc/self/fd"))
try:
    while True:
        clients.append(rollpack.Client(sys.argv[1]))
        clients[-1].stats()
except OSError as error:
    print(len(clients) > 40, error)
clients.clear()
assert len(os.listdir("/proc/self/fd")) == before
"""
    with rp.Server(ANYWHERE, rp.ReplayBuffer(1)) as server:
        said = output_of(sys.executable, "-c", code, server.address)
    assert said.startswith("True")
    assert "ulimit -n" in said


def test_a_server_listens_on_a_name_for_loopback():
    assert socket.gethostbyname("LOCALHOST") == "127.0.0.1"
    with rp.Server("tcp://LOCALHOST:0", rp.ReplayBuffer(1)) as server:
        assert server.address.startswith("tcp://127.0.0.1:")


def test_a_policy_may_close_its_server():
    def policy(request):
        server.close()
        return {"action_probs": np.ones((len(request["obs"]), 1))}

    server = rp.Server(ANYWHERE, rp.ReplayBuffer(1), policy)
    client = rp.Client(server.address)

    def ask_until_closed():
        while True:
            client.query({"obs": [[0.0]]}, actions=1, timeout=20)

    with pytest.raises(rp.ClosedError):
        ask_until_closed()
    server.close()

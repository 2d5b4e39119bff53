"""Connections that are reset, slow, forwarded or idle."""

import contextlib
import os
import socket
import threading
import time

import numpy as np
import pytest
import rollpack as rp
from conftest import usage, wait_until

ANYWHERE = "tcp://127.0.0.1:0"


class Relay:
    """A forwarded port. While it has no target it accepts and hangs up, as ssh -L does."""

    def __init__(self):
        self.target, self.pause, self.hang_ups, self.links = None, 0, 0, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                if self.target is None:
                    near.close()
                    self.hang_ups += 1
                    continue
                far = socket.create_connection(("127.0.0.1", int(self.target.split(":")[-1])))
                self.links += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(2**14):
                sink.sendall(data)
                time.sleep(self.pause)
            sink.shutdown(socket.SHUT_RDWR)

    def reset(self):
        links, self.links = self.links, []
        for link in links:
            with contextlib.suppress(OSError), link:
                link.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay():
    made = Relay()
    yield made
    made.listener.shutdown(socket.SHUT_RDWR)
    made.listener.close()
    made.reset()


@pytest.mark.parametrize("first_call", ["stats", "add", "flush"])
def test_a_reset_connection_loses_no_row_whichever_call_comes_next(relay, first_call):
    buffer = rp.ReplayBuffer(4, sampler=rp.Fifo())
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(relay.address) as client:
        relay.target = server.address
        for number in range(10):
            client.add({"n": [number]})
        wait_until(lambda: server.stats()["queues"]["writes"] == 6)
        relay.reset()
        wait_until(lambda: relay.links)
        if first_call == "stats":
            assert client.stats()["added"] == 4
        elif first_call == "flush":
            with pytest.raises(TimeoutError):
                client.flush(0.1)
        client.add({"n": [10]})
        assert [client.sample(1, timeout=10)["n"][0] for _ in range(11)] == list(range(11))


def test_a_frame_that_outlasts_the_timeout_is_an_error_and_arrives_once_the_link_is_faster(relay):
    buffer, config = rp.ReplayBuffer(9), {"actors.timeout_seconds": 0.4}
    with rp.Server(ANYWHERE, buffer, config=config) as server, rp.Client(relay.address) as client:
        relay.target = server.address
        rows = {"x": np.zeros((1, 2**21), np.uint8)}
        client.add(rows)
        client.flush()
        relay.pause = 0.02
        with pytest.raises(ConnectionError, match="fewer rows at a time"):
            client.sample(4, timeout=60)
        relay.pause = 0
        assert client.sample(4, timeout=60)["x"].shape == (4, 2**21)


@pytest.mark.parametrize("has_keys", [False, True])
def test_a_forwarded_port_with_nothing_behind_it_yet_is_waited_for(rollpack, relay, has_keys):
    rollpack("keygen", "keys")
    keys = rollpack.folder / "keys" if has_keys else None
    with (
        rp.Server(ANYWHERE, rp.ReplayBuffer(9), keys=keys) as server,
        rp.Client(relay.address, keys=keys) as client,
    ):
        while relay.hang_ups < 20:
            with pytest.raises(TimeoutError):
                client.stats(timeout=0.5)
        relay.target = server.address
        assert client.stats(timeout=30)["added"] == 0


def test_an_idle_client_keeps_its_session_and_not_the_servers_pings(rollpack, run):
    _, address = rollpack.start_listening("serve", "buffer", "serve.timeout_seconds=0.6", out=run)
    clients = [rp.Client(address) for _ in range(60)]
    for client in clients:
        client.stats()
    time.sleep(1)
    before = usage(os.getpid())[0]
    time.sleep(3)
    assert usage(os.getpid())[0] - before < 3  # 1,200 pings would keep 9 MB.
    assert clients[0].stats()["added"] == 0
    for client in clients:
        client.close()

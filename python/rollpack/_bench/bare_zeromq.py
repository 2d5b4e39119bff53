"""ZeroMQ with nothing on top: the ceiling for a served buffer. As a module, it is the server."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import zmq

_AHEAD = 8


def _serve(size: int, copy: bool) -> None:
    socket = zmq.Context().socket(zmq.ROUTER)
    socket.rcvhwm = 8
    socket.bind("tcp://127.0.0.1:*")
    print(socket.last_endpoint.decode(), flush=True)
    block = b"x" * size
    while True:
        peer, frame = socket.recv(), socket.recv(copy=False)
        if len(frame) < 2:  # 0 bytes ask for an acknowledgement, and 1 for a block.
            socket.send(peer, zmq.SNDMORE)
            socket.send(block if len(frame) else b"", copy=copy)


class Bare:
    """Moves the same `size` bytes again and again, which stay in the cache."""

    def __init__(self, socket: Any, size: int, copy: bool) -> None:
        self._socket, self._block, self._copy = socket, b"x" * size, copy

    def insert(self, count: int) -> None:
        for _ in range(count):
            self._socket.send(self._block, copy=self._copy)
        self._socket.send(b"")
        self._socket.recv()

    def sample(self, count: int) -> None:
        for i in range(count + _AHEAD):
            if i < count:
                self._socket.send(b"?")
            if i >= _AHEAD:
                self._socket.recv(copy=False)


@contextlib.contextmanager
def open_bare(size: int, copy: bool) -> Iterator[Bare]:
    """With `copy`, a sender hands ZeroMQ a copy, as one must that goes on to change its array."""
    command = [sys.executable, "-m", __name__, str(size), str(copy)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        zmq.Context() as context,
    ):
        try:
            assert server.stdout is not None
            with context.socket(zmq.DEALER) as socket:
                socket.sndhwm, socket.linger = 8, 0
                socket.connect(server.stdout.readline().strip())
                yield Bare(socket, size, copy)
        finally:
            server.kill()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "True")

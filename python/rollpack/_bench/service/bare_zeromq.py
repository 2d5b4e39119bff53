"""Plain ZeroMQ: the upper bound on a served buffer's speed. Run as a module, this is the server."""

import contextlib
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from rollpack._bench.failures import PeerError, process_error

_AHEAD = 8
_TIMEOUT_MS = 10_000


def _serve(size: int, copy: bool) -> None:
    zmq = importlib.import_module("zmq")
    socket = zmq.Context().socket(zmq.ROUTER)
    socket.rcvhwm = 8
    socket.bind("tcp://127.0.0.1:*")
    print(socket.last_endpoint.decode(), flush=True)
    block = b"x" * size
    while True:
        peer, frame = socket.recv(), socket.recv(copy=False)
        # An empty frame asks for an acknowledgement, and a frame of 1 byte asks for a block.
        if len(frame) < 2:
            socket.send(peer, zmq.SNDMORE)
            socket.send(block if len(frame) else b"", copy=copy)


@contextlib.contextmanager
def _as_peer_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PeerError(f"{type(error).__name__}: {error}") from None


class BareClient:
    """Sends or receives the same `size` bytes repeatedly, so the bytes stay in the CPU's cache.

    The methods raise PeerError if pyzmq fails, or the server stops answering.
    """

    def __init__(self, socket: Any, size: int, copy: bool) -> None:
        self._socket, self._block, self._copy = socket, b"x" * size, copy

    @_as_peer_error()
    def insert(self, count: int) -> None:
        for _ in range(count):
            self._socket.send(self._block, copy=self._copy)
        self._socket.send(b"")
        self._socket.recv()

    @_as_peer_error()
    def sample(self, count: int) -> None:
        for i in range(count + _AHEAD):
            if i < count:
                self._socket.send(b"?")
            if i >= _AHEAD:
                self._socket.recv(copy=False)


@contextlib.contextmanager
def open_bare(size: int, copy: bool) -> Iterator[BareClient]:
    """Starts a server and yields its client. Raises PeerError if either cannot start.

    With `copy`, senders hand ZeroMQ a copy, as any sender must that goes on to change its array.
    """
    command = [sys.executable, "-m", __name__, str(size), str(copy)]
    with contextlib.ExitStack() as stack:
        stderr = stack.enter_context(tempfile.TemporaryFile())
        server = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)
        )
        stack.callback(server.kill)
        assert server.stdout is not None
        if not (address := server.stdout.readline().strip()):
            returncode = server.wait()
            stderr.seek(0)
            raise process_error(returncode, stderr.read())
        with _as_peer_error():
            zmq = importlib.import_module("zmq")  # The server has shown that this does not crash.
            socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.DEALER))
            socket.sndhwm, socket.linger = 8, 0
            socket.sndtimeo = socket.rcvtimeo = _TIMEOUT_MS
            socket.connect(address)
        yield BareClient(socket, size, copy)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "True")

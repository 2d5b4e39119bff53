"""A peer's Column in a process of its own, which may crash without ending the benchmark.

Run as a module, this is that process. Each call and each result is one line of JSON.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from typing import Any

from rollpack._bench.failures import PeerError, process_error
from rollpack._bench.replay.column import Column
from rollpack._run import programs

# Most peers allocate every batch anew. These settings make glibc reuse that memory, where it would
# hand a large batch back to the kernel and fault its pages in again.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_TOP_PAD_": str(64 << 20),
}


class PeerColumn:
    """Has Column's methods, which raise PeerError if the peer raises or its process ends."""

    def __init__(self, name: str, device: str | None, variables: dict[str, str]) -> None:
        """`variables` are added to the process's environment."""
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (close closes it)
        self._process = subprocess.Popen(
            [sys.executable, *programs.module_arguments(__name__), json.dumps([name, device])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            bufsize=0,
            env={**_KEEP_FREED_MEMORY, **os.environ, **variables},
        )

    def load(self, workload_name: str, capacity: int, prioritized: bool) -> Any:
        return self._call("load", workload_name, capacity, prioritized)

    def time_round(self, index: int, size: int | None, seconds: float) -> Any:
        return self._call("time_round", index, size, seconds)

    def close(self) -> None:
        with self._stderr, self._process:
            self._process.kill()

    def _call(self, method: str, *arguments: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        with contextlib.suppress(BrokenPipeError):  # The reply's absence says that it has ended.
            requests.write(json.dumps([method, *arguments]).encode() + b"\n")
        if not (line := replies.readline()):
            returncode = self._process.wait()
            self._stderr.seek(0)
            raise process_error(returncode, self._stderr.read())
        reply = json.loads(line)
        if "error" in reply:
            self._process.kill()  # Frees the peer's buffers.
            raise PeerError(reply["error"])
        return reply["result"]


def _serve(name: str, device: str | None) -> None:
    # What a peer prints goes to stderr, and not among the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    column = Column(name, device)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"result": getattr(column, method)(*arguments)}
        except Exception as error:
            reply = {"error": " ".join(f"{type(error).__name__}: {error}".split())}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))

"""Where a server listens, or a client connects."""

import os
from pathlib import Path

from rollpack import _core
from rollpack._options import real_number

Keys = str | os.PathLike[str] | None


class Endpoint:
    """The validated connection arguments of a `Server` or `Client`, which the bindings read."""

    def __init__(self, address: str, keys: Keys, insecure: bool, wait: float = 0) -> None:
        if not hasattr(_core, "Server"):
            raise ImportError("this installation has the replay buffer alone, and no service")
        if not isinstance(address, str):
            raise TypeError(f"address: got {address!r}, expected ipc://PATH or tcp://HOST:PORT")
        if not real_number("wait", wait) >= 0:
            raise ValueError(f"wait: got {wait!r}, expected 0 or more seconds")
        self.address, self.insecure, self.wait = address, bool(insecure), float(wait)
        self.closed = False  # Set when a client is closed, to end the query of another thread.
        self.keys = b"" if keys is None else os.fsencode(Path(keys).expanduser())

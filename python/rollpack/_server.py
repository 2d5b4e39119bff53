"""The pipeline for a learner of the user's own."""

import atexit
import contextlib
import json
import numbers
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from rollpack import _core
from rollpack._answering import Answering, Policy
from rollpack._buffer import ReplayBuffer
from rollpack._endpoint import Endpoint, Keys
from rollpack._options import ClosedError, Field, real_number


class Episode(NamedTuple):
    """A whole game. In one for two, the return is the first player's."""

    total_reward: float
    length: int


class Spec(dict[str, Field]):
    """The fields of an observation, and what actions there are.

    `actions` is the number of choices, or of values if `low` and `high` hold their bounds.
    """

    actions: int
    low: tuple[float, ...]
    high: tuple[float, ...]


def _toml(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_toml(key, str(name))} = {_toml(key, inner)}" for name, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_toml(key, inner) for inner in value)}]"
    if isinstance(value, bool | str | os.PathLike):
        return json.dumps(value, ensure_ascii=False, default=os.fspath)
    if isinstance(value, numbers.Real):
        return str(int(value) if isinstance(value, numbers.Integral) else float(value))
    raise TypeError(f"config: {key} holds {value!r}, which TOML cannot carry to an actor")


def _assignments(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in config.items():
        if isinstance(value, Mapping) and not prefix and "." not in name:
            yield from _assignments(value, f"{name}.")
        else:
            yield f"{prefix}{name}={_toml(prefix + name, value)}"


class Server:
    """Answers actors from `policy` and records their steps in `buffer`, which clients may use too.

    All but the policy runs in C++ threads, without the GIL. If the policy raises or the server
    fails, the buffer's `sample` raises that. docs/service.md describes requests, answers and rows.

    Args:
        address: ipc://PATH or tcp://HOST:PORT. Port 0 picks a free one.
        buffer: Fields that it was not given are those of the first rows that come.
        policy: From a request to an answer, each a mapping of arrays. Calls are serial and without
            grad. With none, the server refuses actors.
        config: `env.name`, `env.kwargs`, `actors.envs`, `actors.timeout_seconds` and `run.seed`.
        keys: A folder from `rollpack keygen`.
        insecure: Allows an address beyond loopback without keys.
    """

    def __init__(
        self,
        address: str,
        buffer: ReplayBuffer,
        policy: Policy | None = None,
        config: Mapping[str, Any] | None = None,
        *,
        keys: Keys = None,
        insecure: bool = False,
    ) -> None:
        endpoint = Endpoint(address, keys, insecure)
        if not isinstance(buffer, ReplayBuffer):
            raise TypeError(
                f"buffer: got {type(buffer).__name__}, expected a rollpack.ReplayBuffer"
            )
        if policy is not None and not callable(policy):
            raise TypeError(f"policy: got {type(policy).__name__}, expected a function")
        if config is not None and not isinstance(config, Mapping):
            raise TypeError(f"config: got {type(config).__name__}, expected a dict")
        self._buffer = buffer
        self._answering = Answering(policy, buffer._target)
        self._reported = False
        self._core = _core.Server(
            endpoint,
            buffer._core,
            None if policy is None else self._answering,
            list(_assignments(config or {})),
        )
        buffer._server_failures.append(self._failure)
        atexit.register(self.close)  # Its threads must end before the interpreter does.

    def _failure(self) -> BaseException | None:
        try:
            self._core.check()
        except Exception as error:
            self._reported = True
            return self._answering.error or error
        return None

    @property
    def address(self) -> str:
        """With the port that was picked."""
        return self._core.address()

    @property
    def policy_version(self) -> int:
        """How many updates there have been."""
        return self._answering.version

    def spec(self, timeout: float | None = None) -> Spec:
        """Waits for the first actor, and returns what it declared."""
        end = None if timeout is None else time.monotonic() + real_number("timeout", timeout)
        while (declared := self._core.spec()) is None:
            if self._answering.closing:
                raise ClosedError("the server is closed")
            if end is not None and time.monotonic() >= end:
                raise TimeoutError(f"no actor came to {self.address} in {timeout} s")
            time.sleep(0.005)
        spec = Spec(declared.fields)
        spec.actions, spec.low, spec.high = (
            declared.actions,
            tuple(declared.low),
            tuple(declared.high),
        )
        return spec

    def update(self) -> contextlib.AbstractContextManager[None]:
        """A block in which the policy is not called. Leaving it raises `policy_version` by one.

        On a GPU, the policy's next call follows the work that the current stream was given.
        """
        return self._answering.paused()

    def episodes(self) -> list[Episode]:
        """Those that ended since the last call; the latest 65,536 at most."""
        return [Episode(*episode) for episode in self._core.episodes()]

    def stats(self) -> dict[str, Any]:
        """Peers, queues and the ledger; and the policy's latency since the last call."""
        return dict(json.loads(self._core.stats()))

    def close(self) -> None:
        """Tells the peers that the run is over. Raises a failure that nothing has raised yet."""
        if self._answering.closing:
            return
        self._answering.closing = True
        atexit.unregister(self.close)
        self._core.stop()
        self._buffer._server_failures.remove(self._failure)
        if not self._reported and (failure := self._failure()):
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._reported |= kind is not None
        self.close()

"""The server that connects rollpack's actors to a learner that the user writes."""

import atexit
import contextlib
import json
import numbers
import os
import threading
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from rollpack import _core
from rollpack._buffer import ReplayBuffer
from rollpack._options import ClosedError, Field, real_number
from rollpack._service.endpoint import Endpoint, Keys
from rollpack._service.policy_adapter import Policy, PolicyAdapter

if TYPE_CHECKING:
    from typing import Self


class Episode(NamedTuple):
    """The return and length of a whole game. With two players, the return is the first player's."""

    total_reward: float
    length: int


class Spec(dict[str, Field]):
    """A dict of an environment's observation fields, with its action space as attributes.

    For discrete actions, `actions` is the number of choices, and `low` and `high` are empty. For
    continuous actions, `actions` is the number of values, and `low` and `high` hold their bounds.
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
    """Chooses actors' actions with `policy`, and records their steps in `buffer`.

    Clients may use the buffer too. Everything but the policy runs in C++ threads, without the GIL.
    If the policy raises or the server fails, the buffer's `sample` raises that error.
    docs/service.md describes the policy's requests and answers, and the recorded rows.

    Args:
        address: ipc://PATH or tcp://HOST:PORT. Port 0 picks a free port.
        buffer: Where steps are stored. Fields that the buffer does not declare are taken from the
            first rows that arrive.
        policy: A function from a request to an answer, each a mapping of arrays. It is called from
            one thread, with gradients off. Without a policy, the server refuses actors.
        config: Values for any of `env.name`, `env.kwargs`, `actors.envs`, `actors.timeout_seconds`
            and `run.seed`.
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
        self._adapter = PolicyAdapter(policy, buffer._target)
        self._failure_reported = False
        self._owner = os.getpid()
        self._close_lock = threading.RLock()
        buffer._before_fields_are_set()
        self._core = _core.Server(
            endpoint,
            buffer._core,
            None if policy is None else self._adapter,
            list(_assignments(config or {})),
        )
        buffer._server_failures.append(self._failure)
        # The server's threads must end before the interpreter does.
        atexit.register(self.close)

    def _failure(self) -> BaseException | None:
        try:
            self._core.check()
        except Exception as error:
            self._failure_reported = True
            return self._adapter.error or error
        return None

    @property
    def address(self) -> str:
        """The address that the server listens on, with the actual port if port 0 was given."""
        return self._core.address()

    @property
    def policy_version(self) -> int:
        """How many `update` blocks have ended."""
        return self._adapter.version

    def spec(self, timeout: float | None = None) -> Spec:
        """Waits for the first actor, and returns its observation fields and action space."""
        end = None if timeout is None else time.monotonic() + real_number("timeout", timeout)
        while (declared := self._core.spec()) is None:
            if self._adapter.closing:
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
        """A `with` block in which to change the weights: the policy is not called meanwhile.

        Leaving the block increments `policy_version`. On a GPU, the policy's next call runs after
        the work queued on the current CUDA stream. If the policy draws random numbers on the GPU,
        capture CUDA graphs inside such a block.
        """
        self._core.check_process()
        return self._adapter.paused()

    def episodes(self) -> list[Episode]:
        """The episodes that ended since the last call, up to the latest 65,536."""
        return [Episode(*episode) for episode in self._core.episodes()]

    def stats(self) -> dict[str, Any]:
        """Counts of peers, queues and steps, and the policy's latency since the last call."""
        return dict(json.loads(self._core.stats()))

    def close(self) -> None:
        """Stops the server, and tells its peers that the run is over.

        If the policy or the server failed and no call has raised that error yet, `close` raises it.
        When the policy itself calls `close`, the server stops once the policy has returned.
        """
        if os.getpid() != self._owner:  # A forked child has no server.
            return
        if threading.get_ident() == self._adapter.policy_thread:
            threading.Thread(target=self._stop, daemon=True).start()
            return
        self._stop()
        atexit.unregister(self.close)
        if not self._failure_reported and (failure := self._failure()):
            raise failure

    def _stop(self) -> None:
        with self._close_lock:  # Every caller waits until the server has stopped.
            if self._adapter.closing:
                return
            self._adapter.closing = True
            self._core.stop()
            self._buffer._server_failures.remove(self._failure)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._failure_reported |= kind is not None
        self.close()

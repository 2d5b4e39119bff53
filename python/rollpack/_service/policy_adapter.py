"""Builds the requests for the user's policy, and validates the policy's answers."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rollpack import _core
from rollpack._arrays.convert import (
    Array,
    as_numpy,
    cast,
    dtype_name,
    flat,
    is_bfloat16,
    widen_bfloat16,
)
from rollpack._arrays.packed import download, view
from rollpack._arrays.target import Target, import_torch
from rollpack._options import ClosedError, Field
from rollpack._service.env_spec import EnvSpec

Policy = Callable[[Mapping[str, Any]], Mapping[str, Any]]
_Arrays = dict[str, Array]

# The fields that every request has after the observation's fields.
_REQUEST_FIELDS = {
    "stream": Field((), "int64"),
    "first": Field((), "bool"),
    "query": Field((), "bool"),
}
_cached_field = functools.lru_cache(Field)  # Making a Field takes as long as a small request.


def _read_answer(
    spec: EnvSpec, answer: Mapping[str, Any], rows: int
) -> tuple[_Arrays, dict[str, Field], _Arrays]:
    """Validates the policy's answer, and splits it for the server.

    Returns the outputs that decide the actions (such as `action_probs`), the fields of the extra
    outputs, and the extra outputs' arrays.
    """
    if not hasattr(answer, "items"):
        raise TypeError(f"the policy returned {type(answer).__name__}, expected a dict of arrays")
    per_action = _cached_field((spec.actions,))
    expected = {
        "action": per_action if spec.low else _cached_field((), "int64"),
        "log_prob": _cached_field(()),
    }
    if not spec.low:
        expected |= {"action_probs": per_action, "sample_probs": per_action}
    gives_action = "action" in answer or "log_prob" in answer or bool(spec.low)
    if any(
        name not in answer
        for name in (("action", "log_prob") if gives_action else ("action_probs",))
    ):
        ways = "action and log_prob" if spec.low else "action_probs, or action and log_prob"
        raise ValueError(f"the policy returned {list(answer)}, expected {ways}")
    known, fields, extras = {}, {}, {}
    for name, value in download(answer).items():
        what = f'the policy\'s "{name}"'
        array, field = as_numpy(what, value), expected.get(name)
        if field and not field.shape:
            array = flat(what, array)
        if array.shape[:1] != (rows,) or (field and array.shape[1:] != field.shape):
            shape = [rows, *field.shape] if field else f"[{rows}, ...]"
            raise ValueError(f"{what}: got shape {list(array.shape)}, expected {shape}")
        if field:
            known[name] = cast(what, array, field.dtype)
            continue
        dtype = (
            "bfloat16" if is_bfloat16(value) else dtype_name(array).replace("float64", "float32")
        )
        fields[name], extras[name] = _cached_field(array.shape[1:], dtype), cast(what, array, dtype)
    # The server reads the arrays after this call, when the policy may be changing the originals.
    return _copied(known), fields, _copied(extras)


def _copied(arrays: _Arrays) -> _Arrays:
    return {name: array.copy() for name, array in arrays.items()}


class PolicyAdapter:
    """Wraps the user's policy for the C++ server, whose thread calls this with each request.

    `paused` holds those calls off during an update.
    """

    def __init__(self, policy: Policy | None, target: Target) -> None:
        self._policy, self._target = policy, target
        self.version = 0
        self.error: BaseException | None = None
        self.closing = False
        self.policy_thread: int | None = None  # Set while the policy is being called.
        self._turnstile, self._lock = threading.Lock(), threading.RLock()
        self._holder: int | None = None
        self._stream: Any = None  # On a GPU, the CUDA stream that the policy runs on.
        if target.device != "cpu" and policy is not None:
            self._stream = import_torch().cuda.Stream(target.device, priority=-1)
            self._wait_for_current_stream()

    def _wait_for_current_stream(self) -> None:
        """Makes the policy's CUDA stream wait for the work on the caller's current stream.

        The reverse wait is not needed, because each policy call synchronises before it returns.
        """
        if self._stream is not None:
            self._stream.wait_stream(import_torch().cuda.current_stream(self._target.device))

    @contextlib.contextmanager
    def _exclusive(self, fail_on_close: bool) -> Iterator[None]:
        # A thread holds the turnstile while it waits for the lock, so that a thread in a tight loop
        # cannot take the lock again first. The lock's holder skips the turnstile to re-enter.
        with contextlib.nullcontext() if self._holder == threading.get_ident() else self._turnstile:
            while not self._lock.acquire(timeout=0.05):
                if fail_on_close and self.closing:
                    raise ClosedError("the server is closed")
        earlier, self._holder = self._holder, threading.get_ident()
        try:
            yield
        finally:
            self._holder = earlier
            self._lock.release()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Holds off policy calls. On exit, increments the version.

        Later calls see the changes made in the block, including work on the current CUDA stream.
        """
        with self._exclusive(fail_on_close=False):
            try:
                yield
            finally:
                self._wait_for_current_stream()
                self.version += 1

    def _request(self, spec: EnvSpec, block: _core.Block, rows: int) -> dict[str, Any]:
        # The server reuses the block, so the policy gets a copy, which the policy may keep.
        packed: Any = block.packed()
        if self._target.is_torch:
            packed = import_torch().from_numpy(packed)
            packed = packed.to(self._target.device, non_blocking=True, copy=True)
        else:
            packed = packed.copy()
        request = {}
        for (name, field), start in zip(
            (spec.fields | _REQUEST_FIELDS).items(), block.starts(), strict=False
        ):
            request[name] = view(packed, start, rows, field)
            if field.dtype == "bfloat16" and not self._target.is_torch:
                request[name] = widen_bfloat16(request[name])
        return request

    def __call__(
        self, spec: EnvSpec, block: _core.Block, rows: int
    ) -> tuple[int, _Arrays, dict[str, Field], _Arrays]:
        assert self._policy is not None
        torch: Any = sys.modules.get("torch")
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(self._exclusive(fail_on_close=True))
                if hasattr(torch, "no_grad"):
                    stack.enter_context(torch.no_grad())
                if self._stream is not None:
                    stack.enter_context(torch.cuda.stream(self._stream))
                    stack.callback(self._stream.synchronize)
                self.policy_thread = threading.get_ident()
                stack.callback(setattr, self, "policy_thread", None)
                answer = self._policy(self._request(spec, block, rows))
                return self.version, *_read_answer(spec, answer, rows)
        except BaseException as error:
            if self.closing and isinstance(error, ClosedError):
                raise
            if not isinstance(error, StopIteration | ClosedError):
                self.error = error
            else:
                # Raised unchanged from `sample`, either type would silently end a loop over
                # batches.
                self.error = RuntimeError(f"the policy raised {error!r}")
                self.error.__cause__ = error
            raise

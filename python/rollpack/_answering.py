"""Both ends of a call to the user's policy."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rollpack import _core
from rollpack._arrays import Array, as_numpy, cast, dtype_name, flat, is_bfloat16, widen_bfloat16
from rollpack._env_spec import EnvSpec
from rollpack._options import ClosedError, Field
from rollpack._packed import download, view
from rollpack._target import Target, import_torch

Policy = Callable[[Mapping[str, Any]], Mapping[str, Any]]
_Arrays = dict[str, Array]

_OF_ANY_REQUEST = {
    "stream": Field((), "int64"),
    "first": Field((), "bool"),
    "query": Field((), "bool"),
}
_field = functools.lru_cache(Field)  # Making one takes as long as a small request.


def _read_answer(
    spec: EnvSpec, answer: Mapping[str, Any], rows: int
) -> tuple[_Arrays, dict[str, Field], _Arrays]:
    """What decides the actions; then the fields of all else, and its arrays."""
    if not hasattr(answer, "items"):
        raise TypeError(f"the policy returned {type(answer).__name__}, expected a dict of arrays")
    each = _field((spec.actions,))
    expected = {"action": each if spec.low else _field((), "int64"), "log_prob": _field(())}
    if not spec.low:
        expected |= {"action_probs": each, "sample_probs": each}
    draws = "action" in answer or "log_prob" in answer or bool(spec.low)
    if any(name not in answer for name in (("action", "log_prob") if draws else ("action_probs",))):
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
        fields[name], extras[name] = _field(array.shape[1:], dtype), cast(what, array, dtype)
    # The server reads them after this call, when the policy's own arrays may be changing.
    return _copied(known), fields, _copied(extras)


def _copied(arrays: _Arrays) -> _Arrays:
    return {name: array.copy() for name, array in arrays.items()}


class Answering:
    """The server's thread calls it with each request. `paused` keeps it out during an update."""

    def __init__(self, policy: Policy | None, target: Target) -> None:
        self._policy, self._target = policy, target
        self.version = 0
        self.error: BaseException | None = None
        self.closing = False
        self._door, self._lock = threading.Lock(), threading.RLock()
        self._holder: int | None = None
        self._stream: Any = None  # The policy's own, on a GPU.
        if target.device != "cpu" and policy is not None:
            self._stream = import_torch().cuda.Stream(target.device, priority=-1)
            self._order_streams()

    def _order_streams(self) -> None:
        """The other way needs nothing, as a call has waited for its answer when it returns."""
        if self._stream is not None:
            self._stream.wait_stream(import_torch().cuda.current_stream(self._target.device))

    @contextlib.contextmanager
    def _turn(self, gives_up: bool) -> Iterator[None]:
        # Whoever waits holds the door, so that a tight loop on the other side cannot starve it.
        with contextlib.nullcontext() if self._holder == threading.get_ident() else self._door:
            while not self._lock.acquire(timeout=0.05):
                if gives_up and self.closing:
                    raise ClosedError("the server is closed")
        earlier, self._holder = self._holder, threading.get_ident()
        try:
            yield
        finally:
            self._holder = earlier
            self._lock.release()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Later calls see what was done meanwhile, on the current stream too, as a new version."""
        with self._turn(gives_up=False):
            try:
                yield
            finally:
                self._order_streams()
                self.version += 1

    def _request(self, spec: EnvSpec, block: _core.Block, rows: int) -> dict[str, Any]:
        # The block is used again, so the policy gets a copy, which it may keep.
        packed: Any = block.packed()
        if self._target.is_torch:
            packed = import_torch().from_numpy(packed)
            packed = packed.to(self._target.device, non_blocking=True, copy=True)
        else:
            packed = packed.copy()
        request = {}
        for (name, field), start in zip(
            (spec.fields | _OF_ANY_REQUEST).items(), block.starts(), strict=False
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
                stack.enter_context(self._turn(gives_up=True))
                if hasattr(torch, "no_grad"):
                    stack.enter_context(torch.no_grad())
                if self._stream is not None:
                    stack.enter_context(torch.cuda.stream(self._stream))
                    stack.callback(self._stream.synchronize)
                answer = self._policy(self._request(spec, block, rows))
                return self.version, *_read_answer(spec, answer, rows)
        except BaseException as error:
            if self.closing and isinstance(error, ClosedError):
                raise
            if not isinstance(error, StopIteration | ClosedError):
                self.error = error
            else:
                # Either would end a loop over batches without a word.
                self.error = RuntimeError(f"the policy raised {error!r}")
                self.error.__cause__ = error
            raise

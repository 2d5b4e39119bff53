"""Asks a server's policy about observations that are not recorded."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rollpack import _core
from rollpack._arrays.convert import Array, widen_bfloat16
from rollpack._arrays.packed import download
from rollpack._arrays.rows import cast_rows, flat_rows, infer_fields, read_rows
from rollpack._options import ClosedError, Field
from rollpack._service.endpoint import Endpoint
from rollpack._service.env_spec import EnvSpec, row_type

_TimeLeft = Callable[[], float | None]  # What remains of a call's timeout.


def _infer_spec(request: Mapping[str, Any], actions: int | None) -> EnvSpec:
    request = flat_rows(request, {})
    arrays = read_rows(request, {})
    fields = infer_fields(request, arrays, {}, sums_reward=False, roles={})
    if "action_mask" in fields:
        shape = fields["action_mask"].shape
        fields["action_mask"] = Field(shape, "bool")
        actions = actions or math.prod(shape)
    if "player" in fields:
        fields["player"] = Field((), "uint8")
    if actions is None:
        raise ValueError("the server does not know the actions yet; give action_mask, or actions=")
    return EnvSpec(fields, actions)


class Queries:
    """A client's query session, opened at the first query and reopened whenever it is lost."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._lock = threading.Lock()
        self._session: tuple[_core.Querier, EnvSpec, int] | None = None

    def ask(
        self, request: Mapping[str, Any], actions: int | None, timeout: float | None
    ) -> dict[str, Array]:
        """See `Client.query`."""
        request = download(request) if hasattr(request, "items") else request
        end = math.inf if timeout is None else time.monotonic() + timeout

        def left() -> float | None:
            return None if timeout is None else max(end - time.monotonic(), 0)

        if not self._lock.acquire(timeout=-1 if timeout is None else min(max(timeout, 0), 1e9)):
            raise TimeoutError("another thread's query did not end in time")
        try:
            while True:
                # An error leaves the session unusable, so it is put back only after a success.
                session, self._session = self._session, None
                try:
                    session = session or self._open(request, actions, left)
                    answer = self._ask(*session, request, left)
                except InterruptedError:
                    continue
                self._session = session
                return answer
        finally:
            self._lock.release()

    def close(self) -> None:
        """Ends the query that another thread is waiting for."""
        self._endpoint.closed = True

    def _open(
        self, request: Mapping[str, Any], actions: int | None, left: _TimeLeft
    ) -> "tuple[_core.Querier, EnvSpec, int]":
        wait_seconds = self._endpoint.wait if (timeout := left()) is None else timeout
        end = time.monotonic() + wait_seconds
        while True:
            core = _core.Querier(self._endpoint, left())
            server_spec, max_rows, has_env_name = core.describe()
            if server_spec or not has_env_name:
                break
            if time.monotonic() >= end:
                raise TimeoutError(
                    f"the first actor decides the fields; none came in {wait_seconds:.3g} s"
                )
            if self._endpoint.closed:
                raise ClosedError("the client is closed")
            time.sleep(0.2)
        spec = server_spec or _infer_spec(request, actions)
        core.declare(spec, left())
        return core, spec, max_rows

    @staticmethod
    def _ask(
        core: "_core.Querier",
        spec: EnvSpec,
        max_rows: int,
        request: Mapping[str, Any],
        left: _TimeLeft,
    ) -> dict[str, Array]:
        arrays = cast_rows(read_rows(flat_rows(request, {}), spec.fields), spec.fields)
        rows = np.empty(len(next(iter(arrays.values()))), row_type(spec.fields))
        if not len(rows):
            raise ValueError("a query needs at least one row")
        for name, array in arrays.items():
            rows[name] = array
        pieces = []
        for first in range(0, len(rows), max_rows):
            chunk = rows[first : first + max_rows]
            version, action, *probs, fields, extras = core.query(chunk.view(np.uint8), left())
            piece: dict[str, Array] = {"policy_version": np.full(len(chunk), version)}
            piece["action"] = (
                np.frombuffer(action, np.float32).reshape(len(chunk), -1)
                if spec.low
                else np.frombuffer(action, np.int64)
            )
            for name, raw in zip(("action_probs", "sample_probs"), probs, strict=True):
                if raw:
                    piece[name] = np.frombuffer(raw, np.float32).reshape(len(chunk), -1)
            for name, field in fields.items():
                column = np.frombuffer(extras, row_type(fields))[name]
                piece[name] = widen_bfloat16(column) if field.dtype == "bfloat16" else column
            pieces.append(piece)
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

"""Asks a server's policy about observations that are not recorded."""

import math
import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from rollpack import _core
from rollpack._arrays import Array, widen_bfloat16
from rollpack._endpoint import Endpoint
from rollpack._env_spec import EnvSpec, row_type
from rollpack._options import Field
from rollpack._packed import download
from rollpack._rows import cast_rows, infer_fields, read_rows


def _infer_spec(request: Mapping[str, Any], actions: int | None) -> EnvSpec:
    arrays = read_rows(request, {})
    fields = infer_fields(request, arrays, {}, sums_reward=False)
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
    """Opens a session when it is first asked, and another whenever that is lost."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._lock = threading.Lock()
        self._session: tuple[_core.Querier, EnvSpec, int] | None = None

    def ask(
        self, request: Mapping[str, Any], actions: int | None, timeout: float | None
    ) -> dict[str, Array]:
        """See `Client.query`."""
        request = download(request) if hasattr(request, "items") else request
        with self._lock:
            while True:
                session, self._session = self._session, None  # An error leaves it unusable.
                try:
                    session = session or self._open(request, actions, timeout)
                    answer = self._ask(*session, request, timeout)
                except InterruptedError:
                    continue
                self._session = session
                return answer

    def _open(
        self, request: Mapping[str, Any], actions: int | None, timeout: float | None
    ) -> "tuple[_core.Querier, EnvSpec, int]":
        patience = self._endpoint.wait if timeout is None else timeout
        end = time.monotonic() + patience
        while True:
            core = _core.Querier(self._endpoint, timeout)
            known, most_rows, names_env = core.describe()
            if known or not names_env:
                break
            if time.monotonic() >= end:
                raise TimeoutError(f"the first actor decides the fields; none came in {patience} s")
            time.sleep(0.2)
        spec = known or _infer_spec(request, actions)
        core.declare(spec, timeout)
        return core, spec, most_rows

    @staticmethod
    def _ask(
        core: "_core.Querier",
        spec: EnvSpec,
        most_rows: int,
        request: Mapping[str, Any],
        timeout: float | None,
    ) -> dict[str, Array]:
        arrays = cast_rows(read_rows(request, spec.fields), spec.fields)
        rows = np.empty(len(next(iter(arrays.values()))), row_type(spec.fields))
        if not len(rows):
            raise ValueError("a query needs at least one row")
        for name, array in arrays.items():
            rows[name] = array
        pieces = []
        for first in range(0, len(rows), most_rows):
            some = rows[first : first + most_rows]
            version, action, *probs, fields, extras = core.query(some.view(np.uint8), timeout)
            piece: dict[str, Array] = {"policy_version": np.full(len(some), version)}
            piece["action"] = (
                np.frombuffer(action, np.float32).reshape(len(some), -1)
                if spec.low
                else np.frombuffer(action, np.int64)
            )
            for name, raw in zip(("action_probs", "sample_probs"), probs, strict=True):
                if raw:
                    piece[name] = np.frombuffer(raw, np.float32).reshape(len(some), -1)
            for name, field in fields.items():
                column = np.frombuffer(extras, row_type(fields))[name]
                piece[name] = widen_bfloat16(column) if field.dtype == "bfloat16" else column
            pieces.append(piece)
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

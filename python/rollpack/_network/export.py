"""`rollpack export`: a saved policy as an ONNX model, or as a program of `torch.export`."""

import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from rollpack import _layout as layout
from rollpack._network import heads
from rollpack._network.encoder import Factory
from rollpack._policy import Policy, build_policy, read_saved

_TRACED_ROWS, _CHECKED_ROWS = 2, 5  # They differ, to check that the number of rows may vary.


class _Positional(nn.Module):
    """Takes the observation, and then those of `action_mask` and `state` that are in `names`."""

    def __init__(self, policy: Policy, names: list[str]) -> None:
        super().__init__()
        self.policy, self._names = policy, names

    def forward(self, *inputs: Any) -> Any:
        return self.policy(**dict(zip(self._names, inputs, strict=True)))


class Export:
    """Each method writes a file, loads it again, and raises unless its outputs are the policy's."""

    def __init__(self, path: Path, factory: Factory | None) -> None:
        arrays, metadata = read_saved(path)
        model = json.loads(metadata["policy"]) | {"precision": "float32"}  # Few runtimes have bf16.
        self._policy = build_policy(path, arrays, metadata | {"policy": json.dumps(model)}, factory)
        self._env = json.loads(metadata["env"])
        self._fields = {field["name"]: field for field in self._env["observation"]}
        obs = self._fields["obs"]
        whole = layout.Part((), tuple(obs["shape"]), obs["dtype"])
        self._parts = layout.decode(self._env.get("layout", "")) or [whole]
        self._module = _Positional(self._policy, list(self._inputs(1))).eval()

    def _inputs(self, rows: int) -> dict[str, Any]:
        random, values = np.random.default_rng(0), []
        value: Any
        for part in self._parts:
            if part.choices:
                value = random.integers(part.counts, size=(rows, part.size)) + part.starts
            elif part.dtype.startswith("float"):
                value = random.normal(size=(rows, part.size))
            else:
                value = random.integers(2, size=(rows, part.size))
            values.append(torch.from_numpy(value.reshape(rows, *part.shape).astype(part.dtype)))
        inputs = {"obs": layout.nest(self._parts, values)}
        if mask := self._fields.get("action_mask"):
            inputs["action_mask"] = torch.ones(rows, *mask["shape"], dtype=torch.bool)
        if size := self._policy.state_size:
            inputs["state"] = torch.from_numpy(random.uniform(-1, 1, (rows, size))).float()
        return inputs

    def input_names(self) -> list[str]:
        return [part.name for part in self._parts] + list(self._inputs(1))[1:]

    def output_names(self) -> list[str]:
        names = [
            ".".join(map(str, ("action_probs" if part.choices else "action", *part.path)))
            for part in heads.action_parts(self._env)
        ]
        return [*names, "next_state"] if self._policy.state_size else names

    def _program(self) -> Any:
        inputs, rows = tuple(self._inputs(_TRACED_ROWS).values()), torch.export.Dim.DYNAMIC
        shapes = pytree.tree_map(lambda _: {0: rows}, inputs)
        return torch.export.export(self._module, inputs, dynamic_shapes=(shapes,))

    def _check(self, run: Callable[[tuple[Any, ...]], Any]) -> None:
        inputs = tuple(self._inputs(_CHECKED_ROWS).values())
        expected: list[Tensor] = pytree.tree_leaves(self._module(*inputs))
        for got, wanted in zip(pytree.tree_leaves(run(inputs)), expected, strict=True):
            if not np.allclose(got, wanted, rtol=1e-3, atol=1e-4):
                raise RuntimeError("the exported policy gives other outputs than the policy")

    def to_torch(self, path: Path) -> None:
        with path.open("wb") as file:
            torch.export.save(self._program(), file)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            loaded = torch.export.load(file).module()
        self._check(lambda inputs: loaded(*inputs))

    def to_onnx(self, path: Path) -> None:
        import onnxruntime  # noqa: PLC0415 (optional)

        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        names = self.input_names()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self._program(), input_names=names, output_names=self.output_names(), verbose=False
            ).save(path, external_data=False)
        session = onnxruntime.InferenceSession(
            path.read_bytes(), providers=["CPUExecutionProvider"]
        )
        self._check(
            lambda inputs: session.run(
                None, {n: x.numpy() for n, x in zip(names, pytree.tree_leaves(inputs), strict=True)}
            )
        )

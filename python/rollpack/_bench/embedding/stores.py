"""Measures the stores that hold more than the memory would: compressed, and mapped from a file."""

import functools
import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from rollpack._bench.replay.timing import mean_microseconds, median_of_rounds
from rollpack._buffer import ReplayBuffer
from rollpack._options import Field

_ENVS = 8


def _play(game: str, steps: int) -> list[dict[str, Any]]:
    """Transitions of random play, with the usual preprocessing."""
    from ale_py.vector_env import AtariVectorEnv

    env, random = AtariVectorEnv(game, _ENVS), np.random.default_rng(0)
    obs, adds = env.reset(seed=0)[0].copy(), []
    for _ in range(steps):
        action = random.integers(env.single_action_space.n, size=_ENVS)
        next_obs, reward, terminated, _, _ = (np.copy(value) for value in env.step(action))
        adds.append(
            {
                "obs": obs,
                "next_obs": next_obs,
                "action": action,
                "reward": reward,
                "terminated": terminated,
            }
        )
        obs = next_obs
    env.close()
    return adds


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def measure_compression(game: str, capacity: int, seconds: float) -> dict[str, Any]:
    """Fills a plain and a compressed buffer by repeating 10,000 transitions, and samples both."""
    adds, buffers, report = _play(game, min(capacity, 10_000) // _ENVS), {}, {}
    for kind in ("plain", "compressed"):
        before, start = _resident_bytes(), time.perf_counter()
        field = Field((4, 84, 84), "uint8", stack=4, compress=kind == "compressed")
        buffer = buffers[kind] = ReplayBuffer(capacity, {"obs": field})
        for rows in itertools.islice(itertools.cycle(adds), capacity // _ENVS):
            buffer.add(rows, range(_ENVS))
        report[kind] = {
            "rows": len(buffer),
            "resident_bytes": _resident_bytes() - before,
            "add_us_a_row": (time.perf_counter() - start) / capacity * 1e6,
        }
    for size in (32, 512):
        rounds = {
            kind: functools.partial(
                mean_microseconds, functools.partial(buffer.sample, size), seconds
            )
            for kind, buffer in buffers.items()
        }
        for kind, microseconds in median_of_rounds(rounds).items():
            report[kind][f"sample_{size}_us"] = microseconds
    return report


def measure_mapped_store(size: int, batches: int) -> dict[str, Any]:
    """Fills a store of `size` bytes in the current folder, and checks every row that it samples."""
    words, piece = 2048, 256
    capacity = max(size // (8 * words) // piece, 1) * piece
    fields = {"x": Field(words, "int64")}
    try:
        ReplayBuffer(capacity, fields)
        fits = True
    except MemoryError:
        fits = False
    with tempfile.TemporaryDirectory(dir=".") as folder:
        buffer, start = ReplayBuffer(capacity, fields, path=folder), time.perf_counter()
        for first in range(0, capacity, piece):
            buffer.add({"x": np.arange(first * words, (first + piece) * words).reshape(piece, -1)})
        filled, wrong = time.perf_counter(), 0
        for _ in range(batches):
            batch = buffer.sample(32)
            wrong += int((batch["x"] != batch.ids[:, None] * words + np.arange(words)).any(1).sum())
        return {
            "bytes": buffer.stats()["bytes"],
            "fits_in_memory": fits,
            "fill_seconds": filled - start,
            "sample_32_us": (time.perf_counter() - filled) / batches * 1e6,
            "wrong_rows": wrong,
        }

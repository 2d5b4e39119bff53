"""`rollpack bench atari`: the atari preset, against its emulators running with no learner."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from rollpack._bench.pipeline.runs import timed_run
from rollpack._bench.table import format_table


def _step_alone(envs: int, seconds: float, barrier: Any) -> float:
    import ale_py  # noqa: PLC0415 (optional; the training run has already used it)

    env = ale_py.AtariVectorEnv("pong", envs, num_threads=1, repeat_action_probability=0.0)
    env.reset(seed=0)
    random = np.random.default_rng(0)
    barrier.wait()
    start, steps = time.perf_counter(), 0
    while (took := time.perf_counter() - start) < seconds:
        env.step(random.integers(6, size=envs))
        steps += envs
    return steps / took


def bench_atari(
    device: str, actors: int, envs: int, seconds: float, *overrides: str
) -> dict[str, Any]:
    """Measures, prints the table, and returns the figures. `overrides` are for the preset."""
    sizes = (f"actors.count={actors}", f"actors.envs={envs}", f"learner.device={device}")
    run = timed_run("atari", seconds, *sizes, *overrides)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(actors, context) as pool:
        barrier = manager.Barrier(actors, timeout=120)
        rates = [pool.submit(_step_alone, envs, seconds / 2, barrier) for _ in range(actors)]
        alone = sum(rate.result() for rate in rates)
    ours = run["steps_per_second"]
    table = [
        [f"Pong, {actors} processes of {envs} games", "steps/s", "share"],
        ["ale-py alone, with random actions", f"{alone:,.0f}", ""],
        [f"Trained on by PPO, on {run['device']}", f"{ours:,.0f}", f"{ours / alone:.0%}"],
    ]
    print(format_table(table))
    return {"actors": actors, "envs": envs, "alone_steps_per_second": alone, "run": run}

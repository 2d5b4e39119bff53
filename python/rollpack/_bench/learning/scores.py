"""Trains each standard task on several seeds, and compares the median score with a target."""

import json
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from rollpack._bench.table import format_table
from rollpack._run import programs
from rollpack._run.programs import FAILED, CommandError
from rollpack._train import train

PARTS = "py:rollpack._bench.learning.parts"


class Task(NamedTuple):
    preset: str
    overrides: dict[str, Any]
    target: float
    # The reference's score is `scale` x the return + `offset`.
    scale: float = 1
    offset: float = 0


TASKS = {
    "pendulum-sac": Task("pendulum-sac", {"env.name": "gym:Pendulum-v1"}, -170),
    "halfcheetah-sac": Task("mujoco-sac", {}, 5000),
    "halfcheetah-ppo": Task("mujoco", {}, 4000),
    "hopper-ppo": Task("mujoco", {"env.name": "gym:Hopper-v5"}, 2300),
    "cartpole-lstm": Task(
        "cartpole",
        {
            "env.name": f"{PARTS}:cartpole_without_velocities",
            "model.memory": "lstm",
            "run.steps": 300_000,
        },
        475,
    ),
    # MAPPO's version of the task does not halve the rewards, and counts each of the 3 agents as
    # colliding with itself in each of the 25 steps.
    "simple-spread": Task(
        "cartpole",
        {
            "env.name": "zoo:mpe2.simple_spread_v4",
            "run.steps": 6_000_000,
            "actors": {"count": 2, "envs": 32},
            "model": {"hidden": [128, 128], "activation": "relu"},
            "learner": {
                "batch_size": 1200,
                "epochs": 8,
                "rollout": 25,
                "gamma": 0.95,
                "learning_rate": 2e-3,
            },
            "ppo": {
                "normalize_obs": True,
                "normalize_rewards": True,
                "lambda": 0.8,
                "final_entropy": 0,
            },
            "eval": {"deterministic": True, "episodes": 300, "every_seconds": 0},
        },
        -137.5,
        scale=2,
        offset=-75,
    ),
}


def finished_run(preset: str, overrides: dict[str, Any], out: Path) -> dict[str, Any]:
    """Returns the summary of a run. A run that `out` holds already is reused, or continued."""
    path = out / "summary.json"
    summary: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    if summary.get("status") == "finished":
        return summary
    config = programs.PACKAGE / "configs" / f"{preset}.toml"
    try:
        return train(config, overrides, out=out, resume=True, quiet=True).summary
    except (RuntimeError, ValueError) as error:
        raise CommandError(f"{out.name}: {error}", FAILED) from None


def _plot(folders: dict[str, list[Path]], out: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415 (takes a second)

    from rollpack._cli.curves import Run  # noqa: PLC0415
    from rollpack._cli.plot import draw, finish_axes  # noqa: PLC0415

    rows = -(-len(folders) // 3)
    figure = Figure(figsize=(12, 3.2 * rows), layout="constrained")
    for place, (name, runs) in enumerate(folders.items(), start=1):
        axes, task = figure.add_subplot(rows, 3, place), TASKS[name]
        draw(axes, [Run.read(run) for run in runs], "episode_return", False, "C0")
        axes.axhline((task.target - task.offset) / task.scale, color="grey", linestyle="--")
        finish_axes(axes, name)
    figure.savefig(out, dpi=80)


def bench_learning(
    names: list[str], seeds: int, folder: Path, plot: Path | None, quick: bool
) -> dict[str, Any]:
    """Prints a table of the final evaluations, and returns the figures."""
    folders = {name: [folder / f"{name}-{seed}" for seed in range(seeds)] for name in names}
    report, table = {}, [["task", "steps", "scores", "median", "target", "met"]]
    for name, runs in folders.items():
        task = TASKS[name]
        shorter = {"run.steps": 1100, "eval.episodes": 2} if quick else {}
        summaries = [
            finished_run(task.preset, task.overrides | shorter | {"run.seed": seed}, run)
            for seed, run in enumerate(runs)
        ]
        scores = [task.scale * summary["eval_return"] + task.offset for summary in summaries]
        median = statistics.median(scores)
        report[name] = {"scores": scores, "median": median, "target": task.target}
        each = " ".join(f"{score:.0f}" for score in scores)
        met = "yes" if median >= task.target else "no"
        table.append(
            [name, f"{summaries[0]['steps']:,}", each, f"{median:.0f}", f"{task.target:g}", met]
        )
    print(format_table(table))
    if plot:
        _plot(folders, plot)
    return report

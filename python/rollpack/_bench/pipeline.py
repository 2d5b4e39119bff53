"""`rollpack bench pipeline`: whole runs of PPO on CartPole, as they grow and beside the peers."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from rollpack._bench.table import format_table
from rollpack._cli import programs
from rollpack._cli.programs import FAILED, CommandError

_TARGET_RETURN = 475
# The peers' scripts train the same way.
_TRAINING = (
    "model.hidden=[64, 64]",
    "model.activation=relu",
    "learner.epochs=1",
    "learner.rollout=32",
    "learner.learning_rate=3e-3",
    "learner.anneal=false",
)
_GYMNASIUM = {
    "single": ("env.name=gym:CartPole-v1", "env.kwargs.vectorization_mode=sync"),
    "vector": ("env.name=gym:CartPole-v1",),
}
# Each peer's script, and the set-ups of which its fastest counts.
_PEERS = {
    "Sample Factory": ("sample_factory_peer.py", ("serial", "one_split", "two_splits")),
    "Stable-Baselines3": ("sb3_peer.py", ("one_thread", "all_threads")),
}

Figures = dict[str, Any]


class Setup(NamedTuple):
    device: str
    seconds: float
    batch_size: int
    actors: int
    envs: int  # In each actor.


def steady_figures(lines: list[Figures]) -> Figures:
    """From a run's metrics. The time up to the first line that has trained is warm-up."""
    trained = [line for line in lines if line["steps"]]
    if len(trained) < 2 or trained[-1]["steps"] == trained[0]["steps"]:
        raise CommandError("a run was too short to measure; raise --seconds", FAILED)
    first, last = trained[0], trained[-1]
    steps = last["steps"] - first["steps"]
    latencies = [line["inference_us"] for line in trained[1:] if "inference_us" in line]
    solved = (line for line in lines if (line["episode_return"] or 0) >= _TARGET_RETURN)
    return {
        "steps_per_second": steps / (last["seconds"] - first["seconds"]),
        "learner_us_per_step": 1e6 * (last["cpu_seconds"] - first["cpu_seconds"]) / steps,
        "inference_p50_us": statistics.median(each["p50"] for each in latencies),
        "inference_p99_us": statistics.median(each["p99"] for each in latencies),
        "lag": statistics.mean(line["lag"] for line in trained[1:] if line["lag"] is not None),
        "dropped_for_lag": last["ledger"]["dropped"].get("lag", 0),
        "seconds_to_target": next((line["seconds"] for line in solved), None),
    }


def _train(setup: Setup, *env: str) -> Figures:
    sizes = (
        f"actors.count={setup.actors}",
        f"actors.envs={setup.envs}",
        f"learner.batch_size={setup.batch_size}",
        f"learner.device={setup.device}",
    )
    limits = ("run.steps=1e15", f"run.seconds={setup.seconds}", "eval.episodes=0")
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "rollpack", "train", "cartpole", "--out", run]
        done = subprocess.run(
            [*command, *_TRAINING, *sizes, *limits, *env], capture_output=True, check=False
        )
        if done.returncode != 0:
            raise programs.failure("a run", done.returncode, done.stderr)
        lines = Path(run, "metrics.jsonl").read_text().splitlines()
        device = json.loads(Path(run, "summary.json").read_text())["device"]
    return {"device": device, **steady_figures([json.loads(line) for line in lines])}


def _peer(python: Path, script: str, settings: Figures) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-I", Path(__file__).with_name(script), json.dumps(settings)]
        done = subprocess.run(list(map(str, command)), capture_output=True, check=False, cwd=folder)
    if done.returncode != 0:
        raise programs.failure(script, done.returncode, done.stderr)
    return float(done.stdout.split()[-1])


def _sweep(base: Setup, actors: list[int], envs: list[int], floats: list[int]) -> list[Figures]:
    native = [base._replace(actors=count) for count in actors]
    native += [base._replace(envs=count) for count in envs[1:]]
    runs = [{"env": "native", "floats": 4, **setup._asdict(), **_train(setup)} for setup in native]
    for count in floats:
        env = ("env.name=py:rollpack._bench.padded_cartpole:make", f"env.kwargs.floats={count}")
        runs.append({"env": "Gymnasium", "floats": count, **base._asdict(), **_train(base, *env)})
    table = [["env", "actors", "envs", "floats", "steps/s", "learner us/step", "p50 us", "p99 us"]]
    table[0] += ["lag", "dropped", f"s to {_TARGET_RETURN}"]
    for run in runs:
        solved = run["seconds_to_target"]
        table.append(
            [
                run["env"],
                *(f"{run[key]:,.0f}" for key in ("actors", "envs", "floats", "steps_per_second")),
                f"{run['learner_us_per_step']:.2f}",
                *(f"{run[key]:,.0f}" for key in ("inference_p50_us", "inference_p99_us")),
                f"{run['lag']:.1f}",
                f"{run['dropped_for_lag']:,}",
                "not reached" if solved is None else f"{solved:.0f}",
            ]
        )
    print(f"PPO on CartPole, on {runs[0]['device']}\n{format_table(table)}", flush=True)
    return runs


def _compare(setup: Setup, pythons: dict[str, Path]) -> Figures:
    rates: dict[str, dict[str, dict[str, float]]] = {}
    table = [["environments", "rollpack", *pythons, "gain"]]
    for kind, env in _GYMNASIUM.items():
        ours = _train(setup, *env)
        shared = {**setup._asdict(), "device": ours["device"], "vector": kind == "vector"}
        rates[kind] = {"rollpack": {"train": ours["steps_per_second"]}}
        for peer, python in pythons.items():
            script, ways = _PEERS[peer]
            rates[kind][peer] = {way: _peer(python, script, shared | {"way": way}) for way in ways}
        best = [max(ways.values()) for ways in rates[kind].values()]
        table.append([kind, *(f"{rate:,.0f}" for rate in best), f"{best[0] / max(best[1:]):.1f}x"])
    print(f"\nSteps trained per second on Gymnasium's CartPole-v1\n{format_table(table)}")
    return rates


def bench_pipeline(
    base: Setup, actors: list[int], envs: list[int], floats: list[int], pythons: dict[str, Path]
) -> Figures:
    """Prints tables, and returns their figures. `pythons` have the peers that they are keyed by."""
    report = {"cores": len(os.sched_getaffinity(0)), "runs": _sweep(base, actors, envs, floats)}
    return report | ({"peers": _compare(base, pythons)} if pythons else {})

"""`rollpack bench pipeline`: whole runs of PPO on CartPole, as they grow and beside the peers."""

import itertools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from rollpack import _programs as programs
from rollpack._bench.runs import Figures, timed_run
from rollpack._bench.table import format_table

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
    "single": ("env.name=py:rollpack._bench.cartpoles:single",),
    "vector": ("env.name=gym:CartPole-v1",),
}
# Each peer's script, and its set-ups without and with worker processes. Its fastest counts.
_PEERS = {
    "Sample Factory": ("sample_factory_peer.py", ("serial",), ("one_split", "two_splits")),
    "Stable-Baselines3": ("sb3_peer.py", ("one_thread", "all_threads"), ()),
}


class Setup(NamedTuple):
    device: str
    seconds: float
    batch_size: int
    actors: int
    envs: int  # In each actor.


def _train(setup: Setup, *env: str) -> Figures:
    sizes = (
        f"actors.count={setup.actors}",
        f"actors.envs={setup.envs}",
        f"learner.batch_size={setup.batch_size}",
        f"learner.device={setup.device}",
    )
    return timed_run("cartpole", setup.seconds, *_TRAINING, *sizes, *env, target=_TARGET_RETURN)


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
        env = ("env.name=py:rollpack._bench.cartpoles:padded", f"env.kwargs.floats={count}")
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
    # Everyone gets the same environments, in as many processes as suits them.
    halved = setup._replace(actors=2 * setup.actors, envs=setup.envs // 2)
    setups = [setup] if setup.envs % 4 else [setup, halved]
    rates: dict[str, dict[str, dict[str, float]]] = {}
    table = [["environments", "rollpack", *pythons, "gain"]]
    for kind, env in _GYMNASIUM.items():
        runs = {f"{each.actors} actors": _train(each, *env) for each in setups}
        shared = {"device": next(iter(runs.values()))["device"], "vector": kind == "vector"}
        rates[kind] = {"rollpack": {way: run["steps_per_second"] for way, run in runs.items()}}
        for peer, python in pythons.items():
            script, alone, with_workers = _PEERS[peer]
            ways = {way: setup._asdict() | {"way": way} for way in alone}
            for way, each in itertools.product(with_workers, setups):
                ways[f"{way}, {each.actors} workers"] = each._asdict() | {"way": way}
            rates[kind][peer] = {way: _peer(python, script, s | shared) for way, s in ways.items()}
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

"""`rollpack bench pipeline`: whole runs of PPO on CartPole, at several sizes and beside peers."""

import functools
import itertools
import json
import os
from pathlib import Path
from typing import NamedTuple

from rollpack._bench.failures import Failures
from rollpack._bench.peer_programs import peer_report
from rollpack._bench.pipeline import native_peers
from rollpack._bench.pipeline.runs import Figures, timed_run
from rollpack._bench.pipeline.stages import format_stages
from rollpack._bench.pipeline.training import ONE_PASS
from rollpack._bench.table import format_table

_TARGET_RETURN = 475
_GYMNASIUM = {
    "single": ("env.name=py:rollpack._bench.pipeline.cartpoles:single",),
    "vector": ("env.name=gym:CartPole-v1",),
}
# For each other library: its script, its set-ups without worker processes, and its set-ups with
# them. A library's fastest set-up is the one that is compared.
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
    # The scripts in _PEERS use the same settings.
    training = ONE_PASS._replace(envs=setup.actors * setup.envs, batch_size=setup.batch_size)
    overrides = (*training.overrides(setup.actors), f"learner.device={setup.device}", *env)
    return timed_run("cartpole", setup.seconds, *overrides, target=_TARGET_RETURN)


def _peer(python: Path, script: str, settings: Figures) -> float:
    command: list[str | Path] = [python, "-I", Path(__file__).with_name(script)]
    report = peer_report([*command, json.dumps(settings)], ["steps_per_second"])
    return float(report["steps_per_second"])


def _sweep(base: Setup, actors: list[int], envs: list[int], floats: list[int]) -> list[Figures]:
    native = [base._replace(actors=count) for count in actors]
    native += [base._replace(envs=count) for count in envs[1:]]
    runs = [{"env": "native", "floats": 4, **setup._asdict(), **_train(setup)} for setup in native]
    for count in floats:
        env = (
            "env.name=py:rollpack._bench.pipeline.cartpoles:padded",
            f"env.kwargs.floats={count}",
        )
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
    print(f"PPO on CartPole, on {runs[0]['device']}\n{format_table(table)}")
    print(f"\n{format_stages(runs)}", flush=True)
    return runs


def _compare(setup: Setup, pythons: dict[str, Path], failures: Failures) -> Figures:
    # Every library gets the same number of environments, in whichever number of processes is faster
    # for it.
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
            calls = {
                way: functools.partial(_peer, python, script, settings | shared)
                for way, settings in ways.items()
            }
            if worked := failures.attempt_setups(peer, calls):
                rates[kind][peer] = worked
        best = {library: max(ways.values()) for library, ways in rates[kind].items()}
        ours = best.pop("rollpack")
        theirs = [f"{best[peer]:,.0f}" if peer in best else "-" for peer in pythons]
        gain = f"{ours / max(best.values()):.1f}x" if best else "-"
        table.append([kind, f"{ours:,.0f}", *theirs, gain])
    print(f"\nSteps trained per second on Gymnasium's CartPole-v1\n{format_table(table)}")
    return rates


def bench_pipeline(
    base: Setup,
    actors: list[int],
    envs: list[int],
    floats: list[int],
    pythons: dict[str, Path],
    quick: bool,
) -> Figures:
    """Prints tables, and returns their figures.

    `pythons` maps the name of each library to compare with to a Python that has it installed.
    """
    report = {"cores": len(os.sched_getaffinity(0)), "runs": _sweep(base, actors, envs, floats)}
    failures = Failures()
    if gymnasium := {peer: path for peer, path in pythons.items() if peer in _PEERS}:
        report["peers"] = _compare(base, gymnasium, failures)
    if native := {peer: path for peer, path in pythons.items() if peer in native_peers.PEERS}:
        report["native_peers"] = native_peers.compare_native(native, base.seconds, quick, failures)
    return report | {"failed_peers": failures.errors}

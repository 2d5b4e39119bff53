"""PPO on a CartPole compiled into each library: rollpack beside JAX and RLtools, on the CPU."""

import functools
import statistics
import tempfile
from pathlib import Path

from rollpack._bench.failures import Failures
from rollpack._bench.pipeline.jax_setups import jax_setups
from rollpack._bench.pipeline.rltools_setups import rltools_setups
from rollpack._bench.pipeline.runs import RESULT_KEYS, Figures, Run, timed_run
from rollpack._bench.pipeline.training import FOUR_PASSES, ONE_PASS, Training
from rollpack._bench.table import format_table

PEERS = ("JAX", "RLtools")
_WORKLOADS = {"one pass": ONE_PASS, "four passes": FOUR_PASSES}
_TRIAL_SECONDS = 3
_ROUNDS = 3


def _our_setups(training: Training) -> dict[str, Run]:
    def run(actors: int, seconds: float) -> Figures:
        return timed_run("cartpole", seconds, *training.overrides(actors), "learner.device=cpu")

    return {"1 actor": functools.partial(run, 1), "2 actors": functools.partial(run, 2)}


def _setups(
    training: Training, pythons: dict[str, Path], folder: Path
) -> dict[str, dict[str, Run]]:
    """Each library's set-ups, by name. Compiled programs go in `folder`."""
    setups = {"rollpack": _our_setups(training)}
    if "JAX" in pythons:
        setups["JAX"] = jax_setups(pythons["JAX"], training)
    if "RLtools" in pythons:
        setups["RLtools"] = rltools_setups(pythons["RLtools"], training, folder)
    return setups


def _race(
    setups: dict[str, dict[str, Run]], seconds: float, failures: Failures
) -> dict[str, Figures]:
    """Finds each library's fastest set-up by short trials. Those set-ups then take turns."""
    results: dict[str, Figures] = {}
    for library, runs in setups.items():
        trials = {name: functools.partial(run, _TRIAL_SECONDS) for name, run in runs.items()}
        if tried := failures.attempt_setups(library, trials):
            rates = {name: figures["steps_per_second"] for name, figures in tried.items()}
            fastest = max(rates, key=rates.__getitem__)
            results[library] = {"setup": fastest, "trials": rates, "rounds": []}
    for _ in range(_ROUNDS):
        for library, result in list(results.items()):
            run = functools.partial(setups[library][result["setup"]], seconds)
            if figures := failures.attempt(library, run):
                result["rounds"].append({key: figures[key] for key in RESULT_KEYS})
            else:
                del results[library]
    return {library: _medians(result["rounds"]) | result for library, result in results.items()}


def _check_runs(setups: dict[str, dict[str, Run]], failures: Failures) -> dict[str, Figures]:
    """One short run of each library's first set-up, with figures in the form that _race gives."""
    results = {}
    for library, runs in setups.items():
        name, run = next(iter(runs.items()))
        if figures := failures.attempt(library, functools.partial(run, _TRIAL_SECONDS)):
            only = {key: figures[key] for key in RESULT_KEYS}
            results[library] = only | {"setup": name, "trials": {}, "rounds": [only]}
    return results


def _medians(rounds: list[Figures]) -> Figures:
    return {key: statistics.median(each[key] for each in rounds) for key in RESULT_KEYS}


def _gain(results: dict[str, Figures]) -> float | None:
    """rollpack's rate over the fastest peer's, if any peer ran."""
    rates: dict[str, float] = {name: each["steps_per_second"] for name, each in results.items()}
    ours = rates.pop("rollpack")
    return ours / max(rates.values()) if rates else None


def _format(report: dict[str, Figures]) -> str:
    table = [["workload", "library", "fastest set-up", "steps/s", "final return", "gain"]]
    for workload, entry in report.items():
        gain = "-" if entry["gain"] is None else f"{entry['gain']:.2f}x"
        for library, result in entry["libraries"].items():
            figures = [f"{result[key]:,.0f}" for key in RESULT_KEYS]
            row = [workload, library, result["setup"], *figures]
            table.append([*row, gain if library == "rollpack" else ""])
    return format_table(table)


def compare_native(
    pythons: dict[str, Path], seconds: float, quick: bool, failures: Failures
) -> dict[str, Figures]:
    """Prints a table, and returns its figures by workload.

    `pythons` maps each of the PEERS to compare with to a Python that has it installed.
    """
    report = {}
    for workload, training in _WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            setups = _setups(training, pythons, Path(folder))
            results = _check_runs(setups, failures) if quick else _race(setups, seconds, failures)
        report[workload] = {
            "settings": training._asdict(),
            "libraries": results,
            "gain": _gain(results),
        }
    print("\nPPO on each library's own CartPole, on the CPU. gain: rollpack over the fastest peer.")
    print(_format(report), flush=True)
    return report

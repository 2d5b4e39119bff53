"""Runs the parts of `rollpack bench games`, and prints their tables."""

import importlib.util
from collections.abc import Callable
from typing import Any

from rollpack._arrays.target import Target
from rollpack._bench.games import search
from rollpack._bench.games.holdem import measure_environments, measure_pipelines
from rollpack._bench.table import format_table
from rollpack._run import programs

PARTS = ("holdem", "pipeline", "search")


def _compare(title: str, speeds: dict[str, float]) -> dict[str, float]:
    ours = speeds["rollpack"]
    rows = [[name, f"{speed:,.0f}", f"{ours / speed:.1f}x"] for name, speed in speeds.items()]
    print(f"{title}\n{format_table([['', 'a second', 'rollpack is'], *rows])}\n", flush=True)
    return speeds


def _search(device: str, seconds: float, quick: bool) -> list[dict[str, Any]]:
    results = []
    sizes = [(4, 3, 4)] if quick else [(16, 7, 64), (256, 7, 64), (1024, 7, 64), (256, 82, 64)]
    for roots, actions, simulations in sizes:
        problem = search.Problem.random(roots, actions)
        searches = {
            "rollpack": search.rollpack_search(problem, simulations, Target(device, "torch").device)
        }
        if importlib.util.find_spec("mctx"):
            searches["mctx"] = search.mctx_search(problem, simulations)
        speeds = {
            name: search.simulations_per_second(one, simulations, seconds)
            for name, one in searches.items()
        }
        _compare(f"Simulations: {roots} roots, {actions} actions, {simulations} a search", speeds)
        results.append({"roots": roots, "actions": actions, "simulations": simulations, **speeds})
    return results


def bench_games(parts: list[str], device: str, seconds: float, quick: bool) -> dict[str, Any]:
    """Returns the figures of each part."""
    if set(parts) - {"search"}:
        programs.require("the comparison with OpenSpiel", "spiel", "pyspiel")
    if "search" in parts:
        programs.require("rollpack.search", "train", "torch")
    short = 0.05 if quick else seconds / 4
    measures: dict[str, Callable[[], Any]] = {
        "holdem": lambda: _compare("Decisions of hold'em alone", measure_environments(short)),
        "pipeline": lambda: _compare(
            "Steps of hold'em, trained", measure_pipelines(device, seconds, quick)
        ),
        "search": lambda: _search(device, short, quick),
    }
    return {part: measures[part]() for part in parts}

"""Draws learning curves, throughput or any other metric, across runs."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rollpack._cli.curves import Run, band, differing_keys, group_by_seed
from rollpack._run.programs import CommandError

_DOTS = {"marker": "o", "markersize": 5, "markerfacecolor": "white", "linestyle": ""}
_LINE = {"marker": ".", "markersize": 2, "linewidth": 1.2}
# For each kind of score: its name in a sentence, its title, and the scale of its axis.
_SCORES = {
    "eval_return": ("a return", "Return", "linear"),
    "exploitability": ("an exploitability", "Exploitability", "log"),
    "lbr_mbb": ("a loss to local best response", "Loss to LBR in mbb", "linear"),
}


def draw(axes: Any, group: list[Run], metric: str, by_time: bool, color: str, **style: Any) -> None:
    """Draws the median over the group's seeds, and a band from the lowest to the highest."""
    x, values = band(group, metric, by_time)
    axes.plot(x, np.median(values, 0), color=color, **(style or _LINE))
    if len(values) > 1 and style.get("linestyle") != "":
        axes.fill_between(x, values.min(0), values.max(0), color=color, alpha=0.2, linewidth=0)


def finish_axes(axes: Any, title: str, by_time: bool = False) -> None:
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="seconds" if by_time else "steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.set_xlim(0, 1.05 * axes.dataLim.x1 if axes.dataLim.x1 > 0 else 1)


def _score_of(run: Run) -> str:
    known = {key for line in run.lines for key in line}
    return next((key for key in reversed(_SCORES) if key in known), "eval_return")


def _draw_overview(figure: Figure, groups: list[list[Run]]) -> bool:
    """Draws the score by steps and by time, and the speed. Returns whether there are returns."""
    kinds = {_score_of(run) for group in groups for run in group}
    if len(kinds) > 1:
        first, second, *_ = (name for key, (name, _, _) in _SCORES.items() if key in kinds)
        raise CommandError(f"some of these runs have {first} and others {second}; plot them apart")
    (key,) = kinds
    has_returns = key == "eval_return"
    by_steps, by_time, speed = figure.subplots(1, 3)
    by_time.sharey(by_steps)
    for i, group in enumerate(groups):
        for axes in (by_steps, by_time):
            if has_returns:
                draw(axes, group, "episode_return", axes is by_time, f"C{i}")
                draw(axes, group, "eval_return", axes is by_time, f"C{i}", **_DOTS)
            else:
                draw(axes, group, key, axes is by_time, f"C{i}", marker="o")
        draw(speed, group, "steps_per_second", True, f"C{i}")
    _, score, scale = _SCORES[key]
    by_steps.set(yscale=scale)
    finish_axes(by_steps, f"{score} by steps")
    finish_axes(by_time, f"{score} by time", by_time=True)
    finish_axes(speed, "Steps trained per second", by_time=True)
    speed.set_ylim(0, 1.05 * speed.get_ylim()[1])
    speed.yaxis.set_major_formatter(EngFormatter(sep=""))
    return has_returns


def _draw_metrics(figure: Figure, groups: list[list[Run]], metrics: list[str]) -> None:
    lines = [line for group in groups for run in group for line in run.lines]
    known = sorted({key for line in lines for key, value in line.items() if value is not None})
    columns = min(len(metrics), 3)
    rows = -(-len(metrics) // columns)
    figure.set_size_inches(max(4.3 * columns, 7), 3.6 * rows + 0.6)
    for place, metric in enumerate(metrics, start=1):
        if metric not in known:
            raise CommandError(f"--metric: no run has {metric!r}; they have {', '.join(known)}")
        axes = figure.add_subplot(rows, columns, place)
        for i, group in enumerate(groups):
            draw(axes, group, metric, False, f"C{i}")
        finish_axes(axes, metric)


def _labels(groups: list[list[Run]]) -> list[str]:
    keys = [key for key in differing_keys([group[0] for group in groups]) if key != "run.seed"]
    names = [group[0].path.resolve().name for group in groups]
    if len(set(names)) < len(names):
        names = [str(group[0].path) for group in groups]
    labels = []
    for name, group in zip(names, groups, strict=True):
        words = [name if len(group) == 1 else f"{name} and {len(group) - 1} more seeds"]
        words += [f"{key}={group[0].settings.get(key)}" for key in keys if len(keys) <= 2]
        labels.append(", ".join(words))
    return labels


def plot_runs(paths: list[Path], metrics: list[str], out: Path) -> list[str]:
    """Draws `metrics`, or else an overview. Returns a line for each key that differs."""
    runs = [Run.read(path) for path in paths]
    groups = group_by_seed(runs)
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    labels = _labels(groups)
    handles = [Line2D([], [], color=f"C{i}") for i in range(len(groups))]
    if metrics:
        _draw_metrics(figure, groups, metrics)
    elif _draw_overview(figure, groups):
        handles.append(Line2D([], [], color="grey", **_DOTS))
        labels.append("evaluation")
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A folder's name may hold dollar signs.
    figure.savefig(out, dpi=120)
    return [
        f"{key}: {', '.join(str(run.settings.get(key, 'not set')) for run in runs)}"
        for key in differing_keys(runs)
    ]

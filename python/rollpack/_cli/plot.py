"""Learning curves and throughput, across runs."""

import contextlib
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rollpack._cli.progress import Metrics
from rollpack._programs import CommandError


def _read(run: Path) -> list[Metrics]:
    path = run / "metrics.jsonl"
    if not path.is_file():
        raise CommandError(f"{str(run)!r} is not a run folder: it has no metrics.jsonl")
    lines: list[Metrics] = []
    for text in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, KeyError):  # A kill may have cut a line short.
            line = json.loads(text)
            steps = line["steps"]
            # A run that was killed went back to its checkpoint.
            while lines and lines[-1]["steps"] > steps:
                lines.pop()
            lines.append(line)
    if not lines:
        raise CommandError(f"{str(run)!r} has no metrics of a training yet")
    return lines


def _series(lines: list[Metrics], x: str, y: str) -> tuple[list[float], list[float]]:
    known = [line for line in lines if line.get(y) is not None]
    return [line[x] for line in known], [line[y] for line in known]


def _draw_scores(axes: Any, lines: list[Metrics], is_timed: bool, color: str) -> None:
    x, scored_at = ("seconds", "seconds") if is_timed else ("steps", "eval_steps")
    if any("exploitability" in line for line in lines):
        axes.plot(*_series(lines, scored_at, "exploitability"), "o-", color=color, markersize=4)
        return
    axes.plot(*_series(lines, x, "episode_return"), ".-", color=color, markersize=2, linewidth=1.2)
    axes.plot(
        *_series(lines, scored_at, "eval_return"),
        "o",
        color=color,
        markersize=5,
        markerfacecolor="white",
    )


def plot_runs(runs: list[Path], out: Path) -> None:
    """The score by steps and by time, and the steps trained per second."""
    every = [_read(run) for run in runs]
    solved = [any("exploitability" in line for line in lines) for lines in every]
    if any(solved) and not all(solved):
        raise CommandError(
            "some of these runs have a return and others an exploitability; plot them apart"
        )
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    by_steps, by_time, speed = figure.subplots(1, 3)
    by_time.sharey(by_steps)
    for i, lines in enumerate(every):
        _draw_scores(by_steps, lines, False, f"C{i}")
        _draw_scores(by_time, lines, True, f"C{i}")
        speed.plot(
            *_series(lines, "seconds", "steps_per_second"), ".-", color=f"C{i}", markersize=2
        )
    score = "Exploitability" if all(solved) else "Return"
    by_steps.set(
        title=f"{score} by steps", xlabel="steps", yscale="log" if all(solved) else "linear"
    )
    by_time.set(title=f"{score} by time", xlabel="seconds")
    speed.set(
        title="Steps trained per second", xlabel="seconds", ylim=(0, 1.05 * speed.get_ylim()[1])
    )
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    speed.yaxis.set_major_formatter(EngFormatter(sep=""))
    for axes in (by_steps, by_time, speed):
        axes.grid(alpha=0.3)
        axes.set_xlim(0, 1.05 * axes.dataLim.x1 if axes.dataLim.x1 > 0 else 1)

    names = [run.resolve().name for run in runs]
    labels = names if len(set(names)) == len(names) else list(map(str, runs))
    handles = [Line2D([], [], color=f"C{i}") for i in range(len(runs))]
    if not all(solved):
        handles.append(
            Line2D([], [], color="grey", marker="o", markerfacecolor="white", linestyle="")
        )
        labels.append("evaluation")
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A folder's name may hold dollar signs.
    figure.savefig(out, dpi=120)

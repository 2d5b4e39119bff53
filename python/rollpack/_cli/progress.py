"""Shows a run's progress, from the metrics that its learner writes."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Metrics = dict[str, Any]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def describe_score(figures: Metrics) -> str:
    """The result of an evaluation, or nothing if the figures hold none."""
    if "exploitability" in figures:
        return f"exploitability {figures['exploitability']:.4f}"
    if figures.get("eval_return") is None:
        return ""
    cut = f" ({figures['eval_cut']} cut at eval.max_steps)" if figures["eval_cut"] else ""
    return f"return {figures['eval_return']:.1f} over {figures['eval_episodes']} episodes{cut}"


def describe(metrics: Metrics) -> str:
    """One line of metrics, in words."""
    ledger = metrics["ledger"]
    lost = sum(ledger["dropped"].get(reason, 0) for reason in ("lag", "stalled"))
    warnings = "" if metrics["actors"] else "  no actors"
    if lost > 0.01 * ledger["stored"]:
        warnings += f"  {lost / ledger['stored']:.0%} dropped"
    return (
        f"{metrics['steps']:,} steps  {_number(metrics['steps_per_second'], ',.0f')} steps/s  "
        f"return {_number(metrics['episode_return'], '.1f')}  "
        f"lag {_number(metrics['lag'], '.1f')}  {_duration(metrics['seconds_left'])} left"
        f"{warnings}"
    )


def describe_summary(folder: Path) -> str:
    """Where the time of a run went, and in the last line how it ended."""
    summary = json.loads((folder / "summary.json").read_bytes())
    line = f"{summary['status']}: {summary['steps']:,} steps in {summary['seconds']:.1f} s"
    if score := describe_score(summary):
        line += f", {score}"
    if summary["status"] == "interrupted":
        line += "; add --resume to the command, with --out, to continue"
    elif summary["steps"] and not summary["batches"]:
        line += "; nothing was trained, as the buffer never reached dqn.min_size"
    if not summary["batches"] or "bottleneck" not in summary:
        return f"{line} ({folder})"
    time, limit = summary["time"], summary["bottleneck"]
    parts = ("training", "waiting", "inference", "gather")
    shares = ", ".join(f"{part} {time[part] / time['all']:.0%}" for part in parts)
    advice = f"the limit is the {limit['part']}: {limit['change']} {limit['key']} to go faster"
    return f"time: {shares}; {advice}\n{line} ({folder})"


@dataclass
class Display:
    """Follows a metrics file."""

    file: IO[bytes]
    say: Callable[[str], None]
    show: Callable[[Metrics], None]
    record: Callable[[Metrics], None]
    received: int = 0  # Steps, by the latest line.
    _unfinished: bytes = b""

    def refresh(self) -> None:
        """Shows the lines that have been completed since the last call."""
        *lines, self._unfinished = (self._unfinished + self.file.read()).split(b"\n")
        for line in lines:
            metrics = json.loads(line)
            self.received = metrics["ledger"]["received"]
            self.record(metrics)
            if metrics["steps_per_second"] is not None:  # The last score's line covers no time.
                self.show(metrics)
            if score := describe_score(metrics):
                self.say(f"evaluation at {metrics['eval_steps']:,} steps: {score}")


def say(line: str) -> None:
    """Prints a line. The run goes on if nobody reads any more, as when Ctrl-C has ended `tee`."""
    try:
        print(line, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _live(file: IO[bytes], record: Callable[[Metrics], None]) -> Iterator[Display]:
    from rich.progress import BarColumn, Progress, TextColumn  # noqa: PLC0415 (slow to import)
    from rich.table import Column  # noqa: PLC0415

    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
    with Progress(BarColumn(bar_width=20), text, auto_refresh=False) as progress:
        task = progress.add_task("starting", total=1)

        def show(metrics: Metrics) -> None:
            done = metrics["fraction_done"]
            progress.update(task, completed=done, description=describe(metrics), refresh=True)

        yield Display(file, lambda line: progress.console.out(line, highlight=False), show, record)


@contextlib.contextmanager
def open_display(metrics: Path, record: Callable[[Metrics], None]) -> Iterator[Display]:
    """A live bar on a terminal, and plain lines elsewhere. Skips what the file holds already."""
    with metrics.open("rb") as file:
        file.seek(0, 2)
        if sys.stdout and sys.stdout.isatty():
            with _live(file, record) as display:
                yield display
        else:
            yield Display(file, say, lambda line: say(describe(line)), record)

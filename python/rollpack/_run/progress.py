"""Shows a run's progress, from the metrics that its learner writes."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rollpack._run.programs import printable

Metrics = dict[str, Any]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _describe_cut(figures: Metrics) -> str:
    return f" ({figures['eval_cut']} cut at eval.max_steps)" if figures["eval_cut"] else ""


def _describe_match(figures: Metrics, with_interval: bool) -> str:
    def amount(key: str, form: str, unit: str) -> str:
        text = f"{figures[key]:{form}}{unit}"
        if with_interval and figures[f"{key}_low"] is not None:
            text += f" (95%: {figures[f'{key}_low']:{form}} to {figures[f'{key}_high']:{form}})"
        return text

    count, opponent = figures["eval_episodes"], printable(os.fsencode(figures["eval_opponent"]))
    if "lbr_mbb" in figures:
        loss = amount("lbr_mbb", ",.0f", " mbb a hand")
        return f"loses {loss} to local best response over {count} hands"
    against, cut = f"against {opponent} over {count}", _describe_cut(figures)
    if "eval_mbb" in figures:
        return f"{amount('eval_mbb', '+,.0f', ' mbb a hand')} {against} hands{cut}"
    shares = ", ".join(f"{figures[f'eval_{key}']:.1%} {key}" for key in ("wins", "draws", "losses"))
    return f"return {amount('eval_return', '.2f', '')} {against} games{cut}: {shares}"


def describe_score(figures: Metrics, with_interval: bool = False) -> str:
    """Describes an evaluation's result. Empty if the figures hold no evaluation."""
    if "exploitability" in figures:
        return f"exploitability {figures['exploitability']:.4f}"
    if figures.get("eval_return") is None:
        return ""
    if "eval_opponent" in figures:
        return _describe_match(figures, with_interval)
    cut = _describe_cut(figures)
    score = f"return {figures['eval_return']:.1f} over {figures['eval_episodes']} episodes{cut}"
    if with_interval and figures["eval_return_low"] is not None:
        score += f" (95%: {figures['eval_return_low']:.1f} to {figures['eval_return_high']:.1f})"
    return score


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
    """Describes where a run's time went and, in the last line, how the run ended."""
    summary = json.loads((folder / "summary.json").read_bytes())
    line = f"{summary['status']}: {summary['steps']:,} steps in {summary['seconds']:.1f} s"
    if score := describe_score(summary):
        line += f", {score}"
    if summary["status"] == "interrupted":
        line += "; add --resume to the command, with --out, to continue"
    elif summary["steps"] and not summary["batches"]:
        line += (
            f"; nothing was trained, as the buffer never reached {summary['algorithm']}.min_size"
        )
    elif summary.get("reached_return"):
        line += "; that reaches run.stop_at_return"
    if summary["warnings"]:
        line += "; learning looks broken, as the warnings above say"
    if not summary["batches"] or "bottleneck" not in summary:
        return f"{line} ({folder})"
    time, limit = summary["time"], summary["bottleneck"]
    parts = ("training", "waiting", "inference", "gather")
    shares = ", ".join(f"{part} {time[part] / time['all']:.0%}" for part in parts)
    advice = f"the limit is the {limit['part']}: {limit['change']} {limit['key']} to go faster"
    if limit["changes_learning"]:
        advice += ", but that also changes the learning"
    return f"time: {shares}; {advice}\n{line} ({folder})"


@dataclass
class Display:
    """Follows a metrics file as it grows, and shows and records each new line."""

    file: IO[bytes]
    say: Callable[[str], None]
    show: Callable[[Metrics], None]
    record: Callable[[Metrics], None]
    received: int = 0  # Steps that the learner has received, as of the latest line.
    trained: int = 0  # Likewise, those that it has trained on.
    _unfinished: bytes = b""
    _shown_at: float = -math.inf

    def _is_due(self, metrics: Metrics) -> bool:
        """Lines by steps may come many times a second."""
        if is_due := metrics["seconds"] >= self._shown_at + 0.9 or metrics["fraction_done"] == 1:
            self._shown_at = metrics["seconds"]
        return bool(is_due)

    def refresh(self) -> None:
        """Shows the lines that have been completed since the last call."""
        *lines, self._unfinished = (self._unfinished + self.file.read()).split(b"\n")
        for line in lines:
            metrics = json.loads(line)
            self.received, self.trained = metrics["ledger"]["received"], metrics["steps"]
            self.record(metrics)
            # The line of the final evaluation has no rate.
            if metrics["steps_per_second"] is not None and self._is_due(metrics):
                self.show(metrics)
            if score := describe_score(metrics):
                self.say(f"evaluation at {metrics['eval_steps']:,} steps: {score}")


def say(line: str) -> None:
    """Prints a line. A closed stdout, as when Ctrl-C has ended `tee`, does not stop the run."""
    try:
        print(line, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _live_display(file: IO[bytes], record: Callable[[Metrics], None]) -> Iterator[Display]:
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
    """Shows a live bar on a terminal, and plain lines elsewhere. Skips the file's old lines."""
    with metrics.open("rb") as file:
        file.seek(0, 2)
        if sys.stdout and sys.stdout.isatty():
            with _live_display(file, record) as display:
                yield display
        else:
            yield Display(file, say, lambda line: say(describe(line)), record)


@contextlib.contextmanager
def no_display(folder: Path) -> Iterator[Display]:
    """Follows a rank's metrics, and shows only its messages. Rank 0 shows the run's progress."""
    with (folder / "metrics.jsonl").open("rb") as file:
        file.seek(0, 2)
        yield Display(file, say, lambda _: None, lambda _: None)

"""TensorBoard events, derived from the lines of metrics.jsonl."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rollpack._cli.progress import Metrics

# CleanRL's names, so that its runs and ours share a chart. Other figures go under pipeline/.
_NAMES = {
    "episode_return": "charts/episodic_return",
    "episode_length": "charts/episodic_length",
    "steps_per_second": "charts/SPS",
    "learning_rate": "charts/learning_rate",
    "clip_fraction": "losses/clipfrac",
    "eval_return": "eval/episodic_return",
    "eval_length": "eval/episodic_length",
    "eval_cut": "eval/episodes_cut",
    "exploitability": "eval/exploitability",
} | {
    name: f"losses/{name}"
    for name in ("policy_loss", "value_loss", "entropy", "approx_kl", "td_loss", "q_values")
}
_LEFT_OUT = {"steps", "eval_steps", "eval_episodes", "fraction_done", "seconds_left"}


def _scalars(metrics: Metrics, prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _scalars(value, f"{prefix}{name}/")
        elif value is not None and prefix + name not in _LEFT_OUT:
            yield _NAMES.get(prefix + name, f"pipeline/{prefix}{name}"), value


@contextlib.contextmanager
def open_events(folder: Path) -> Iterator[Callable[[Metrics], None]]:
    """Gives a function that records a line. The file is made with the first."""
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # noqa: PLC0415 (slow import)
    from tensorboard.summary.writer.record_writer import RecordWriter  # noqa: PLC0415

    writers: list[Any] = []

    def write(**parts: Any) -> None:
        writers[0].write(Event(wall_time=time.time(), **parts).SerializeToString())

    def record(metrics: Metrics) -> None:
        # A full disk is the learner's to report, and must not end its launcher first.
        with contextlib.suppress(OSError):
            if not writers:
                path = folder / f"events.out.tfevents.{time.time():.0f}.{os.getpid()}"
                writers.append(RecordWriter(stack.enter_context(path.open("ab", buffering=0))))
                write(file_version="brain.Event:2")
                # Hides what a killed run recorded after the checkpoint that this one resumes from.
                write(step=metrics["steps"] + 1, session_log={"status": SessionLog.START})
            by_step: dict[int, list[dict[str, Any]]] = {}
            for tag, value in _scalars(metrics):
                step = metrics["eval_steps" if tag.startswith("eval/") else "steps"]
                by_step.setdefault(step, []).append({"tag": tag, "simple_value": value})
            for step, values in by_step.items():
                write(step=step, summary={"value": values})

    with contextlib.ExitStack() as stack:
        yield record

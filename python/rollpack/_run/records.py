"""What the launcher adds to a run folder: TensorBoard's events, and the versions in use."""

import contextlib
import importlib.metadata
import json
import os
import platform
import textwrap
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rollpack._run.progress import Metrics

# CleanRL's names, so that its runs and rollpack's share a chart. Other metrics go under pipeline/.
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
    "lbr_mbb": "eval/lbr_mbb",
    "lbr_mbb_low": "eval/lbr_mbb_low",
    "lbr_mbb_high": "eval/lbr_mbb_high",
    "eval_wins": "eval/wins",
    "eval_draws": "eval/draws",
    "eval_losses": "eval/losses",
    "eval_return_std": "eval/episodic_return_std",
    "eval_return_low": "eval/episodic_return_low",
    "eval_return_high": "eval/episodic_return_high",
    "temperature": "losses/alpha",
    "q_loss": "losses/qf_loss",
} | {
    name: f"losses/{name}"
    for name in (
        "policy_loss",
        "value_loss",
        "entropy",
        "approx_kl",
        "td_loss",
        "q_values",
        "explained_variance",
        "action_std",
    )
}
_PACKAGES = (
    "rollpack",
    "numpy",
    "torch",
    "gymnasium",
    "pettingzoo",
    "mujoco",
    "ale-py",
    "open-spiel",
)
_LEFT_OUT = {
    "steps",
    "eval_steps",
    "eval_episodes",
    "eval_opponent",
    "fraction_done",
    "seconds_left",
}


def _scalars(metrics: Metrics, prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _scalars(value, f"{prefix}{name}/")
        elif value is not None and prefix + name not in _LEFT_OUT:
            section = {"info/": "info/", "eval_info/": "eval/info/"}.get(
                prefix, f"pipeline/{prefix}"
            )
            yield _NAMES.get(prefix + name, section + name), value


def _write_versions(folder: Path, steps: int) -> None:
    # platform.platform() would start a process.
    system = [
        platform.system(),
        platform.release(),
        platform.machine(),
        "".join(platform.libc_ver()),
    ]
    versions = {"python": platform.python_version(), "system": "-".join(system)}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    path, text = folder / "versions.json", json.dumps(versions, indent=2) + "\n"
    if path.exists() and path.read_bytes() != text.encode():
        path.rename(folder / f"versions-until-{steps}.json")
    path.write_text(text)


def _text_value(tag: str, text: str) -> dict[str, Any]:
    """TensorBoard shows text as Markdown, in which an indented block is left as it is."""
    tensor = {"dtype": "DT_STRING", "string_val": [textwrap.indent(text, "    ").encode()]}
    return {"tag": tag, "metadata": {"plugin_data": {"plugin_name": "text"}}, "tensor": tensor}


@contextlib.contextmanager
def open_records(folder: Path, config: str) -> Iterator[Callable[[Metrics], None]]:
    """Yields a function that records a line of metrics. Its first call creates the files."""
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # noqa: PLC0415 (slow import)
    from tensorboard.summary.writer.record_writer import RecordWriter  # noqa: PLC0415

    writers: list[Any] = []

    def write(**parts: Any) -> None:
        writers[0].write(Event(wall_time=time.time(), **parts).SerializeToString())

    def record(metrics: Metrics) -> None:
        # The learner reports a full disk. The launcher must not die of the same error first.
        with contextlib.suppress(OSError):
            if not writers:
                path = folder / f"events.out.tfevents.{time.time():.0f}.{os.getpid()}"
                writers.append(RecordWriter(stack.enter_context(path.open("ab", buffering=0))))
                write(file_version="brain.Event:2")
                # Makes TensorBoard hide what a killed run recorded after the checkpoint that this
                # run resumes from.
                write(step=metrics["steps"] + 1, session_log={"status": SessionLog.START})
                settings = _text_value("hyperparameters", config)
                write(step=metrics["steps"], summary={"value": [settings]})
                _write_versions(folder, metrics["steps"])
            by_step: dict[int, list[dict[str, Any]]] = {}
            for tag, value in _scalars(metrics):
                step = metrics["eval_steps" if tag.startswith("eval/") else "steps"]
                by_step.setdefault(step, []).append({"tag": tag, "simple_value": value})
            for step, values in by_step.items():
                write(step=step, summary={"value": values})

    with contextlib.ExitStack() as stack:
        yield record

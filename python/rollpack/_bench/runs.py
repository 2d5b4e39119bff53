"""Times `rollpack train` by its metrics."""

import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from rollpack import _programs as programs
from rollpack._programs import FAILED, CommandError

Figures = dict[str, Any]


def steady_figures(lines: list[Figures], target: float = math.inf) -> Figures:
    """From a run's metrics. The time up to the first line that has trained is warm-up."""
    trained = [line for line in lines if line["steps"]]
    if len(trained) < 2 or trained[-1]["steps"] == trained[0]["steps"]:
        raise CommandError("a run was too short to measure; raise --seconds", FAILED)
    first, last = trained[0], trained[-1]
    steps = last["steps"] - first["steps"]
    latencies = [line["inference_us"] for line in trained[1:] if "inference_us" in line]
    solved = (line for line in lines if (line["episode_return"] or 0) >= target)
    return {
        "steps_per_second": steps / (last["seconds"] - first["seconds"]),
        "learner_us_per_step": 1e6 * (last["cpu_seconds"] - first["cpu_seconds"]) / steps,
        "inference_p50_us": statistics.median(each["p50"] for each in latencies),
        "inference_p99_us": statistics.median(each["p99"] for each in latencies),
        "lag": statistics.mean(line["lag"] for line in trained[1:] if line["lag"] is not None),
        "dropped_for_lag": last["ledger"]["dropped"].get("lag", 0),
        "seconds_to_target": next((line["seconds"] for line in solved), None),
    }


def timed_run(preset: str, seconds: float, *overrides: str, target: float = math.inf) -> Figures:
    """Trains for that long, with no evaluations. `target` is a return."""
    limits = ("run.steps=1e15", f"run.seconds={seconds}", "eval.episodes=0")
    with tempfile.TemporaryDirectory() as folder:
        # A file of the preset's name in the caller's folder must not stand in for it.
        config, run = programs.PACKAGE / "configs" / f"{preset}.toml", Path(folder, "run")
        command = [sys.executable, "-m", "rollpack", "train", str(config), "--out", str(run)]
        done = subprocess.run([*command, *limits, *overrides], capture_output=True, check=False)
        if done.returncode != 0:
            raise programs.failure("a run", done.returncode, done.stderr)
        lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        device = json.loads((run / "summary.json").read_text())["device"]
    return {"device": device, **steady_figures(lines, target)}

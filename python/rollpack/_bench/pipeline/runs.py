"""Times `rollpack train` by its metrics."""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollpack._bench.pipeline.stages import ActorLoad, stage_figures
from rollpack._run import programs
from rollpack._run.programs import FAILED, CommandError

Figures = dict[str, Any]
# Trains one library in one set-up for some seconds. The figures include the RESULT_KEYS.
Run = Callable[[float], Figures]
RESULT_KEYS = ("steps_per_second", "final_return")


def _steady(lines: list[Figures]) -> list[Figures]:
    """The lines from the first with trained steps on. The time up to that line is warm-up."""
    trained = [line for line in lines if line["steps"]]
    if len(trained) < 2 or trained[-1]["steps"] == trained[0]["steps"]:
        raise CommandError("a run was too short to measure; raise --seconds", FAILED)
    return trained


def steady_figures(lines: list[Figures], target: float = math.inf) -> Figures:
    """Summarises a run's metrics, without its warm-up."""
    trained = _steady(lines)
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


def final_return(lines: list[Figures]) -> float:
    """The mean return in the fewest last lines that cover 100 episodes, or 0 with no episodes."""
    total, episodes = 0.0, 0
    for line in reversed(lines):
        total += line["episodes"] * (line["episode_return"] or 0)
        episodes += line["episodes"]
        if episodes >= 100:
            break
    return total / max(episodes, 1)


def timed_run(preset: str, seconds: float, *overrides: str, target: float = math.inf) -> Figures:
    """Trains for `seconds`, with no evaluations. Also times how soon the return is `target`."""
    limits = ("run.steps=1e15", f"run.seconds={seconds}", "eval.episodes=0")
    with tempfile.TemporaryDirectory() as folder:
        # Pass the preset's path, in case the working folder has a file of the preset's name.
        config, run = programs.PACKAGE / "configs" / f"{preset}.toml", Path(folder, "run")
        command = [sys.executable, "-m", "rollpack", "train", str(config), "--out", str(run)]
        metrics, errors = run / "metrics.jsonl", Path(folder, "errors")
        with (
            errors.open("wb") as stderr,
            subprocess.Popen(
                [*command, *limits, *overrides], stdout=subprocess.DEVNULL, stderr=stderr
            ) as process,
        ):
            load = ActorLoad(process.pid)
            while process.poll() is None:
                if metrics.exists() and metrics.stat().st_size > 0:
                    load.sample()
                time.sleep(0.1)
        if process.returncode != 0:
            raise programs.failure("a run", process.returncode, errors.read_bytes())
        lines = [json.loads(line) for line in metrics.read_text().splitlines()]
        summary = json.loads((run / "summary.json").read_text())
    first, *_, last = _steady(lines)
    return {
        "device": summary["device"],
        **steady_figures(lines, target),
        **stage_figures(first, last, load.cores(), summary),
        "final_return": final_return(lines),
    }

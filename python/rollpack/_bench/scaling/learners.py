"""What a second rank, and a crowd of actors, cost a learner."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rollpack._run import programs
from rollpack._run.programs import FAILED, CommandError


@contextlib.contextmanager
def _run(command: str, *arguments: str) -> Iterator[tuple["subprocess.Popen[bytes]", Path]]:
    """Starts an endless run of CartPole, and stops it cleanly after the block."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        config, run = programs.PACKAGE / "configs/cartpole.toml", Path(folder, "run")
        words = [command, str(config), "run.steps=1e15", "eval.episodes=0", *arguments]
        with subprocess.Popen(
            [sys.executable, "-m", "rollpack", *words, "--out", str(run)],
            stdout=subprocess.DEVNULL,
            stderr=errors,
        ) as process:
            try:
                yield process, run
            finally:
                process.terminate()
                if process.wait() != 0:
                    errors.seek(0)
                    raise programs.failure("a run", process.returncode, errors.read())


def _steady(
    processes: "list[subprocess.Popen[bytes]]", run: Path, actors: int, seconds: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Two lines of metrics, `seconds` apart, from a time when all the actors are there."""
    path = run / "metrics.jsonl"
    while all(process.poll() is None for process in processes):
        time.sleep(0.5)
        lines = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
        full = [line for line in lines if line["actors"] == actors and line["updates"]][1:]
        if full and full[-1]["seconds"] - full[0]["seconds"] >= seconds:
            return full[0], full[-1]
    raise CommandError("a learner or an actor has ended early", FAILED)


def measure_all_reduce(device: str, seconds: float, quick: bool) -> dict[str, Any]:
    """Each batch is trained on a hundred times, so the actors are all but idle."""
    sizes = ("model.hidden=[256, 256]", "learner.batch_size=4096", "learner.rollout=64")
    epochs = 1 if quick else 100
    keys = ("learner.count=2", f"learner.device={device}", f"learner.epochs={epochs}", *sizes)
    with _run("train", *keys) as (process, run):
        first, last = _steady([process], run, 2, seconds)
    updates = epochs * (last["batches"] - first["batches"])
    spent = {stage: last["time"][stage] - first["time"][stage] for stage in last["time"]}
    return {
        "update_ms": 1e3 * spent["training"] / updates,
        "all_reduce_ms": 1e3 * spent["all_reduce"] / updates,
    }


def measure_crowd(actors: int, threads: int, device: str, seconds: float) -> dict[str, Any]:
    """Each actor is a process with 64 environments, and connects by TCP."""
    keys = (
        f"actors.count={actors}",
        f"learner.socket_threads={threads}",
        f"learner.device={device}",
    )
    sizes = ("learner.rollout=8", "learner.epochs=1", "learner.batch_size=2560")
    with _run("learner", *keys, *sizes, "--listen", "tcp://127.0.0.1:0") as (process, run):
        while process.poll() is None and not (run / "address").exists():
            time.sleep(0.05)
        # They are not supervised, since watching a thousand processes takes a share of the cores.
        arguments = [sys.executable, (run / "address").read_text().strip(), "secure", "60"]
        started = [programs.start("actor", arguments) for _ in range(actors)]
        try:
            first, last = _steady([process, *started], run, actors, seconds)
        finally:
            for actor in started:
                actor.kill()
            for actor in started:
                actor.wait()
    steps = last["ledger"]["received"] - first["ledger"]["received"]
    by_job = {
        job: took - first["cpu_seconds_by_job"].get(job, 0)
        for job, took in last["cpu_seconds_by_job"].items()
    }
    return {
        "actors": actors,
        "socket_threads": threads,
        "us_per_step": 1e6 * (last["seconds"] - first["seconds"]) / steps,
        "learner_us_per_step": 1e6 * (last["cpu_seconds"] - first["cpu_seconds"]) / steps,
        "us_per_step_by_job": {job: 1e6 * took / steps for job, took in by_job.items()},
    }

"""Times PPO and SAC beside Stable-Baselines3, and a user's network beside built-in layers."""

import functools
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from rollpack import _toml
from rollpack._bench.failures import Failures
from rollpack._bench.learning.scores import PARTS, finished_run
from rollpack._bench.peer_programs import peer_report
from rollpack._bench.pipeline.runs import timed_run
from rollpack._bench.table import format_table

_PEER = "Stable-Baselines3"
# The preset, the steps that are timed, and the steps of a trial of each of the peer's set-ups.
_WORK = {"ppo": ("mujoco", 102_400, 8192), "sac": ("mujoco-sac", 6000, 1300)}
_MIN_SIZE = 1000


def _peer_seconds(python: Path, config: dict[str, Any], way: str, steps: int) -> float:
    settings = json.dumps({"way": way, "config": config | {"run": {"steps": steps}}})
    command: list[str | Path] = [python, Path(__file__).with_name("sb3_peer.py"), settings]
    return float(peer_report(command, ["seconds"])["seconds"])


def _beside_peer(algorithm: str, python: Path, failures: Failures, quick: bool) -> dict[str, Any]:
    preset, steps, trial_steps = _WORK[algorithm]
    steps = trial_steps if quick else steps
    keys = {
        "run.steps": steps,
        "eval.episodes": 0,
        "learner.device": "cpu",
        "sac.min_size": _MIN_SIZE,
    }
    with tempfile.TemporaryDirectory() as folder:
        own = finished_run(preset, keys, Path(folder, "run"))["seconds"]
        config = _toml.loads(Path(folder, "run", "config.toml").read_text())
    ways = ("one thread",) if quick else ("one thread", "all threads", "subprocesses")
    time_peer = functools.partial(_peer_seconds, python, config)
    trials = failures.attempt_setups(
        _PEER, {way: functools.partial(time_peer, way, trial_steps) for way in ways}
    )
    way = min(trials, key=trials.__getitem__, default="")
    peer = trials.get(way) if quick else failures.attempt(_PEER, lambda: time_peer(way, steps))
    return {"steps": steps, "seconds": own, "peer_seconds": peer, "peer_setup": way}


def _own_network(device: str, seconds: float, rounds: int) -> dict[str, float]:
    kinds = {
        "own": [f"model.type={PARTS}:wide_mlp"],
        "libtorch": ["model.fused=false"],
        "fused": [],
    }
    shared = (f"learner.device={device}", "model.hidden=[256, 256]")
    rates = [
        {
            kind: timed_run("cartpole", seconds, *shared, *keys)["steps_per_second"]
            for kind, keys in kinds.items()
        }
        for _ in range(rounds)
    ]
    return {kind: statistics.median(one[kind] for one in rates) for kind in kinds}


def bench_training(device: str, seconds: float, sb3: Path | None, quick: bool) -> dict[str, Any]:
    """Prints both comparisons, and returns the figures."""
    rates = _own_network(device, seconds, 1 if quick else 3)
    names = {"own": "your own network", "libtorch": "LibTorch layers", "fused": "the fused MLP"}
    rows = [
        [names[kind], f"{rate:,.0f}", f"{rate / rates['libtorch']:.2f}x"]
        for kind, rate in rates.items()
    ]
    print(format_table([["PPO with a 256-256 MLP as", "steps/s", "of LibTorch's"], *rows]))
    failures = Failures()
    times = {name: _beside_peer(name, sb3, failures, quick) for name in _WORK} if sb3 else {}
    rows = [
        [
            name,
            f"{one['steps']:,}",
            f"{one['seconds']:.1f}",
            f"{peer:.1f}",
            one["peer_setup"],
            f"{one['seconds'] / peer:.2f}",
        ]
        for name, one in times.items()
        if (peer := one["peer_seconds"])
    ]
    if rows:
        print(
            format_table(
                [["HalfCheetah", "steps", "rollpack, s", f"{_PEER}, s", "set-up", "share"], *rows]
            )
        )
    return {"steps_per_second": rates, "times": times, "failed_peers": failures.errors}

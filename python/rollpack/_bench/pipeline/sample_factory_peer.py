"""Times Sample Factory's APPO. Runs under a separate Python, so imports nothing from rollpack.

    PYTHON sample_factory_peer.py SETTINGS

SETTINGS is JSON, from benchmark.py. Prints the steps trained per second after a warm-up, as JSON.
"""

import json
import math
import sys
import time
from typing import Any

import gymnasium
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner

_WARM_UP_SECONDS = 3


class _Batched(gymnasium.Env):
    """Many CartPoles as one multi-agent environment, the form that Sample Factory runs fastest."""

    is_multiagent = True

    def __init__(self, count: int, vector: bool) -> None:
        singles = [lambda: gymnasium.make("CartPole-v1", disable_env_checker=True)] * count
        self._env = CartPoleVectorEnv(count) if vector else gymnasium.vector.SyncVectorEnv(singles)
        self.num_agents = count
        self.observation_space = self._env.single_observation_space
        self.action_space = self._env.single_action_space

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return self._env.reset()[0], {}

    def step(self, actions: Any) -> tuple[Any, ...]:
        return *self._env.step(actions)[:4], {}


def _make(_name: str, config: Any, *_: Any, **__: Any) -> _Batched:
    return _Batched(config.group, config.vector)


class _Clock(AlgoObserver):
    """Notes when each batch was trained on, and ends the run `seconds` after the warm-up."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._start = math.inf
        self.marks: list[tuple[float, int]] = []

    def on_training_step(self, runner: Any, _iteration: int) -> None:
        now = time.perf_counter()
        self._start = min(self._start, now + _WARM_UP_SECONDS)
        if self._start <= now <= self._start + self._seconds:
            self.marks.append((now, runner.env_steps[0]))
        elif now > self._start:
            runner.cfg.train_for_env_steps = 0


def main() -> None:
    settings = json.loads(sys.argv[1])
    is_serial = settings["way"] == "serial"
    workers = 1 if is_serial else settings["actors"]
    splits = 2 if settings["way"] == "two_splits" else 1
    count = settings["actors"] * settings["envs"]
    options = {
        "env": "cartpole",
        "device": "cpu" if settings["device"] == "cpu" else "gpu",
        "serial_mode": is_serial,
        "async_rl": not is_serial,
        "batched_sampling": True,
        "num_workers": workers,
        "num_envs_per_worker": splits,
        "worker_num_splits": splits,
        "rollout": 32,
        "batch_size": settings["batch_size"],
        "num_batches_per_epoch": max(1, 32 * count // settings["batch_size"]),
        "num_epochs": 1,
        "learning_rate": 3e-3,
        "nonlinearity": "relu",
        "actor_critic_share_weights": False,
        "use_rnn": False,
        "normalize_input": False,
        "normalize_returns": False,
        "decorrelate_experience_max_seconds": 0,
        "set_workers_cpu_affinity": False,
    }
    arguments = [f"--{name}={value}" for name, value in options.items()]
    arguments += ["--encoder_mlp_layers", "64", "64"]
    config = parse_full_cfg(parse_sf_args(arguments)[0], arguments)
    config.group, config.vector = count // workers // splits, settings["vector"]
    register_env("cartpole", _make)
    runner, clock = make_runner(config)[1], _Clock(settings["seconds"])
    runner.register_observer(clock)
    if runner.init() or runner.run():
        sys.exit("Sample Factory failed")
    (start, before), (end, after) = clock.marks[0], clock.marks[-1]
    print(json.dumps({"steps_per_second": (after - before) / (end - start)}))


if __name__ == "__main__":
    main()

"""Times Stable-Baselines3's PPO. Runs under a separate Python, so imports nothing from rollpack.

    PYTHON sb3_peer.py SETTINGS

SETTINGS is JSON, from benchmark.py. Prints the steps trained per second after a warm-up, as JSON.
"""

import json
import sys
import time
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv


class _Vector(DummyVecEnv):
    """Steps all the environments in one call of Gymnasium's own vector CartPole."""

    def __init__(self, count: int) -> None:
        super().__init__([lambda: gymnasium.make("CartPole-v1")] * count)
        self._env = gymnasium.make_vec("CartPole-v1", count)
        self._infos: list[dict[str, Any]] = [{}] * count

    def reset(self) -> Any:
        return self._env.reset(seed=0)[0]

    def step_wait(self) -> tuple[Any, ...]:
        obs, rewards, terminated, truncated, _ = self._env.step(self.actions)
        return obs, rewards, terminated | truncated, self._infos


def main() -> None:
    settings = json.loads(sys.argv[1])
    if settings["way"] == "one_thread":
        torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    count = settings["actors"] * settings["envs"]
    # The Stable-Baselines3 manual advises against subprocesses for environments this cheap.
    singles = [lambda: gymnasium.make("CartPole-v1", disable_env_checker=True)] * count
    model = PPO(
        "MlpPolicy",
        _Vector(count) if settings["vector"] else DummyVecEnv(singles),
        n_steps=32,
        batch_size=settings["batch_size"],
        n_epochs=1,
        learning_rate=3e-3,
        policy_kwargs={"net_arch": [64, 64], "activation_fn": torch.nn.ReLU},
        device=settings["device"],
    )
    model.learn(32 * count)
    start, before = time.perf_counter(), model.num_timesteps
    while (took := time.perf_counter() - start) < settings["seconds"]:
        model.learn(4 * 32 * count, log_interval=None, reset_num_timesteps=False)
    print(json.dumps({"steps_per_second": (model.num_timesteps - before) / took}))


if __name__ == "__main__":
    main()

"""Times Stable-Baselines3. Runs under a separate Python, so imports nothing from rollpack.

    PYTHON sb3_peer.py SETTINGS

SETTINGS is JSON, from times.py. Prints the seconds of training, as JSON.
"""

import json
import sys
import time

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize


def main() -> None:
    settings = json.loads(sys.argv[1])
    way, config = settings["way"], settings["config"]
    if way != "all threads":
        torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    learner, count = config["learner"], config["actors"]["count"] * config["actors"]["envs"]
    kind = SubprocVecEnv if way == "subprocesses" else None
    env = make_vec_env(config["env"]["name"].removeprefix("gym:"), count, vec_env_cls=kind)
    activation = torch.nn.ReLU if config["model"]["activation"] == "relu" else torch.nn.Tanh
    shared = {
        "batch_size": learner["batch_size"],
        "learning_rate": learner["learning_rate"],
        "gamma": learner["gamma"],
        "policy_kwargs": {"net_arch": config["model"]["hidden"], "activation_fn": activation},
        "device": "cpu",
    }
    if learner["algorithm"] == "ppo":
        model = PPO(
            "MlpPolicy",
            VecNormalize(env),
            n_steps=learner["rollout"],
            n_epochs=learner["epochs"],
            **shared,
        )
    else:
        updates = count * config["sac"]["samples_per_insert"] / learner["batch_size"]
        model = SAC(
            "MlpPolicy",
            env,
            learning_starts=config["sac"]["min_size"],
            gradient_steps=round(updates),
            **shared,
        )
    start = time.perf_counter()
    model.learn(config["run"]["steps"], log_interval=None)
    print(json.dumps({"seconds": time.perf_counter() - start}))
    env.close()


if __name__ == "__main__":
    main()

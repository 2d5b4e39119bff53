"""Times the buffer's calls inside other libraries' training loops, beside their own buffers."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import rollpack
from rollpack._bench.replay.timing import mean_microseconds, median_of_rounds

_CAPACITY = 100_000


class _Stopwatch:
    seconds = 0.0

    def around(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments, **keywords)
            self.seconds += time.perf_counter() - start
            return result

        return timed


def _sb3_sac(is_ours: bool, seed: int, steps: int) -> tuple[float, float]:
    from stable_baselines3 import SAC
    from stable_baselines3.common.evaluation import evaluate_policy

    model = SAC(
        "MlpPolicy",
        "Pendulum-v1",
        learning_rate=2e-3,
        buffer_size=_CAPACITY,
        gamma=0.98,
        replay_buffer_class=rollpack.sb3.ReplayBuffer if is_ours else None,
        policy_kwargs={"net_arch": [64, 64]},
        seed=seed,
        device="cpu",
    )
    watch, buffer = _Stopwatch(), model.replay_buffer
    buffer.add, buffer.sample = watch.around(buffer.add), watch.around(buffer.sample)
    model.learn(steps)
    model.get_env().seed(0)
    return watch.seconds, float(evaluate_policy(model, model.get_env(), 20)[0])


def _torchrl_dqn(is_ours: bool, seed: int, steps: int) -> tuple[float, float]:
    import torch
    from tensordict.nn import TensorDictSequential
    from torchrl import collectors, data, envs, modules, objectives

    torch.manual_seed(seed)
    env = envs.GymEnv("CartPole-v1")
    env.set_seed(seed)
    network = modules.MLP(4, 2, num_cells=[64, 64], activation_class=torch.nn.ReLU)
    actor = modules.QValueActor(network, spec=env.action_spec)
    explore = modules.EGreedyModule(env.action_spec, eps_end=0.05, annealing_num_steps=steps // 2)
    loss = objectives.DQNLoss(actor, action_space=env.action_spec)
    loss.make_value_estimator(gamma=0.98)
    target, adam = objectives.SoftUpdate(loss, tau=0.05), torch.optim.Adam(loss.parameters(), 2e-3)
    if is_ours:
        buffer = rollpack.torchrl.ReplayBuffer(_CAPACITY, batch_size=128)
    else:
        storage = data.LazyTensorStorage(_CAPACITY)
        buffer = data.TensorDictReplayBuffer(storage=storage, batch_size=128)
    watch = _Stopwatch()
    extend, sample = watch.around(buffer.extend), watch.around(buffer.sample)
    policy = TensorDictSequential(actor, explore)
    for frames in collectors.Collector(env, policy, frames_per_batch=50, total_frames=steps):
        extend(frames)
        explore.step(len(frames))
        for _ in range(20):
            adam.zero_grad()
            loss(sample())["loss"].backward()
            adam.step()
            target.step()
    judge = envs.GymEnv("CartPole-v1")
    judge.set_seed(0)
    return watch.seconds, statistics.mean(len(judge.rollout(500, actor)) for _ in range(5))


LOOPS = {"stable_baselines3": _sb3_sac, "torchrl": _torchrl_dqn}


@contextlib.contextmanager
def one_torch_thread() -> Iterator[None]:
    """Small networks and buffers are fastest on one of PyTorch's threads."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def time_in_loop(library: str, seeds: int, steps: int) -> dict[str, Any]:
    """The seconds in each buffer and the final returns, for each seed."""
    report: dict[str, Any] = {key: {"seconds": [], "returns": []} for key in ("rollpack", "own")}
    with one_torch_thread():
        for seed in range(seeds):
            for key, figures in report.items():
                seconds, score = LOOPS[library](key == "rollpack", seed, steps)
                figures["seconds"].append(seconds)
                figures["returns"].append(score)
    return report


def time_single_add(seconds: float) -> dict[str, float]:
    """Microseconds to add one step as Gymnasium gives it, with no axis of rows."""
    import cpprb

    obs, action = np.zeros(17), np.zeros(6, np.float32)
    shapes = {"obs": 17, "next_obs": 17, "action": 6, "reward": 1, "done": 1}
    theirs = cpprb.ReplayBuffer(_CAPACITY, {name: {"shape": n} for name, n in shapes.items()})
    ours = rollpack.ReplayBuffer(_CAPACITY)
    calls = {
        "rollpack": lambda: ours.add(
            {"obs": obs, "next_obs": obs, "action": action, "reward": 1.0, "done": False}
        ),
        "cpprb": lambda: theirs.add(obs=obs, next_obs=obs, action=action, reward=1.0, done=False),
    }
    return median_of_rounds(
        {name: functools.partial(mean_microseconds, call, seconds) for name, call in calls.items()}
    )

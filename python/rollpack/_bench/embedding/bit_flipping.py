"""DQN on the bit-flipping task of Andrychowicz et al. (2017), with and without Hindsight."""

import copy
from typing import Any

import numpy as np

from rollpack._buffer import ReplayBuffer
from rollpack._options import Hindsight

_GAMMA = 0.9


def _reward(achieved: Any, desired: Any) -> Any:
    return (achieved == desired).all(-1) - 1.0


def _play(
    network: Any, bits: int, count: int, epsilon: float, random: Any, buffer: ReplayBuffer | None
) -> float:
    """Plays `count` episodes side by side, and returns the share that reach their goal."""
    import torch

    state, goal = random.integers(2, size=(2, count, bits)).astype(np.float32)
    is_playing = _reward(state, goal) < 0
    started = is_playing.sum()
    for step in range(bits):
        with torch.no_grad():
            best = network(torch.from_numpy(np.hstack([state, goal]))).argmax(1).numpy()
        action = np.where(random.random(count) < epsilon, random.integers(bits, size=count), best)
        after = np.abs(state - np.eye(bits, dtype=np.float32)[action])
        reward = _reward(after, goal)
        if buffer is not None:
            rows = {
                "achieved_goal": state,
                "next_achieved_goal": after,
                "desired_goal": goal,
                "action": action,
                "reward": reward,
            }
            ends = {"terminated": reward == 0, "truncated": np.full(count, step == bits - 1)}
            buffer.add(rows | ends, range(count), where=is_playing)
        state, is_playing = after, is_playing & (reward < 0)
    return float(1 - is_playing.sum() / started)


def success_rate(bits: int, cycles: int, has_hindsight: bool, seed: int = 0) -> float:
    """Trains for `cycles` of 16 episodes and 40 updates, and then plays 1,000 greedy episodes."""
    import torch
    from torch import nn

    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    network = nn.Sequential(nn.Linear(2 * bits, 256), nn.ReLU(), nn.Linear(256, bits))
    adam = torch.optim.Adam(network.parameters(), 2e-3)
    window = Hindsight(_reward) if has_hindsight else None
    buffer = ReplayBuffer(100_000, window=window, device="cpu", seed=seed)
    for _ in range(cycles):
        _play(network, bits, 16, 0.2, random, buffer)
        target = copy.deepcopy(network).requires_grad_(False)
        for _ in range(40):
            batch = buffer.sample(128)
            goal, reward = batch["desired_goal"], batch["reward"]
            after = target(torch.cat([batch["next_achieved_goal"], goal], 1)).amax(1)
            values = network(torch.cat([batch["achieved_goal"], goal], 1))
            taken = values.gather(1, batch["action"][:, None])[:, 0]
            # `terminated` is about the episode's own goal. The reward says if this one is reached.
            wanted = reward + _GAMMA * (reward < 0) * after.clamp(max=0)
            adam.zero_grad()
            nn.functional.mse_loss(taken, wanted).backward()
            adam.step()
    return _play(network, bits, 1000, 0, random, None)

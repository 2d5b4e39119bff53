"""Your own PyTorch learner, with a recurrent policy, fed by rollpack's actors.

    python examples/recurrent_learner.py

The environment shows a cue on its first step and asks for it on its last, so a policy with no
memory scores 0 and one with memory 1.
"""

import argparse
import subprocess
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import rollpack
import torch
from torch import Tensor, nn

ENVS, LENGTH, WIDTH = 32, 10, 32
ENV_NAME = "py:recurrent_learner:Recall"


class Recall(gymnasium.Env):
    """Observes [the cue, whether it is time to answer]."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.left = int(self.np_random.integers(2)), 4
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.left -= 1
        reward = 0.0 if self.left else 1.0 if action == self.cue else -1.0
        return np.array([0, self.left == 1], np.float32), reward, self.left == 0, False, {}


class Agent(nn.Module):
    """A GRU with a policy head and a value head."""

    def __init__(self) -> None:
        super().__init__()
        self.cell, self.heads = nn.GRUCell(2, WIDTH), nn.Linear(WIDTH, 3)
        self.register_buffer("memory", torch.zeros(ENVS, WIDTH))  # One row for each stream.

    def forward(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state = self.cell(obs, state)
        outputs = self.heads(state)
        return outputs[:, :2].log_softmax(1), outputs[:, 2], state

    def act(self, request: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The server's policy. The server samples the action, and records "state" with the step."""
        state = self.memory[request["stream"]] * ~request["first"][:, None]
        log_probs, _, self.memory[request["stream"]] = self(request["obs"], state)
        return {"action_probs": log_probs.exp(), "state": state}

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """The PPO loss on whole episodes, unrolled from the state recorded with the first step."""
        state, steps = batch["state"][:, 0], []
        for obs in batch["obs"].unbind(1):
            *outputs, state = self(obs, state)
            steps.append(outputs)
        log_probs, value = (torch.stack(each, 1) for each in zip(*steps, strict=True))
        returns = batch["reward"].flip(1).cumsum(1).flip(1)
        advantage = returns - value.detach()
        ratio = (log_probs.gather(2, batch["action"][..., None])[..., 0] - batch["log_prob"]).exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        return ((value - returns).square() / 2 - gain)[batch["valid"]].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    torch.set_num_threads(1)
    agent = Agent().to(device)
    optimizer = torch.optim.Adam(agent.parameters(), 1e-2)
    buffer = rollpack.ReplayBuffer(
        1024, sampler=rollpack.Fifo(), window=rollpack.Sequence(LENGTH), device=device
    )
    config = {"env.name": ENV_NAME, "actors.envs": ENVS}
    returns: deque[float] = deque(maxlen=500)

    with rollpack.Server("tcp://127.0.0.1:0", buffer, agent.act, config) as server:
        # An actor imports an environment's module only if the actor's command line names it.
        command = ["-m", "rollpack", "actor", "--connect", server.address, f"env.name={ENV_NAME}"]
        actor = subprocess.Popen([sys.executable, *command], cwd=Path(__file__).parent)
        for batch in buffer.batches(64, timeout=60):
            optimizer.zero_grad()
            agent.loss(batch).backward()
            with server.update():
                optimizer.step()
            returns.extend(episode.total_reward for episode in server.episodes())
            if np.mean(returns) > 0.95 or server.policy_version == 2000:
                break
    actor.wait()
    print(f"after {server.policy_version} updates the mean return is {np.mean(returns):.2f}")


if __name__ == "__main__":
    main()

"""Loads a Minari data set into a buffer, and clones its behaviour.

    python examples/offline.py mujoco/hopper/expert-v0

It needs rollpack[minari,train], and a data set with Box observations and actions. Minari downloads
the data set if it is not on this machine yet.
"""

import argparse
from typing import Any

import minari
import numpy as np
import rollpack
import torch


def transitions(data_set: Any) -> dict[str, Any]:
    """The episodes end to end. An episode has one more observation than it has steps."""
    episodes = [
        {
            "observations": episode.observations[:-1],
            "next_observations": episode.observations[1:],
            "actions": episode.actions,
            "rewards": episode.rewards,
            "terminations": episode.terminations,
            "truncations": episode.truncations,
        }
        for episode in data_set.iterate_episodes()
    ]
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_set")
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    arrays = transitions(minari.load_dataset(arguments.data_set, download=True))
    buffer = rollpack.ReplayBuffer.from_arrays(
        arrays, sampler=rollpack.Epochs(), device=arguments.device
    )
    print(f"{len(buffer)} steps in {len(buffer.episodes())} episodes")

    inputs, outputs = (buffer.fields[name].shape[0] for name in ("observations", "actions"))
    layers = torch.nn.Linear(inputs, 256), torch.nn.ReLU(), torch.nn.Linear(256, outputs)
    policy = torch.nn.Sequential(*layers).to(arguments.device)
    adam = torch.optim.Adam(policy.parameters(), 1e-3)
    for _, batch in zip(range(arguments.updates), buffer.batches(256), strict=False):
        loss = torch.nn.functional.mse_loss(policy(batch["observations"]), batch["actions"])
        adam.zero_grad()
        loss.backward()
        adam.step()
    print(f"squared error of the actions: {loss.item():.4f}")


if __name__ == "__main__":
    main()

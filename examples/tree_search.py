"""A learner of your own that improves its network by tree search, as AlphaZero does.

    python examples/tree_search.py [--device cuda]

The game is Nim, whose rules are a few tensor operations. `rollpack.search` searches many games at
once, and the network learns the search's policy and values from a replay buffer.
"""

import argparse
from typing import Any

import rollpack
import torch

STONES, MOVES = 14, 3  # Take 1 to 3 stones. Whoever takes the last one wins.
GAMES, SIMULATIONS = 32, 16

parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cpu")
device = parser.parse_args().device
torch.manual_seed(0)
torch.set_num_threads(1)
network = torch.nn.Embedding(STONES + 1, MOVES + 1, device=device)
torch.nn.init.zeros_(network.weight)
taken = torch.arange(1, MOVES + 1, device=device)


def predict(heaps: Any) -> dict[str, Any]:
    """What the search needs to know about some positions. Values are for the player to move."""
    outputs = network(heaps)
    return {
        "state": heaps,
        "prior_logits": outputs[:, :MOVES],
        "value": outputs[:, MOVES].tanh(),
        "action_mask": taken <= heaps[:, None],
    }


def step(heaps: Any, action: Any) -> dict[str, Any]:
    left = heaps - 1 - action
    wins = (left == 0).float()
    # The discount is -1 because the opponent moves next, or 0 if the game is over.
    return {**predict(left), "reward": wins, "discount": wins - 1}


buffer = rollpack.ReplayBuffer(8 * GAMES, device=device)
optimizer = torch.optim.Adam(network.parameters(), 0.1)
heaps = torch.full((GAMES,), STONES, device=device)
for _ in range(60):
    result = rollpack.search(predict(heaps), step, SIMULATIONS)
    buffer.add({"heap": heaps, "policy": result.action_weights, "value": result.value})
    heaps = heaps - 1 - result.action
    heaps = torch.where(heaps > 0, heaps, torch.randint_like(heaps, 1, STONES + 1))

    batch = buffer.sample(64)
    guess = predict(batch["heap"])
    cross_entropy = torch.nn.functional.cross_entropy(guess["prior_logits"], batch["policy"])
    optimizer.zero_grad()
    (cross_entropy + (guess["value"] - batch["value"]).square().mean()).backward()
    optimizer.step()

# The winning move leaves a multiple of four.
heaps = torch.tensor([heap for heap in range(1, STONES + 1) if heap % 4], device=device)
right = int((heaps % 4 == 1 + predict(heaps)["prior_logits"].argmax(1)).sum())
print(f"the network alone finds the winning move from {right} of {len(heaps)} heaps")

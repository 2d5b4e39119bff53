"""A tree search that evaluates its leaves in batches, through queries, as AlphaZero does.

    python examples/tree_search.py

A second process plays many games of Nim at once. Each round of its search takes one leaf from every
game, and asks the server's network about all of them in one query. It adds the finished games to
the server's buffer, and the network learns from them.
"""

import itertools
import multiprocessing
from collections.abc import Mapping
from typing import Any

import numpy as np
import rollpack
from numpy.typing import NDArray

STONES, MOVES = 14, 3  # Take 1 to 3 stones. Whoever takes the last one wins.
GAMES, ROUNDS = 32, 24


def observe(heaps: list[int]) -> dict[str, NDArray[Any]]:
    return {
        "obs": np.eye(STONES + 1, dtype=np.float32)[heaps],
        "action_mask": np.arange(1, MOVES + 1) <= np.array(heaps)[:, None],
    }


class Node:
    """A position. Values are for the player who moves in it."""

    def __init__(self, heap: int) -> None:
        self.heap = heap
        self.prior: NDArray[Any] | None = None
        self.visits, self.total = np.zeros(MOVES), np.zeros(MOVES)
        self.children: dict[int, Node] = {}

    def descend(self) -> tuple[list[tuple["Node", int]], "Node"]:
        """The moves to a leaf, by PUCT, and the leaf."""
        node, path = self, []
        while node.prior is not None:
            bonus = 2 * (node.prior + 0.1) * np.sqrt(node.visits.sum() + 1) / (1 + node.visits)
            move = int((node.total / np.maximum(node.visits, 1) + bonus)[: node.heap].argmax())
            path.append((node, move))
            if move not in node.children:
                node.children[move] = Node(node.heap - move - 1)
            node = node.children[move]
        return path, node


def search(client: rollpack.Client, heaps: list[int]) -> NDArray[Any]:
    """For each heap, the share of visits that each move got."""
    roots = [Node(heap) for heap in heaps]
    for _ in range(ROUNDS):
        paths, leaves = zip(*(root.descend() for root in roots), strict=True)
        answer = client.query(observe([max(leaf.heap, 1) for leaf in leaves]))
        for i, (path, leaf) in enumerate(zip(paths, leaves, strict=True)):
            value = (
                answer["value"][i] if leaf.heap else -1
            )  # With no stones left, the mover has lost.
            leaf.prior = answer["action_probs"][i] if leaf.heap else None
            for node, move in reversed(path):
                value = -value
                node.visits[move] += 1
                node.total[move] += value
    return np.array([root.visits / root.visits.sum() for root in roots])


def play(address: str) -> None:
    """Self-play, until the server closes."""
    random = np.random.default_rng(0)
    games: list[list[tuple[int, NDArray[Any]]]] = [[] for _ in range(GAMES)]
    heaps = [STONES] * GAMES
    try:
        with rollpack.Client(address, wait=10) as client:
            while True:
                for i, shares in enumerate(search(client, heaps)):
                    games[i].append((heaps[i], shares))
                    heaps[i] -= 1 + int(random.choice(MOVES, p=shares**2 / (shares**2).sum()))
                    if heaps[i] == 0:
                        seen, targets = zip(*games[i], strict=True)
                        outcomes = (-1.0) ** np.arange(len(seen))[::-1]
                        client.add({**observe(list(seen)), "target": targets, "outcome": outcomes})
                        games[i], heaps[i] = [], int(random.integers(1, STONES + 1))
    except (rollpack.ClosedError, ConnectionError):
        pass


def main() -> None:
    import torch  # noqa: PLC0415 (the player needs none)

    torch.set_num_threads(1)
    network = torch.nn.Linear(STONES + 1, MOVES + 1)
    optimizer = torch.optim.Adam(network.parameters(), 0.03)

    def policy(request: Mapping[str, Any]) -> dict[str, Any]:
        outputs = network(request["obs"])
        logits = outputs[:, :MOVES].masked_fill(~request["action_mask"], -1e9)
        return {"action_probs": logits.softmax(1), "value": outputs[:, MOVES].tanh()}

    limiter = rollpack.RateLimit(samples_per_insert=8, min_size=64, tolerance=512)
    buffer = rollpack.ReplayBuffer(1000, limiter=limiter, device="cpu")
    with rollpack.Server("tcp://127.0.0.1:0", buffer, policy) as server:
        player = multiprocessing.get_context("spawn").Process(target=play, args=(server.address,))
        player.start()
        for batch in itertools.islice(buffer.batches(64, timeout=60), 400):
            answer = policy(batch)
            surprise = -(batch["target"] * (answer["action_probs"] + 1e-9).log()).sum(1)
            optimizer.zero_grad()
            (surprise + (answer["value"] - batch["outcome"]).square()).mean().backward()
            with server.update():
                optimizer.step()
    player.join()

    # The winning move leaves a multiple of four.
    heaps = [heap for heap in range(1, STONES + 1) if heap % 4]
    chosen = policy({k: torch.tensor(v) for k, v in observe(heaps).items()})["action_probs"].argmax(
        1
    )
    right = sum(heap % 4 == 1 + move for heap, move in zip(heaps, chosen.tolist(), strict=True))
    print(f"the network alone finds the winning move from {right} of {len(heaps)} heaps")


if __name__ == "__main__":
    main()

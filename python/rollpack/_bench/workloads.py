"""The kinds of row that the benchmarks store."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rollpack._arrays.convert import Array
from rollpack._options import Field

Step = dict[str, Array]  # One row for each environment.
EPISODE = 200


def _transitions(obs: Array, action: Array, random: np.random.Generator) -> Step:
    ends = np.zeros(action.shape[:2], bool)
    ends[-1] = True
    reward = random.random(ends.shape, np.float32)
    rows = {"obs": obs[:-1], "action": action, "reward": reward, "next_obs": obs[1:]}
    return {**rows, "terminated": ends}


def _control(random: np.random.Generator, envs: int) -> Step:
    obs = random.random((EPISODE + 1, envs, 17), np.float32)
    return _transitions(obs, random.random((EPISODE, envs, 6), np.float32), random)


def _holdem(random: np.random.Generator, envs: int) -> Step:
    value = (random.random((EPISODE, envs, 693)) < 0.1).astype(np.float32)
    return {
        "policy_data": value[..., :659],
        "value_data": value,
        "action_mask": random.random((EPISODE, envs, 102)) < 0.5,
        "rewards": random.random((EPISODE, envs), np.float32),
        "regret_probs": random.random((EPISODE, envs), np.float32),
    }


def _atari(random: np.random.Generator, envs: int) -> Step:
    frames = random.integers(256, size=(EPISODE + 4, envs, 84, 84), dtype=np.uint8)
    obs = np.stack([frames[k : k + EPISODE + 1] for k in range(4)], axis=2)
    return _transitions(obs, random.integers(6, size=(EPISODE, envs)), random)


@dataclass(frozen=True)
class Workload:
    """`envs` environments that each play one episode of 200 steps, again and again."""

    capacity: int
    envs: int
    batch_sizes: tuple[int, int]
    make: Callable[[np.random.Generator, int], Step]
    # The fields that are declared to rollpack, rather than inferred.
    fields: dict[str, Field] = field(default_factory=dict)

    def all_fields(self) -> dict[str, Field]:
        """Every field of a row."""
        episode = self.make(np.random.default_rng(0), 1)
        inferred = {name: Field(rows.shape[2:], rows.dtype) for name, rows in episode.items()}
        return {**inferred, **self.fields}

    def row_bytes(self) -> int:
        """The size of a row in a batch."""
        episode = self.make(np.random.default_rng(0), 1)
        return sum(rows[0].nbytes for rows in episode.values())

    def steps(self) -> list[Step]:
        """The rows for each call of `add`, over one episode."""
        episode = self.make(np.random.default_rng(0), self.envs)
        return [{name: rows[t].copy() for name, rows in episode.items()} for t in range(EPISODE)]


WORKLOADS = {
    "control": Workload(1_000_000, 64, (256, 4096), _control),
    "holdem": Workload(
        150_000,
        64,
        (256, 1024),
        _holdem,
        {
            "policy_data": Field(659, bits=True),
            "value_data": Field(693, bits=True),
            "action_mask": Field(102, "bool", bits=True),
        },
    ),
    "atari": Workload(16_000, 8, (32, 512), _atari, {"obs": Field((4, 84, 84), "uint8", stack=4)}),
}

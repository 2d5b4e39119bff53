"""Your own Gymnasium environment: a maze with a Dict observation and an action mask.

    rollpack train cartpole env.name=py:examples.maze:Maze env.kwargs.size=5 run.steps=6e4

The module is looked for in the working folder and on PYTHONPATH.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Maze(gymnasium.Env):
    """Walk around a wall to a corner that changes with each episode. Every step costs a little."""

    def __init__(self, size: int = 7) -> None:
        self.free = np.pad(np.ones((size, size), bool), 1)
        self.free[2:-2, size // 2 + 1] = False
        self.corners = np.array([(1, size), (size, size)])
        self.observation_space = spaces.Dict(
            cell=spaces.Discrete(self.free.size),
            goal=spaces.Discrete(len(self.corners)),
            action_mask=spaces.MultiBinary(len(MOVES)),
        )
        self.action_space = spaces.Discrete(len(MOVES))

    def _observe(self) -> dict[str, Any]:
        return {
            "cell": self.position[0] * len(self.free) + self.position[1],
            "goal": self.goal,
            "action_mask": self.free[tuple((self.position + MOVES).T)].astype(np.int8),
        }

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = np.array([len(self.free) // 2, 1])
        self.goal = int(self.np_random.integers(len(self.corners)))
        self.steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.position = self.position + MOVES[action]
        self.steps += 1
        arrived = bool((self.position == self.corners[self.goal]).all())
        return self._observe(), 1.0 if arrived else -0.02, arrived, self.steps >= 100, {}

"""Computes the rewards of the rows whose goals a `Hindsight` window has replaced."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rollpack import _core
from rollpack._arrays.convert import reals


class Relabeler:
    def __init__(self, reward: Callable[..., Any]) -> None:
        self.reward = reward
        self._positions: tuple[int, int, int, list[int]] | None = None
        try:
            inspect.signature(reward).bind(None, None)
            self._takes_info = False
        except TypeError:
            self._takes_info = True

    def fill_rewards(self, buffer: _core.Buffer, batch: _core.Batch) -> None:
        """Changes a batch in host memory."""
        if self._positions is None:
            find = list(batch.fields()).index
            achieved, desired, rewards = buffer.hindsight_fields()
            self._positions = (
                find("relabeled"),
                find(achieved),
                find(desired),
                [*map(find, rewards)],
            )
        relabeled, *goals = (batch.array(position, False) for position in self._positions[:3])
        count = int(relabeled.sum())
        if count == 0:
            return
        infos = [np.array([{} for _ in range(count)])] if self._takes_info else []
        values = reals("reward", self.reward(*(goal[relabeled] for goal in goals), *infos))
        if values.shape != (count,):
            raise ValueError(
                f"reward: returned shape {list(values.shape)} for {count} pairs of goals"
            )
        for position in self._positions[3]:
            rewards_of_batch = batch.array(position, False)
            rewards_of_batch[relabeled] = values.reshape(-1, *[1] * (rewards_of_batch.ndim - 1))

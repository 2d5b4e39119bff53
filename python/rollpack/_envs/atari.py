"""ale-py's vector environment, with returns that are unclipped and of whole games."""

from typing import Any

import numpy as np

from rollpack._envs.group import Source, Step
from rollpack._envs.gym import GymGroup, gym_source, registered


class _AtariGroup:
    """Clips rewards and ends episodes at lost lives, but keeps the score that ale-py would hide."""

    def __init__(self, group: GymGroup, clips: bool, counts_lives: bool) -> None:
        self._group, self._clips, self._counts_lives = group, clips, counts_lives
        self.size, self.first = group.size, group.first

    def close(self) -> None:
        self._group.close()

    def step(self, actions: bytearray) -> Step:
        lives = self._group.info["lives"].copy()
        step = self._group.step(actions)
        assert step.rewards is not None
        assert step.terminated is not None
        ended = step.terminated | step.truncated
        lost = (self._group.info["lives"] < lives) & ~ended & self._counts_lives
        finals = step.final_observations
        if lost.any():
            finals = step.observations[ended | lost]
            if ended.any():
                finals[ended[ended | lost]] = step.final_observations
        return step._replace(
            rewards=np.sign(step.rewards) if self._clips else step.rewards,
            terminated=step.terminated | lost,
            final_observations=finals,
            scores=step.rewards,
            game_goes_on=lost,
        )


def atari_source(gym_id: str, kwargs: dict[str, Any], flat: bool) -> Source:
    """`kwargs` are those of `ale_py.AtariVectorEnv`. Its `num_threads` is 1 by default."""
    ours = {"reward_clipping": False, "episodic_life": False, "autoreset_mode": "SameStep"}
    clips, counts_lives = kwargs.get("reward_clipping", True), kwargs.get("episodic_life", False)
    return gym_source(
        registered(gym_id, {"num_threads": 1, **kwargs, **ours}),
        flat,
        kwargs.get("stack_num", 4),
        lambda group: _AtariGroup(group, bool(clips), bool(counts_lives)),
    )

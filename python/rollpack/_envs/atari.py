"""ale-py's vector environment, with returns that are unclipped and of whole games."""

from typing import Any

import numpy as np

from rollpack._envs.group import Source, Step, Use
from rollpack._envs.gym import gym_source, registered
from rollpack._envs.vectors import VectorGroup


class _AtariGroup:
    """Applies reward clipping and episodic life here, because ale-py would hide the true score."""

    def __init__(self, group: VectorGroup, clip_rewards: bool, episodic_life: bool) -> None:
        self._group, self._clip_rewards, self._episodic_life = group, clip_rewards, episodic_life
        self.size, self.first = group.size, group.first

    def close(self) -> None:
        self._group.close()

    def step(self, actions: bytearray) -> Step:
        lives = self._group.info["lives"].copy()
        step = self._group.step(actions)
        assert step.rewards is not None
        assert step.terminated is not None
        ended = step.terminated | step.truncated
        lost = (self._group.info["lives"] < lives) & ~ended & self._episodic_life
        finals = step.final_observations
        if lost.any():
            finals = step.observations[ended | lost]
            if ended.any():
                finals[ended[ended | lost]] = step.final_observations
        return step._replace(
            rewards=np.sign(step.rewards) if self._clip_rewards else step.rewards,
            terminated=step.terminated | lost,
            final_observations=finals,
            scores=step.rewards,
            game_goes_on=lost,
        )


def atari_source(gym_id: str, kwargs: dict[str, Any], use: Use) -> Source:
    """`kwargs` are for `ale_py.AtariVectorEnv`, except that `num_threads` defaults to 1."""
    forced = {
        "reward_clipping": False,
        "episodic_life": False,
        "life_loss_info": False,
        "autoreset_mode": "SameStep",
    }
    clip_rewards, episodic_life = (
        kwargs.get("reward_clipping", True),
        kwargs.get("episodic_life", False) or kwargs.get("life_loss_info", False),
    )
    return gym_source(
        registered(gym_id, {"num_threads": 1, **kwargs, **forced}),
        use,
        kwargs.get("stack_num", 4),
        lambda group: _AtariGroup(group, bool(clip_rewards), bool(episodic_life)),
    )

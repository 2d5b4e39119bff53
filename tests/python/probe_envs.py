"""Environments whose every step shows where it came from."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class Counter(gymnasium.Env):
    """Observes [its episode's random tag, its step]. Even tags terminate, and odd ones truncate."""

    observation_space = spaces.Box(0, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, length=3, masks=False):
        self.length, self.masks = length, masks

    def observe(self):
        legal = [self.t % 3 == a and self.t < self.length for a in range(3)]
        return np.array([self.tag, self.t], float), {"action_mask": legal} if self.masks else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tag, self.t = int(self.np_random.integers(2**24)), 0
        return self.observe()

    def step(self, action):
        assert action in self.action_space
        assert not self.masks or action + 1 == self.t % 3
        self.t += 1
        obs, info = self.observe()
        ends = self.t == self.length
        return obs, self.t, ends and self.tag % 2 == 0, ends and self.tag % 2 == 1, info


class InPlace(Counter):
    """Writes every observation to one array."""

    stack_size = (100, 100)  # As in poker.

    def observe(self):
        obs, info = super().observe()
        self.obs = getattr(self, "obs", obs)
        self.obs[:] = obs
        return self.obs, info


class Endless(Counter):
    def step(self, action):
        return super().step(action)[0], 2, False, False, {}


class TwoValues(Counter):
    observation_space = spaces.Dict(
        seen=Counter.observation_space, value_obs=spaces.Dict(cards=spaces.Discrete(9))
    )


def vector(num_envs, mode, **kwargs):
    return SyncVectorEnv([lambda: Counter(**kwargs)] * num_envs, autoreset_mode=AutoresetMode[mode])


def lot(size):
    return vector(size, "NEXT_STEP", masks=True)


class Nested(Counter):
    observation_space = spaces.Dict(
        step=spaces.Discrete(4, start=10),
        seen=spaces.Dict(image=spaces.Box(0, 255, (2, 2), np.uint8)),
        value_obs=spaces.Box(0, 3, ()),
        action_mask=spaces.Box(0, 1, (3,), np.int8),
    )

    def observe(self):
        image = np.full((2, 2), self.t, np.uint8)
        mask = np.array([1, 0, 1], np.int8)
        return {
            "step": 10 + self.t,
            "seen": {"image": image},
            "value_obs": self.t,
            "action_mask": mask,
        }, {}


class Echo(Counter):
    """Rewards the sum of its action, which must be within its bounds."""

    action_space = spaces.Box(-0.1, 0.3, (2, 2), np.float64)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, action.sum(), *rest


class Words(Counter):
    action_space = spaces.Text(2)


class Faulty(Counter):
    def __init__(self, fault):
        super().__init__(masks=fault != "late_mask")
        self.fault = fault

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        match self.fault:
            case "raises":
                raise KeyError("lost \x1b[2J" + str(os.getpid()))
            case "aborts":
                os.abort()
            case "shape":
                obs = obs[:1]
            case "no_number":
                obs[0] = np.nan
            case "reward":
                reward = np.inf
            case "stuck":
                info["action_mask"] = [0, 0, 0]
            case "late_mask":
                info = {"action_mask": [1, 0, 0]}
            case "no_mask":
                info = {}
            case "type":
                obs = obs + 1j
            case "slow":
                time.sleep(0.7)
        return obs, reward, terminated, truncated, info


class Sharing(Counter):
    """Every copy writes its observation and its mask to the same two arrays."""

    obs, mask = np.zeros(2), np.zeros(3, bool)

    def observe(self):
        self.obs[:] = self.tag, self.t
        self.mask[:] = np.arange(3) == self.tag % 3
        return self.obs, {"action_mask": self.mask}


class Halves(Counter):
    observation_space = spaces.Box(0, 1, (1,), np.float16)

    def observe(self):
        return np.array([0.1], np.float32), {}


class TooWide(Counter):
    def observe(self):
        return np.zeros(3), {}


class Growing(Counter):
    made = 0

    def __init__(self):
        super().__init__()
        Growing.made += 1
        self.action_space = spaces.Discrete(Growing.made + 1)

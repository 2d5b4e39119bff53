"""Tiny tasks, each of which needs one feature of the learner."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

REAL = spaces.Box(-1, 1, (1,))


class Cue(gym.Env):
    """Shows a cue, then two blank steps, and rewards the last action for repeating the cue."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.clock = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.clock += 1
        won = self.clock == 3 and action == self.cue
        info = {"success": np.bool_(won), "cost": {"steps": self.clock}, "word": "left out"}
        return np.array([0, self.clock == 2], np.float32), float(won), self.clock == 3, False, info


class OneStep(gym.Env):
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.obs = self.observe()
        return self.obs, self.info()

    def observe(self):
        return self.observation_space.sample()

    def info(self):
        return {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.obs, float(self.reward(action)), True, False, self.info()


def nested():
    pair = spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 3], start=[-1, 1])])
    real = spaces.Box(10, 14, (1, 1))
    return spaces.Dict({"pair": pair, "keys": spaces.MultiBinary(2), "real": real})


class Echo(OneStep):
    """Each of the action's 6 values earns 1 for repeating the observation."""

    def __init__(self):
        self.observation_space, self.action_space = nested(), nested()

    def observe(self):
        return self.observation_space.sample()

    def reward(self, action):
        obs = self.obs
        pair = (action["pair"][0] == obs["pair"][0]) + np.sum(action["pair"][1] == obs["pair"][1])
        distance = abs(action["real"] - obs["real"]).item()
        return pair + np.sum(action["keys"] == obs["keys"]) + 1 - distance / 4


def echoes(num_envs, mode):
    return gym.vector.SyncVectorEnv(
        [Echo] * num_envs, autoreset_mode=gym.vector.AutoresetMode[mode]
    )


class HighestLegal(OneStep):
    """Two choices of 3. Each earns 1 for being the highest that its mask allows."""

    action_space = spaces.MultiDiscrete([3, 3])

    def __init__(self, form):
        self.form = form
        flat, pair = spaces.MultiBinary(6), spaces.Tuple([spaces.MultiBinary(3)] * 2)
        masks = {"flat": {"action_mask": flat}, "nested": {"action_mask": pair}}.get(form, {})
        self.observation_space = spaces.Dict({"x": REAL, **masks})

    def observe(self):
        self.masks = np.arange(3) <= self.np_random.integers(3, size=(2, 1))
        given = {"flat": self.masks.ravel(), "nested": tuple(self.masks)}.get(self.form)
        return {"x": np.zeros(1, np.float32)} | ({} if given is None else {"action_mask": given})

    def info(self):
        return {"action_mask": tuple(self.masks)} if self.form == "info" else {}

    def reward(self, action):
        assert self.masks[[0, 1], action].all()
        return np.sum(action == self.masks.sum(1) - 1)


class Picture(OneStep):
    """The action must name both the lit channel of a small picture, and the sign of a number."""

    action_space = spaces.Discrete(4)

    def __init__(self):
        picture = spaces.Box(0, 1, (5, 5, 2), bool)
        parts = {"picture": picture, "number": REAL, "mission": spaces.Text(9)}
        self.observation_space = spaces.Dict(parts)

    def observe(self):
        self.channel, self.sign = self.np_random.integers(2, size=2)
        picture = np.zeros((5, 5, 2), bool)
        picture[1:4, 1:4, self.channel] = True
        number = np.array([2 * self.sign - 1], np.float32)
        return {"picture": picture, "number": number, "mission": "go"}

    def reward(self, action):
        return action == 2 * self.channel + self.sign


class Parity(OneStep):
    """The action must say whether two numbers have the same sign, which no linear policy can."""

    action_space = spaces.Discrete(2)

    def __init__(self):
        self.observation_space = spaces.Box(-1, 1, (2,))

    def observe(self):
        return self.np_random.choice([-1, 1], 2).astype(np.float32)

    def reward(self, action):
        return action == (self.obs[0] == self.obs[1])


class Aim(gym.Env):
    """The first action, from 10 to 14, should be 12 plus the observation. It pays a step later."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(10, 14, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.goal, self.miss = self.np_random.choice([-1, 1]), None
        return np.array([self.goal, 0], np.float32), {}

    def step(self, action):
        is_last = self.miss is not None
        self.miss = self.miss if is_last else abs(action[0] - 12 - self.goal)
        obs = np.array([0, 1 + self.miss], np.float32)
        return obs, -self.miss if is_last else 0.0, is_last, False, {}


class Paid(gym.RewardWrapper):
    def __init__(self, env, bonus):
        super().__init__(env)
        self.bonus = bonus

    def reward(self, reward):
        return reward + self.bonus


def sb3_cues(num_envs):
    from stable_baselines3.common.vec_env import DummyVecEnv  # noqa: PLC0415

    return DummyVecEnv([lambda: gym.wrappers.TimeLimit(Cue(), 2)] * num_envs)


class Sign(Parity):
    """The action must repeat the sign of the first number."""

    def reward(self, action):
        return action == (self.obs[0] > 0)


class Tip(Parity):
    """Pays the first number, whose variance is 1, plus a coin, whose variance is a quarter."""

    def reward(self, action):
        return self.obs[0] + self.np_random.integers(2)


class OldSign(Sign):
    def observe(self):
        return np.random.choice([-1, 1], 2).astype(np.float32)


def sb3_two_lives(num_envs):
    from stable_baselines3.common.vec_env import DummyVecEnv  # noqa: PLC0415
    from unruly_envs import two_lives  # noqa: PLC0415

    return DummyVecEnv([lambda: two_lives(1)] * num_envs)

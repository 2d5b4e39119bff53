"""Environments with the habits and the faults of real ones."""

import atexit
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def record(**event):
    """Appends to events.jsonl in the working folder."""
    with Path("events.jsonl").open("a") as file:
        print(json.dumps({"process": os.getpid(), **event}), file=file)


class Plain(gym.Env):
    """Pays 3 for each of an episode's four steps."""

    observation_space = spaces.Box(0, 9, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.observation_space.low, {}

    def step(self, action):
        self.clock += 1
        return self.observation_space.low, 3.0, self.clock == 4, False, {}


class Dial(Plain):
    """Is best with every value a quarter of the way up its range."""

    def __init__(self, low, high, shape=(1,)):
        self.action_space = spaces.Box(low, high, tuple(shape), np.float64)

    def step(self, action):
        assert self.action_space.contains(action)
        share = (action - self.action_space.low) / (self.action_space.high - self.action_space.low)
        return self.observation_space.low, -float(abs(share - 0.25).mean()), True, False, {}


class Salary(Plain):
    def step(self, action):
        return self.observation_space.low, -5000.0 + 2 * (action == 0), True, False, {}


class Narrow(Plain):
    action_space = spaces.Discrete(3, start=-1, dtype=np.int8)

    def step(self, action):
        assert action.dtype == np.int8
        assert self.action_space.contains(action)
        return super().step(action)


class Camera(Plain):
    def __init__(self, shape):
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)


class Parts(Plain):
    observation_space = spaces.Dict(place=spaces.Box(-1, 1, (2,)), room=spaces.Discrete(3, start=1))

    def reset(self, seed=None, options=None):
        return {"place": np.array([0, 1], np.float32)[::-1], "room": 2}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


class Recorded(Plain):
    """Records what it is given, what it draws and when it is closed."""

    def __init__(self, index, role, close_seconds=0, **kwargs):
        self.name, self.close_seconds = f"{role} {index}", close_seconds
        record(made=self.name, kwargs=repr(kwargs), draws=[random.random(), np.random.rand()])

    def reset(self, seed=None, options=None):
        if not hasattr(self, "clock") or self.clock == 0:
            record(reset=self.name)
        return super().reset(seed=seed)

    def close(self):
        time.sleep(self.close_seconds)
        record(closed=self.name)


class Alone(Plain):
    instances = 0

    def __init__(self):
        Alone.instances += 1
        assert Alone.instances == 1

    def close(self):
        Alone.instances -= 1


class OldStep(Plain):
    def step(self, action):
        return self.observation_space.low, 0.0, True, {}


class OldReset(Plain):
    def reset(self, seed=None, options=None):
        return self.observation_space.low


def halved(statistics):
    inner = gym.wrappers.RecordEpisodeStatistics(Plain()) if statistics else Plain()
    return gym.wrappers.TransformReward(inner, lambda reward: reward / 2)


def halved_vector(num_envs, mode):
    mode = gym.vector.AutoresetMode[mode]
    return gym.vector.SyncVectorEnv([lambda: halved(True)] * num_envs, autoreset_mode=mode)


def halved_workers(num_envs):
    return gym.vector.AsyncVectorEnv([lambda: halved(False)] * num_envs)


def recorded_workers(num_envs, role):
    return gym.vector.AsyncVectorEnv([lambda: Recorded(0, role)] * num_envs)


class TwoLives(gym.Wrapper):
    was_real_done = True

    def reset(self, **options):
        return self.env.reset(**options) if self.was_real_done else (self.observation_space.low, {})

    def step(self, action):
        obs, reward, self.was_real_done, truncated, info = self.env.step(action)
        return obs, reward, self.unwrapped.clock % 2 == 0, truncated, info


def two_lives(num_envs, mode=None):
    if mode is None:
        return TwoLives(halved(True))
    mode = gym.vector.AutoresetMode[mode]
    return gym.vector.SyncVectorEnv([lambda: two_lives(1)] * num_envs, autoreset_mode=mode)


class Uneven(Plain):
    """Its episodes end at other moments than its neighbours' do."""

    def __init__(self, length):
        self.length = length

    def step(self, action):
        self.clock += 1
        return self.observation_space.low, 12 / self.length, self.clock == self.length, False, {}


def summed_vector(num_envs):
    makers = [lambda length=3 + i % 2 * 2: Uneven(length) for i in range(num_envs)]
    inner = gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.DISABLED)
    return gym.wrappers.vector.RecordEpisodeStatistics(inner)


class Possessive(Plain):
    """Takes its process for its own, and does not let go of it."""

    def __init__(self):
        signal.signal(signal.SIGWINCH, signal.SIG_IGN)
        del sys.argv[1:]
        atexit.register(threading.Event().wait)

    def close(self):
        raise OSError("the video is lost")


def normalized():
    return gym.wrappers.NormalizeObservation(Plain())


class Undeclared(gym.vector.VectorEnv):
    """Resets in the step that ends an episode, and does not say so."""

    single_observation_space, single_action_space = Plain.observation_space, Plain.action_space

    def __init__(self, num_envs, key):
        self.num_envs, self.key, self.obs = num_envs, key, np.zeros((num_envs, 2), np.float32)

    def reset(self, seed=None, options=None):
        self.clock = 0
        return self.obs, {}

    def step(self, actions):
        self.clock = (self.clock + 1) % 4
        ended = np.full(self.num_envs, self.clock == 0)
        info = {self.key: self.obs} if self.clock == 0 else {}
        return self.obs, np.full(self.num_envs, 3), ended, np.zeros_like(ended), info


class Faulty(Plain):
    """Commits `fault` in `method`, in the instances that have the role `when`."""

    def __init__(self, role, fault, method, when="train"):
        self.fault, self.method = fault, method if role == when else None
        self.commit("init")

    def commit(self, method):
        if method != self.method:
            return
        if self.fault == "hang":
            threading.Event().wait()
        if self.fault == "spawn":
            threading.Thread(target=threading.Event().wait).start()
            for detach in (False, True):
                record(helper=subprocess.Popen(["sleep", "300"], start_new_session=detach).pid)
        if isinstance(self.fault, int):
            os._exit(self.fault)

    def step(self, action):
        self.commit("step")
        return super().step(action)

    def close(self):
        self.commit("close")

"""rollpack.sb3.ReplayBuffer, beside Stable-Baselines3's own buffers."""

import gymnasium as gym
import numpy as np
import pytest
import rollpack as rp
import torch
from gymnasium import spaces

pytest.importorskip("stable_baselines3")

from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common import buffers
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

SMALL = {
    "device": "cpu",
    "learning_starts": 20,
    "batch_size": 16,
    "buffer_size": 1000,
}


def distinct(samples):
    parts = [
        part
        for entry in samples
        if entry is not None
        for part in (entry.values() if isinstance(entry, dict) else [entry])
    ]
    rows = torch.cat([part.cpu().flatten(1).double() for part in parts], 1).numpy()
    return [(part.dtype, part.shape) for part in parts], np.unique(rows.round(4), axis=0)


def with_dict(env):
    space = spaces.Dict({"x": env.observation_space, "side": spaces.Discrete(2)})
    return gym.wrappers.TransformObservation(
        env, lambda obs: {"x": obs, "side": int(obs[0] > 0)}, space
    )


@pytest.mark.parametrize(
    ("kind", "name", "wrapper", "options"),
    [
        (buffers.ReplayBuffer, "CartPole-v1", None, {}),
        (buffers.ReplayBuffer, "FrozenLake-v1", None, {"handle_timeout_termination": False}),
        (buffers.DictReplayBuffer, "Pendulum-v1", with_dict, {}),
        (buffers.NStepReplayBuffer, "CartPole-v1", None, {"n_steps": 3, "gamma": 0.5}),
    ],
)
def test_samples_are_those_of_its_own_buffers(kind, name, wrapper, options, device):
    env = make_vec_env(name, 2, seed=0, wrapper_class=wrapper, env_kwargs={"max_episode_steps": 12})
    env = VecNormalize(
        env,
        norm_obs=name != "FrozenLake-v1",
        norm_obs_keys=wrapper and ["x"],
        norm_reward="n_steps" not in options,
    )
    ours, theirs = (
        one(200, env.observation_space, env.action_space, device, 2, **options)
        for one in (rp.sb3.ReplayBuffer, kind)
    )
    env.action_space.seed(0)
    env.reset()
    for step in range(40):
        obs, action = (
            env.get_original_obs(),
            np.array([env.action_space.sample(), env.action_space.sample() * 0]),
        )
        _, _, done, infos = env.step(action)
        if step == 39:
            done, infos = np.ones(2, bool), [{"TimeLimit.truncated": True}] * 2
        for one in (ours, theirs):
            one.add(obs, env.get_original_obs(), action, env.get_original_reward(), done, infos)
    ours.sample(1)
    env = (
        None if name == "FrozenLake-v1" else env
    )  # Later samples with no VecNormalize take a shortcut.
    got, wanted = ours.sample(2000, env), theirs.sample(2000, env)
    if got.discounts is not None:  # A discount means nothing after termination.
        got, wanted = (
            one._replace(discounts=one.discounts * (1 - one.dones)) for one in (got, wanted)
        )
    assert (ours.size(), type(got), distinct(got)[0]) == (40, type(wanted), distinct(wanted)[0])
    np.testing.assert_allclose(distinct(got)[1], distinct(wanted)[1], atol=2e-4)


@pytest.mark.parametrize(
    ("algorithm", "name", "options"),
    [
        (DQN, "CartPole-v1", {"optimize_memory_usage": True}),
        (SAC, "Pendulum-v1", {"replay_buffer_kwargs": {"n_steps": 3, "gamma": 0.99}}),
        (TD3, "Pendulum-v1", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:The last trajectory")
def test_an_algorithm_trains_repeats_its_seed_and_saves(algorithm, name, options, tmp_path):
    def trained(seed):
        model = algorithm(
            "MlpPolicy",
            name,
            replay_buffer_class=rp.sb3.ReplayBuffer,
            seed=seed,
            policy_kwargs={"net_arch": [16]},
            **SMALL,
            **options,
        )
        return model.learn(40).learn(20)

    first, again, other = trained(1), trained(1), trained(2)
    assert np.array_equal(first.policy.parameters_to_vector(), again.policy.parameters_to_vector())
    assert (
        first.replay_buffer.buffer.sample(9).ids.tolist()
        != other.replay_buffer.buffer.sample(9).ids.tolist()
    )
    first.save(tmp_path / "model")
    first.save_replay_buffer(tmp_path / "buffer")
    loaded = algorithm.load(tmp_path / "model", first.get_env())
    loaded.load_replay_buffer(tmp_path / "buffer")
    assert loaded.replay_buffer.sample(8).observations.equal(
        first.replay_buffer.sample(8).observations
    )
    assert loaded.learn(20).replay_buffer.size() == 80
    loaded.replay_buffer.reset()
    assert len(loaded.replay_buffer.buffer) == loaded.replay_buffer.size() == 0


def test_no_n_step_return_spans_a_reset():
    box = spaces.Box(0, 99, (1,))
    options = {"n_steps": 2, "gamma": 1, "handle_timeout_termination": False}
    buffer = rp.sb3.ReplayBuffer(20, box, box, "cpu", 2, **options)
    for t in (0, 1, 50, 51):
        obs = np.float32([[t], [t]])
        buffer.add(obs, obs + 1, obs, [1, 1], [False, t == 1], {"as in": "CleanRL"})
    batch = buffer.sample(99)
    pairs = torch.hstack([batch.observations, batch.next_observations])
    assert set(map(tuple, pairs.tolist())) == {(0, 2), (1, 2), (50, 52)}

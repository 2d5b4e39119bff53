"""Exports, videos and plots."""

import imageio
import lab_envs
import numpy as np
import onnxruntime
import pytest
import rollpack as package
import torch
from conftest import lab


def test_an_export_includes_the_normalizer_and_the_actions_scale(rollpack, tmp_path, run):
    rollpack("train", "pendulum", "run.steps=2e4", "--out", run)
    rollpack("export", run, "--onnx", "p.onnx", "--torch", "p.pt2")
    obs = np.random.default_rng(0).normal(size=(7, 3)).astype(np.float32)
    expected = package.load_policy(run)(obs).numpy()
    session = onnxruntime.InferenceSession(tmp_path / "p.onnx")
    np.testing.assert_allclose(session.run(["action"], {"obs": obs})[0], expected, atol=1e-5)
    program = torch.export.load(tmp_path / "p.pt2").module()
    np.testing.assert_allclose(program(torch.from_numpy(obs[:1])).detach(), expected[:1], atol=1e-5)


def test_an_export_has_an_input_for_each_part_and_for_the_state(rollpack, tmp_path, run):
    rollpack(*lab("Echo", 256, "model.memory=lstm", "model.memory_size=4"), "--out", run)
    rollpack("export", run, "--onnx", "p.onnx")
    obs, state = lab_envs.Echo().reset(seed=0)[0], np.full(8, 0.5, np.float32)
    inputs = {"obs.keys": obs["keys"], "obs.pair.0": obs["pair"][0], "obs.pair.1": obs["pair"][1]}
    inputs |= {"obs.real": obs["real"], "state": state}
    probs, next_state = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(
        ["action_probs.pair.1", "next_state"], {k: np.array([v]) for k, v in inputs.items()}
    )
    expected, expected_state = package.load_policy(run)(obs, state=state)
    np.testing.assert_allclose(probs[0], expected["pair"][1], atol=1e-5)
    np.testing.assert_allclose(next_state[0], expected_state, atol=1e-5)


def test_an_export_of_an_own_network_takes_its_factory_and_the_mask(rollpack, run):
    network = "model.type=py:lab_networks:ForBytes"
    rollpack("train", "cartpole-dqn", "env.name=corridor", "run.steps=1", network, "--out", run)
    assert "model.type=py:MODULE:FACTORY" in rollpack("export", run, "--onnx", "p.onnx", status=2)
    assert "from obs, action_mask to action_probs" in rollpack(
        "export", run, network, "--onnx", "p.onnx"
    )


def test_an_export_leaves_out_an_ignored_part_of_a_tuple(rollpack, run):
    rollpack(*lab("gym:Blackjack-v1", 1, "env.ignore=[0]"), "--out", run)
    assert "from obs.1, obs.2 to" in rollpack("export", run, "--torch", "p.pt2")


@pytest.mark.parametrize("name", ["film.gif", "my film.mp4"])
def test_a_video_shows_one_episode(rollpack, tmp_path, run, name):
    rollpack("train", "pendulum", "run.steps=1", "env.kwargs.max_episode_steps=6", "--out", run)
    rollpack("eval", run, "eval.episodes=2", "--video", name)
    frames = imageio.mimread(tmp_path / name)
    assert len(frames) == 6
    assert frames[0].shape[:2] == (500, 500)
    assert (frames[0] != frames[-1]).any()


def test_a_video_needs_an_environment_that_renders(rollpack, run):
    rollpack(*lab("Cue", 1), "--out", run)
    process = rollpack.start("eval", run, "env.name=py:lab_envs:Cue", "--video", "film.gif")
    assert "does not render" in rollpack.finish(process, status=2)


def test_a_plot_has_a_band_for_seeds_and_lists_the_keys_that_differ(rollpack, tmp_path):
    for name, key in (("a", "run.seed=0"), ("b", "run.seed=1"), ("c", "ppo.clip=0.1")):
        rollpack(*lab("Cue", 1024, key), "--out", name)
    output = rollpack("plot", "a", "b", "c", "--metric", "info.success", "--out", "p.svg")
    assert output.splitlines() == ["run.seed: 0, 1, 0", "ppo.clip: 0.2, 0.2, 0.1", "p.svg"]
    picture = (tmp_path / "p.svg").read_text()
    assert "a and 1 more seeds, ppo.clip=0.2" in picture
    assert picture.count("PolyCollection") == 1
    assert "info.success" in rollpack("plot", "a", "--metric", "success", status=2)

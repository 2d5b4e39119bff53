import lab_envs
import numpy as np
import pytest
import rollpack as package
from conftest import lab, metrics, summary

IGNORE = 'env.ignore=["mission"]'


def test_nested_observations_and_actions_are_learned(rollpack, run, device):
    keys = ("model.hidden=[32]", "ppo.normalize_obs=true", f"learner.device={device}")
    rollpack(*lab("Echo", 8000, *keys), "--out", run)
    assert summary(run)["eval_return"] > 5.6  # Guessing earns 2.9.

    policy, env = package.load_policy(run), lab_envs.Echo()
    actions = (policy.likeliest_action(policy(env.reset(seed=seed)[0])) for seed in range(20))
    clipped = (action | {"real": action["real"].clip(10, 14)} for action in actions)
    assert np.mean([env.step(action)[1] for action in clipped]) > 5.5


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
def test_a_vector_environment_takes_nested_actions(rollpack, run, mode):
    rollpack(*lab("echoes", 4000, f"env.kwargs.mode={mode}", "model.hidden=[32]"), "--out", run)
    assert summary(run)["eval_return"] > 4.5


@pytest.mark.parametrize("form", ["flat", "nested", "info"])
def test_each_value_of_an_action_has_its_mask(rollpack, run, device, form):
    keys = (f"env.kwargs.form={form}", f"learner.device={device}")
    rollpack(*lab("HighestLegal", 1500, *keys), "--out", run)
    assert summary(run)["eval_return"] == 2
    mask = (np.array([1, 1, 0]), np.array([1, 0, 0]))
    probs = package.load_policy(run)({"x": [0.0]}, mask)
    assert (probs == 0).tolist() == [False, False, True, False, True, True]


def test_a_small_picture_and_a_number_are_read_together(rollpack, run, device):
    keys = (IGNORE, "model.type=nature", "learner.learning_rate=0.003", f"learner.device={device}")
    rollpack(*lab("Picture", 6000, *keys), "--out", run)
    assert summary(run)["eval_return"] == 1
    policy, env = package.load_policy(run), lab_envs.Picture()
    for seed in range(8):
        assert env.step(policy.likeliest_action(policy(env.reset(seed=seed)[0])))[1] == 1


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ((), """leave it out with env.ignore='["mission"]'"""),
        (('env.ignore=["mission", "misson"]',), "has no 'misson'; it has number, picture"),
        (("env.ignore=mission",), "expected a list"),
        ((IGNORE, 'env.wrappers=["Paid"]'), 'expected "MODULE:CLASS"'),
        ((IGNORE, 'env.wrappers=["lab_envs:Paid"]'), "missing a required argument: 'bonus'"),
        ((IGNORE, "env.name=cartpole"), "for Python environments"),
    ],
)
def test_a_wrong_adapter_is_refused_by_name(rollpack, keys, words):
    assert words in rollpack(*lab("Picture", 100, *keys), status=2)


def test_wrappers_apply_in_order_and_only_a_command_may_import_them(rollpack, run):
    wrappers = """env.wrappers=[
        {name = "lab_envs:Paid", kwargs = {bonus = 100}},
        {name = "gymnasium.wrappers:TimeLimit", kwargs = {max_episode_steps = 2}},
    ]"""
    rollpack(*lab("gym:CartPole-v1", 128, wrappers), "--out", run)
    assert summary(run)["eval_return"] == 202
    assert "only this command may ask for" in rollpack("eval", run, status=2)
    assert "return 202.0" in rollpack("eval", run, wrappers)


def test_a_vec_env_of_stable_baselines_keeps_its_time_limits_and_infos(rollpack, run):
    rollpack(*lab("sb3_cues", 512), "--out", run)
    assert summary(run)["eval_length"] == 2
    assert summary(run)["eval_info"] == {"cost.steps": 2, "success": 0}
    assert any(line.get("info", {}).get("cost.steps") == 2 for line in metrics(run))


def test_a_vec_env_with_lives_reports_whole_games(rollpack, run):
    rollpack(*lab("sb3_two_lives", 128), "--out", run)
    assert (summary(run)["eval_return"], summary(run)["eval_length"]) == (pytest.approx(12), 4)

import numpy as np
import pytest
import rollpack as package
from conftest import lab, metrics, summary

SAC = (
    "learner.algorithm=sac",
    "learner.batch_size=32",
    "learner.max_grad_norm=1e6",
    "model.activation=relu",
    "model.hidden=[32]",
    "sac.min_size=300",
    "sac.samples_per_insert=12",
    "sac.tau=0.1",
    "sac.temperature=0.1",
)


@pytest.mark.parametrize("keys", [(), ("model.type=py:lab_networks:small", "learner.accumulate=2")])
def test_sac_learns_a_reward_that_comes_a_step_later(rollpack, run, device, keys):
    rollpack(*lab("Aim", 3000, *SAC, f"learner.device={device}", *keys), "--out", run)
    assert summary(run)["eval_return"] > -0.3  # The middle of the range earns -1.
    if not keys:
        actions = package.load_policy(run)(np.array([[-1, 0], [1, 0]]))
        assert actions.flatten().tolist() == pytest.approx([11, 13], abs=0.4)


@pytest.mark.parametrize("target", [-2, 0.3])
def test_the_temperature_brings_the_entropy_to_its_target(rollpack, run, target):
    keys = (f"sac.target_entropy={target}", "learner.anneal=false")
    rollpack(*lab("Aim", 8000, *SAC, *keys), "--out", run)
    entropies = [line["entropy"] for line in metrics(run) if "entropy" in line]
    assert np.mean(entropies[-10:]) == pytest.approx(target, abs=0.25)


def test_sac_resumes_with_its_buffer(rollpack, run):
    rollpack(*lab("Aim", 600, *SAC), "--out", run)
    rollpack("train", "run.steps=900", "--out", run, "--resume")
    assert "the buffer resumes with" in (run / "logs/learner.log").read_text()
    assert summary(run)["steps"] >= 900


def test_sac_refuses_discrete_actions(rollpack):
    assert "sac needs" in rollpack("train", "cartpole", "learner.algorithm=sac", status=2)

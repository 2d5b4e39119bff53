import lab_networks
import numpy as np
import pytest
import rollpack as package
from conftest import lab, summary
from safetensors.numpy import load_file

PRODUCT = "model.type=py:lab_networks:product"
CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])


def test_a_linear_policy_cannot_learn_parity(rollpack, run):
    rollpack(*lab("Parity", 2000, "model.hidden=[]"), "--out", run)
    assert summary(run)["eval_return"] < 0.95


def test_an_own_network_trains_resumes_and_loads(rollpack, run, device):
    keys = (PRODUCT, "learner.anneal=false", f"learner.device={device}")
    assert "eagerly" not in rollpack(*lab("Parity", 1024, *keys), "--out", run)
    rollpack("train", "run.steps=2048", "--out", run, "--resume")
    assert summary(run)["eval_return"] == 1
    arrays = load_file(run / "policy.safetensors")
    assert arrays["policy.0.norm.running_mean"] == pytest.approx(3, abs=0.3)
    updates = 8 * summary(run)["batches"]
    assert arrays["policy.0.norm.num_batches_tracked"] == arrays["policy.0.calls"] == updates

    policy = package.load_policy(run, model=lab_networks.product)
    assert policy(CORNERS).argmax(-1).tolist() == [1, 0, 0, 1]
    assert "return 1.0" in rollpack("eval", run, "env.name=py:lab_envs:Parity", PRODUCT)


def test_a_factory_may_return_a_module_that_exists(rollpack, run):
    rollpack(*lab("Sign", 4000, "model.type=py:lab_networks:existing"), "--out", run)
    assert summary(run)["eval_return"] == 1
    before = lab_networks.BACKBONE[0].weight.clone()
    package.load_policy(run, model=lab_networks.existing)
    assert lab_networks.BACKBONE[0].weight.equal(before)


def test_a_frozen_network_keeps_the_weights_that_it_starts_from(rollpack, tmp_path, run):
    rollpack(*lab("Sign", 256, "model.type=py:lab_networks:small"), "--out", "source")
    rollpack(
        *lab("Sign", 256, "model.type=py:lab_networks:frozen", "run.init=source"), "--out", run
    )
    ours, theirs = (load_file(one / "policy.safetensors") for one in (run, tmp_path / "source"))
    assert (ours["policy.0.0.weight"] == theirs["policy.0.0.weight"]).all()
    assert (ours["policy.1.weight"] != theirs["policy.1.weight"]).any()


def test_no_file_makes_rollpack_import_a_network(rollpack, run):
    rollpack(*lab("Parity", 128, PRODUCT), "--out", run)
    with pytest.raises(ValueError, match="pass its factory as model="):
        package.load_policy(run)
    with pytest.raises(ValueError, match="other parameters"):
        package.load_policy(run, model=lab_networks.small)
    env = "env.name=py:lab_envs:Parity"
    assert PRODUCT in rollpack("eval", run, env, status=2)
    other = "model.type=py:lab_networks:small"
    assert "other parameters" in rollpack("eval", run, env, other, status=2)


def test_a_network_that_cannot_be_captured_runs_eagerly(rollpack, run, device):
    keys = ("model.type=py:lab_networks:eager_product", f"learner.device={device}")
    output = rollpack(*lab("Parity", 1500, *keys), "--out", run)
    assert output.count("runs eagerly") == (device != "cpu")
    assert "made a network" in output
    assert summary(run)["eval_return"] == 1


def test_a_network_gets_each_part_of_a_dict(rollpack, run, device):
    keys = ('env.ignore=["mission"]', "model.type=py:lab_networks:ForPictures")
    rollpack(*lab("Picture", 2500, *keys, f"learner.device={device}"), "--out", run)
    assert summary(run)["eval_return"] == 1


def test_a_network_sits_between_a_normalizer_and_a_memory(rollpack, run, device):
    keys = ("model.type=py:lab_networks:small", "model.memory=gru", "model.memory_size=8")
    rollpack(
        *lab("Cue", 5000, *keys, "ppo.normalize_obs=true", f"learner.device={device}"), "--out", run
    )
    assert summary(run)["eval_return"] == 1
    policy, state = package.load_policy(run, model=lab_networks.small), None
    for obs in ([1, 0], [0, 0], [0, 1]):
        probs, state = policy(obs, state=state)
    assert probs[1] > 0.5


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("absent", 2, "lab_networks has no function or class 'absent'"),
        ("wrong_shape", 2, "returned [4], expected [2, features]"),
        ("raises", 1, "the network raised RuntimeError: mat1 and mat2"),
    ],
)
def test_a_wrong_network_is_named(rollpack, name, status, words):
    process = rollpack.start(*lab("Parity", 128, f"model.type=py:lab_networks:{name}"))
    stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == status
    assert words in stderr
    assert ("Traceback" in stdout + stderr) == (name == "raises")

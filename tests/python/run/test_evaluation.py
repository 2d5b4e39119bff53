"""Evaluations beside training and after it, the trace, and saved policies."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import contents, metrics, summary, wait_until
from rollpack import load_policy

GOLDEN = Path(__file__).parents[2] / "golden/checkpoint-1.safetensors"


def overlap(first, second):
    return first["ts"] < second["ts"] + second["dur"] and second["ts"] < first["ts"] + first["dur"]


@pytest.mark.parametrize("where", ["learner", "cpu"])
def test_the_trace_shows_evaluations_and_checkpoints_beside_training(rollpack, run, device, where):
    steps = 6e5 if device == "cpu" else 6e4  # Enough to last a second, also on the stand-in.
    output = rollpack(
        *("train", "cartpole", f"run.steps={steps}", "run.trace=true", f"learner.device={device}"),
        *("eval.every_seconds=0.05", "run.checkpoint_seconds=0.05", f"eval.device={where}"),
        # A checkpoint starts between two batches, and would end while a long rollout is collected.
        *("learner.rollout=4", "--out", run),
    )
    result = summary(run)
    scored = [line for line in metrics(run) if "eval_return" in line]
    assert len(scored) == result["evaluations"] > 1
    assert scored[-1]["eval_return"] == result["eval_return"]
    assert all(
        line["eval_steps"] <= line["steps"] and line["eval_episodes"] == 100 for line in scored
    )
    assert "evaluation at" in output
    assert result["ledger"]["received"] < steps + 8 * 256, "evaluations should add no steps"
    assert result["time"]["training"] + result["time"]["waiting"] <= result["time"]["all"]
    assert result["bottleneck"]["key"] in output

    events = json.loads((run / "trace.json").read_text())["traceEvents"]
    spans = {}
    for event in (event for event in events if event["ph"] == "X"):
        spans.setdefault((event["pid"], event["name"]), []).append(event)
    assert len(spans[1, "training"]) == len(spans[1, "gather"]) == result["batches"]
    training = spans[1, "training"] + spans.get(
        (2, "training"), []
    )  # The host's, and the device's.
    for beside in ("inference", "evaluation", "evaluation_inference", "checkpoint"):
        assert any(overlap(a, b) for a in spans[1, beside] for b in training), beside
    on_device = {name for process, name in spans if process == 2}
    assert on_device >= {"copy", "inference", "training"} if device != "cpu" else not on_device


def test_a_slow_evaluation_is_skipped_and_a_stop_does_not_wait_for_it(rollpack, run):
    process = rollpack.start_endless(run, "eval.episodes=1e6", "eval.every_seconds=0.01")
    seen = len(metrics(run))
    wait_until(lambda: len(metrics(run)) > seen and metrics(run)[-1]["steps_per_second"])
    process.terminate()
    rollpack.finish(process)
    assert summary(run)["evaluations"] == 0
    assert summary(run)["evaluations_skipped"] > 1


def test_a_live_run_can_be_evaluated_and_loaded(rollpack, run):
    process = rollpack.start_endless(run, "run.checkpoint_seconds=0.01")
    wait_until((run / "policy.safetensors").exists)
    for _ in range(50):
        assert load_policy(run)(np.zeros(4)).sum() == pytest.approx(1)
    assert "over 7 episodes" in rollpack("eval", run, "eval.episodes=7", "eval.device=learner")
    process.terminate()
    rollpack.finish(process)


def test_a_saved_policy_of_format_1_is_evaluated_and_loaded(rollpack, tmp_path):
    shutil.copy(GOLDEN, tmp_path / "policy.safetensors")
    before = contents(tmp_path)
    rollpack("eval", ".", "--json", "result.json")
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["steps"], result["eval_episodes"]) == (40960, 100)
    assert result["eval_return"] == -result["eval_length"] > -3.5
    (tmp_path / "result.json").unlink()
    assert contents(tmp_path) == before

    state = torch.random.get_rng_state()
    policy = load_policy(tmp_path)
    assert isinstance(policy, torch.nn.Module)
    assert torch.equal(torch.random.get_rng_state(), state)
    cells = np.eye(4, dtype=np.uint8)
    assert (policy(cells)[1:3, 1] > 0.8).all()
    assert policy(cells[1], [True, False]).tolist() == [1, 0]
    assert policy(cells.reshape(2, 2, 4)).shape == (2, 2, 2)
    assert policy(cells[:0]).shape == (0, 2)
    for arguments, said in [
        ((np.zeros(5),), "ends in"),
        ((cells, [1, 1, 1]), "action_mask: got shape"),
        ((cells, [0, 0]), "no legal action"),
    ]:
        with pytest.raises(ValueError, match=said):
            policy(*arguments)


def test_what_is_no_policy_is_named(rollpack, tmp_path):
    (tmp_path / "cut").write_bytes(GOLDEN.read_bytes()[:-9])
    (tmp_path / "newer").write_bytes(GOLDEN.read_bytes().replace(b'version":"1"', b'version":"3"'))
    for name, error, said in [
        ("absent", FileNotFoundError, "there is no run"),
        (".", FileNotFoundError, "has no policy.safetensors"),
        ("cut", ValueError, "damaged"),
        ("newer", ValueError, "upgrade rollpack"),
    ]:
        with pytest.raises(error, match=said):
            load_policy(tmp_path / name)
    assert "there is no run" in rollpack("eval", "absent", status=2)
    assert "cut short" in rollpack("eval", "cut", status=1)
    assert "takes only" in rollpack("eval", GOLDEN, "model.hidden=[3]", status=2)
    assert "eval.episodes" in rollpack("eval", GOLDEN, "eval.episodes=0", status=2)
    assert "differs" in rollpack("eval", GOLDEN, "env.kwargs.length=9", status=2)

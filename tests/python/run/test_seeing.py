"""TensorBoard's events, and plots."""

import json
import shutil

import pytest
from conftest import metrics, summary
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_events_have_cleanrls_names_and_plots_show_runs(rollpack, tmp_path, run):
    rollpack(
        "train", "cartpole", "run.steps=1e12", "run.seconds=2.5", "eval.episodes=3", "--out", run
    )
    events = EventAccumulator(str(run)).Reload()
    for tag, key in {
        "charts/episodic_return": "episode_return",
        "charts/SPS": "steps_per_second",
        "losses/value_loss": "value_loss",
        "losses/clipfrac": "clip_fraction",
        "eval/episodic_return": "eval_return",
    }.items():
        lines = [line for line in metrics(run) if line.get(key) is not None]
        assert lines
        assert [event.step for event in events.Scalars(tag)] == [line["steps"] for line in lines]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(
            [line[key] for line in lines]
        )
    assert events.Scalars("pipeline/ledger/trained")[-1].value == summary(run)["steps"]

    other = shutil.copytree(run, tmp_path / "_$\\x$")
    with (other / "metrics.jsonl").open("a") as file:
        file.write(json.dumps(metrics(run)[0])[:30])
    assert rollpack("plot", run) == f"{run}/plot.png\n"
    rollpack("plot", run, other, "--out", "both.svg")
    assert all(name in (tmp_path / "both.svg").read_text() for name in (run.name, other.name))
    assert "not a run folder" in rollpack("plot", run, "absent", status=2)

import numpy as np
import pytest
import rollpack as package
from conftest import lab, summary
from safetensors.numpy import load_file


@pytest.mark.parametrize(
    ("name", "best", "length", "keys"),
    [
        ("lab_agents", 6, 3, ()),
        ("lab_agents:Turns", 4, 4, ()),
        ("lab_agents:Turns", 4, 4, ("model.memory=gru", "model.memory_size=8")),
    ],
)
def test_agents_share_a_policy(rollpack, run, device, name, best, length, keys):
    rollpack(
        *lab(f"zoo:{name}", 3000, "actors.envs=8", f"learner.device={device}", *keys), "--out", run
    )
    assert (summary(run)["eval_return"], summary(run)["eval_length"]) == (best, length)
    if name == "lab_agents":
        [checkpoint] = (run / "checkpoints").iterdir()
        assert load_file(checkpoint)["value.0.weight"].shape == (16, 4)  # It reads state().


@pytest.mark.parametrize(
    ("name", "clocks"), [("Visitors", {0: 1, 1: 2, 2: 3}), ("Turns", {0: 2, 1: 3, 2: 4, 3: 4})]
)
def test_a_recorded_step_joins_an_agents_move_to_its_own_outcome(rollpack, name, clocks):
    random = np.random.default_rng(0)

    def policy(request):
        actions = random.integers(2, size=len(request["obs"]))
        return {"action": actions, "log_prob": -request["obs"][:, 1], "copy": request["obs"]}

    env = f"zoo:lab_agents:{name}"
    buffer = package.ReplayBuffer(4096, sampler=package.Fifo())
    with package.Server(
        "tcp://127.0.0.1:0", buffer, policy, {"env.name": env, "actors.envs": 4}
    ) as server:
        rollpack.start("actor", "--connect", server.address, f"env.name={env}")
        batch = buffer.sample(600, timeout=90)
    (cue, clock), (next_cue, next_clock) = batch["obs"].T, batch["next_obs"].T
    assert set(clock) == set(clocks)
    assert next_clock.tolist() == [clocks[now] for now in clock]
    assert (next_cue == cue).all()
    assert (batch["reward"] == (batch["action"] == (cue > 0))).all()
    assert (batch["log_prob"] == -clock).all()
    assert (batch["copy"] == batch["obs"]).all()
    assert batch["terminated"][next_clock == max(clocks.values())].all()


def test_a_real_game_with_masks_trains(rollpack, run):
    rollpack(*lab("zoo:pettingzoo.classic.tictactoe_v3", 256, "actors.envs=4"), "--out", run)
    # An illegal move would cost its player 1, and the other nothing.
    assert set(summary(run)["eval_returns"]) == {0}
    assert 5 <= summary(run)["eval_length"] <= 9

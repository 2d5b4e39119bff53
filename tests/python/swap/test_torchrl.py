"""rollpack.torchrl.ReplayBuffer, with TorchRL's own collector and losses."""

import copy

import pytest
import rollpack as rp
import torch

pytest.importorskip("torchrl")

from torchrl import collectors, data, envs, modules, objectives


@pytest.fixture(scope="module")
def frames():
    torch.manual_seed(0)
    env = envs.SerialEnv(2, lambda: envs.GymEnv("CartPole-v1"))
    env.set_seed(0)
    steps = next(iter(collectors.Collector(env, None, frames_per_batch=120, total_frames=120)))
    return steps.set("t", torch.arange(120.0, dtype=torch.float64).view(2, 60))


def test_a_sample_is_what_torchrls_own_buffer_gives(frames, device):
    ours = rp.torchrl.ReplayBuffer(200, batch_size=32, device=device)
    theirs = data.TensorDictReplayBuffer(storage=data.LazyTensorStorage(200))
    assert ours.extend(frames).equal(theirs.extend(frames.reshape(-1)))
    batch = ours.sample()
    assert (len(ours), batch.batch_size, batch.device.type) == (120, (32,), device)
    wanted = theirs[batch["index"].cpu()]
    assert set(batch.keys(True, True)) == set(wanted.keys(True, True))
    assert all(
        batch[key].cpu().equal(value) and batch[key].dtype == value.dtype
        for key, value in wanted.items(True, True)
    )
    assert ours.add(batch[0].cpu()) == 120
    assert ours[-1]["t"] == batch[0]["t"]


def test_a_loss_takes_the_samples_and_sets_their_priorities(frames):
    spec = envs.GymEnv("CartPole-v1").action_spec
    loss = objectives.DQNLoss(
        modules.QValueActor(torch.nn.Linear(4, 2), spec=spec), action_space=spec, delay_value=False
    )
    buffer = rp.torchrl.ReplayBuffer(200, 2000, sampler=rp.Prioritized(alpha=1, beta=1, epsilon=0))
    buffer.extend(frames)
    batch = buffer.sample()
    loss(batch)["loss"].backward()
    buffer.update_tensordict_priority(batch)
    errors = torch.zeros(120).index_put((batch["index"],), batch["td_error"].flatten())
    batch = buffer.sample()
    torch.testing.assert_close(batch["priority_weight"], errors.min() / errors[batch["index"]])


def test_slices_are_whole_and_stay_in_their_episode(frames):
    buffer = rp.torchrl.ReplayBuffer(200, 400, slice_len=8, sampler=rp.Prioritized(epsilon=0))
    for part in frames.split(30, 1):
        buffer.extend(part)
    batch = buffer.sample()
    slices = batch.reshape(50, 8)
    assert (slices["t"].diff() == 1).all()
    assert (slices["collector", "traj_ids"].diff() == 0).all()
    assert slices["next", "done"][:, :, 0].tolist() == [[False] * 7 + [True]] * 50
    assert batch["next", "done"].equal(batch["next", "terminated"] | batch["next", "truncated"])
    buffer.update_priority(torch.arange(120).repeat_interleave(8), 0)
    buffer.update_priority(batch["index"][:8], torch.eye(8)[5])
    assert buffer.sample(8)["t"].equal(batch["t"][:8])


def test_it_follows_the_seed_and_gives_one_epoch_to_a_loop(frames):
    def epoch(seed):
        torch.manual_seed(seed)
        buffer = rp.torchrl.ReplayBuffer(200, 50, sampler=rp.Epochs())
        buffer.extend(frames)
        return torch.cat([batch["t"] for batch in copy.deepcopy(buffer)]).tolist()

    assert epoch(1) == epoch(1) != epoch(2)
    assert sorted(epoch(1)) == list(range(120))


def test_an_n_step_window_reads_the_entries_under_next(frames):
    buffer = rp.torchrl.ReplayBuffer(200, 64, window=rp.NStep(2, gamma=0.5))
    buffer.extend(frames)
    batch, flat = buffer.sample(), frames.reshape(-1)
    last = batch["index"] + (batch["next", "reward"][:, 0] > 1)
    assert (batch["steps_to_next_obs"][:, 0] == last - batch["index"] + 1)[
        batch["discount"][:, 0] > 0
    ].all()
    assert batch["next", "observation"].equal(flat["next", "observation"][last])
    assert batch["discount"].bool().equal(~flat["next", "terminated"][last])

"""Epochs, Recent, beta's schedule, reservoirs, burn-in, Hindsight and Mix."""

import pickle

import numpy as np
import pytest
import rollpack as rp
import torch
from rollpack._bench.embedding.bit_flipping import success_rate


def counting(rows, capacity=None, **options):
    buffer = rp.ReplayBuffer(capacity or rows, **options)
    buffer.add({"x": np.arange(rows)})
    return buffer


def test_an_epoch_has_each_row_once_and_no_batch_has_a_row_twice():
    buffer = counting(50, sampler=rp.Epochs())
    batches = [buffer.sample(20)["x"].tolist() for _ in range(10)]
    epochs = np.reshape(batches, (4, 50))
    assert (np.sort(epochs) == np.arange(50)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4
    assert all(len(set(batch)) == 20 for batch in batches)


def test_an_epoch_loses_nothing_to_a_loop_that_ends_early():
    buffer = counting(60, sampler=rp.Epochs())
    drawn = [next(buffer.batches(5, prefetch=3))["x"] for _ in range(12)]
    assert sorted(np.concatenate(drawn)) == list(range(60))


def test_recent_draws_the_newest_rows_that_remain():
    buffer = counting(130, 100, sampler=rp.Recent(10))
    batch = buffer.sample(500)
    assert (set(batch["x"]), set(batch.probabilities)) == (set(range(120, 130)), {0.1})
    buffer.remove(range(125, 130))
    assert set(buffer.sample(500)["x"]) == set(range(115, 125))


def test_beta_follows_its_schedule():
    buffer = counting(2, sampler=rp.Prioritized(1, 0.5, 0, final_beta=1, beta_batches=2))
    buffer.update_priorities([0, 1], [1, 16])
    assert [buffer.sample(64).weights.min() for _ in range(4)] == pytest.approx(
        [1 / 4, 1 / 8, 1 / 16, 1 / 16]
    )


@pytest.mark.parametrize("sampler", [rp.Uniform(), rp.Prioritized()])
def test_a_reservoir_keeps_each_row_with_the_same_probability(sampler, device):
    buffer = rp.ReplayBuffer(2000, sampler=sampler, eviction="reservoir", device=device)
    ids = []
    for start in range(0, 20_000, 5000):
        ids.append(buffer.add({"x": np.arange(start, start + 5000)}))
        batch = buffer.sample(8)
        assert np.concatenate(ids)[batch["x"].cpu()].tolist() == batch.ids.tolist()
        buffer = pickle.loads(pickle.dumps(buffer))
    kept = np.bincount(buffer.get(buffer.ids())["x"].cpu() // 2000)
    assert ((kept - 200) ** 2 / 200).sum() < 28  # Chi-squared, at p = 0.001.
    assert (np.diff(np.concatenate(ids)) > 0).all()
    assert (len(buffer), buffer.stats()["evicted"]) == (2000, 18_000)


@pytest.mark.parametrize(
    "options",
    [
        {"eviction": "reservoir", "window": rp.NStep(2)},
        {"eviction": "reservoir", "sampler": rp.Fifo()},
        {"eviction": "newest"},
        {"window": rp.Sequence(2, burn_in=1), "sampler": rp.Fifo()},
    ],
)
def test_parts_that_cannot_work_together_are_refused(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}: "):
        rp.ReplayBuffer(8, **options)


def test_burn_in_has_the_earlier_rows_of_the_episode_that_remain(device):
    buffer = rp.ReplayBuffer(9, window=rp.Sequence(2, burn_in=3), device=device)
    buffer.add({"t": np.arange(1, 11), "done": np.isin(np.arange(1, 11), (7, 10))}, streams=0)
    batch = buffer.sample(100)
    assert set(map(tuple, batch["t"].tolist())) == {
        (0, 0, 2, 3, 4),
        (2, 3, 4, 5, 6),
        (4, 5, 6, 7, 0),
        (0, 0, 0, 8, 9),
        (0, 8, 9, 10, 0),
    }
    assert batch["valid"].equal(batch["t"] > 0)
    assert batch.ids.equal(batch["t"][:, 3] - 1)


def distance(achieved, desired, info):
    assert len(info) == len(achieved)
    return -abs(achieved - desired).sum(1)


def test_hindsight_takes_goals_from_the_rest_of_the_episode(device, tmp_path):
    buffer = rp.ReplayBuffer(64, window=rp.Hindsight(distance, goals=3), device=device)
    for step in range(5):
        place, goal = np.array([[step], [100.0 + step]]), np.full((2, 1), -7.0)
        rows = {
            "obs": {"achieved_goal": place, "desired_goal": goal},
            "next_obs": {"achieved_goal": place + 1, "desired_goal": goal},
        }
        buffer.add(rows | {"reward": [9, 9], "truncated": [step == 4] * 2}, streams=[0, 1])
    buffer.save(tmp_path / "saved")
    with pytest.raises(TypeError, match="reward"):
        rp.ReplayBuffer.load(tmp_path / "saved")
    loaded = rp.ReplayBuffer.load(tmp_path / "saved", reward=distance).sample(4000)
    batch = {name: array.cpu().numpy() for name, array in next(buffer.batches(4000)).items()}
    assert (batch["reward"] == loaded["reward"]).all()
    with (
        rp.Server("tcp://127.0.0.1:0", buffer) as server,
        rp.Client(server.address) as client,
        pytest.raises(ValueError, match="Hindsight"),
    ):
        client.sample(1)

    new, goal, reached = (
        batch["relabeled"],
        batch["obs.desired_goal"][:, 0],
        batch["next_obs.achieved_goal"][:, 0],
    )
    assert new.mean() == pytest.approx(0.75, abs=0.03)
    assert (goal == batch["next_obs.desired_goal"][:, 0]).all()
    assert (batch["reward"] == np.where(new, reached - goal, 9)).all()
    assert set(goal[~new]) == {-7}
    assert set(zip(reached[new], goal[new], strict=True)) == {
        (start + i, start + j) for start in (0, 100) for i in range(1, 6) for j in range(i, 6)
    }


def test_only_hindsight_learns_to_flip_bits_in_a_few_episodes():
    assert success_rate(8, 20, False) < 0.5 < 0.8 < success_rate(8, 20, True)


def test_a_mix_meets_its_shares_and_routes_priorities(device):
    online = counting(10, sampler=rp.Prioritized(alpha=1, epsilon=0), device=device)
    shown = rp.ReplayBuffer.from_arrays({"x": np.arange(100, 104)})
    mix = rp.Mix({online: 0.7, shown: 0.3})
    batches = [mix.sample(4) for _ in range(10)]
    assert sum(int(batch.sources.sum()) for batch in batches) == 12
    batch = next(mix.batches(400))
    assert batch["x"].device.type == device
    assert batch["x"].equal(batch.ids + 100 * batch.sources)
    assert batch.probabilities.tolist() == pytest.approx([0.07] * 280 + [0.075] * 120)
    assert batch["x"].untyped_storage().data_ptr() == batch.packed.data_ptr()
    mix.update_priorities(batch, (batch["x"] == 3).to(torch.float32))
    assert set(online.sample(50).ids.tolist()) == {3}


def test_a_mix_names_the_field_that_differs():
    other = rp.ReplayBuffer.from_arrays({"x": np.zeros(3)})
    with pytest.raises(ValueError, match=r'"x": is int64\[\] in one .* float32\[\]'):
        rp.Mix({counting(3): 1, other: 1}).sample(2)
    with pytest.raises(TimeoutError):
        rp.Mix({other: 1, rp.ReplayBuffer(3): 1}).sample(2, timeout=0.01)

"""Changing, listing and removing stored rows."""

import pickle

import numpy as np
import pytest
import rollpack as rp

FIELDS = {
    "obs": rp.Field((2, 40), "float32", stack=2),
    "mask": rp.Field(5, bool, bits=True),
    "value": rp.Field(),
}


def rows_of(t):
    frames = (t[:, None] + np.arange(3))[..., None].repeat(40, 2)
    return {
        "obs": frames[:, :2],
        "next_obs": frames[:, 1:],
        "mask": np.ones((len(t), 5), bool),
        "value": t,
    }


def on_host(array):
    return np.asarray(array.cpu() if hasattr(array, "cpu") else array)


@pytest.mark.parametrize("route", ["staged", "mapped", "resident"])
def test_an_update_changes_only_its_rows_and_fields(device, route):
    buffer = rp.ReplayBuffer(8, FIELDS, device=device, route=route)
    buffer.add(rows_of(np.arange(10)), streams=0)
    earlier = buffer.get(buffer.ids())
    changes = {"obs": np.full((3, 2, 40), -1), "mask": np.eye(3, 5), "value": [0.5, 1.5, 2.5]}
    buffer.update([0, 4, 7], changes)
    wanted, now = rows_of(np.arange(2.0, 10)), buffer.get(buffer.ids())
    for name, array in wanted.items():
        assert (on_host(earlier[name]) == array).all()
        changed = array.copy()
        changed[[2, 5]] = changes[name][1:] if name in changes else changed[[2, 5]]
        assert (on_host(now[name]) == changed).all()
    assert buffer.stats()["stale_updates"] == 1
    buffer.update(now.ids, {"value": now["value"] * 0 + 7})
    assert on_host(buffer.sample(9)["value"]).tolist() == [7] * 9


@pytest.mark.parametrize(
    ("ids", "values", "words"),
    [
        ([0, 99], {"reward": [5, 5]}, "no row ever had the id 99"),
        ([0, 1], {"reward": [5]}, "1 rows for 2 ids"),
        ([0], {"reward": [5], "other": [1]}, '"other": is not one of'),
        ([0], {"reward": [5], "done": [True]}, '"done": cannot be updated'),
        ([0], {"reward": [5], "step": [0.5]}, '"step"'),
    ],
)
def test_a_wrong_update_changes_nothing(ids, values, words):
    buffer = rp.ReplayBuffer(8, window=rp.NStep(2))
    buffer.add({"reward": [1.0, 1.0], "done": [False, True], "step": [0, 1]}, streams=0)
    with pytest.raises(ValueError, match=words):
        buffer.update(ids, values)
    assert buffer.get([0, 1])["reward"].tolist() == [1, 1]


def test_a_client_updates_rows_after_its_own_adds():
    fields = {"path": rp.Field((None,), "int64", max_length=4)}
    buffer = rp.ReplayBuffer(8, fields)
    with rp.Server("tcp://127.0.0.1:0", buffer) as server, rp.Client(server.address) as client:
        client.add({"value": [0.0, 1.0, 2.0], "path": [[1], [2, 2], []]})
        client.update([2, 0], {"value": [9, 8], "path": [[5, 6, 0], []]})
        client.flush()
        assert buffer.get([0, 1, 2])["value"].tolist() == [8, 1, 9]
        batch = client.sample(20)
        assert (batch.lengths["path"] == np.array([0, 2, 3])[batch.ids]).all()
        client.update(77, {"value": 1})
        with pytest.raises(ValueError, match="no row ever had the id 77"):
            client.flush()


class Model:
    """A buffer's rows, as a list of (id, stream, episode). It ends an episode at a removed row."""

    def __init__(self, capacity):
        self.capacity, self.rows, self.head, self.episodes = capacity, [], 0, {}

    def add(self, stream, done):
        episode = self.episodes.setdefault(stream, self.head)
        self.rows = [row for row in self.rows if row[0] > self.head - self.capacity]
        self.rows.append([self.head, stream, episode])
        self.head += 1
        if done:
            del self.episodes[stream]

    def remove(self, ids):
        for gone, stream, episode in [row for row in self.rows if row[0] in ids]:
            own = next(row[2] for row in self.rows if row[0] == gone)
            for row in self.rows:
                if row[0] > gone and row[2] == own:
                    row[2] = -1 - gone
            if self.episodes.get(stream) in (own, episode):
                self.episodes[stream] = -1 - gone
        self.rows = [row for row in self.rows if row[0] not in ids]

    def by_episode(self):
        groups = {}
        for number, _, episode in self.rows:
            groups.setdefault(episode, []).append(number)
        return list(groups.values())


@pytest.mark.parametrize("sampler", [rp.Uniform(), rp.Prioritized(), rp.Epochs(), rp.Recent(99)])
@pytest.mark.parametrize(
    "window", [None, rp.NStep(3), rp.Sequence(3, 2), rp.Sequence(2, burn_in=2), rp.Rollout(3)]
)
def test_random_edits_agree_with_a_model(sampler, window):
    random, model = np.random.default_rng(0), Model(24)
    buffer = rp.ReplayBuffer(
        24, {"obs": rp.Field(50, compress=True)}, sampler=sampler, window=window
    )
    for _ in range(300):
        choice, stream = random.random(), int(random.integers(3))
        if choice < 0.8 or not model.rows:
            done, t = bool(random.random() < 0.2), model.head
            buffer.add(
                {"obs": np.full(50, t), "t": t, "next_t": t, "reward": 1.0, "done": done}, stream
            )
            model.add(stream, done)
        elif choice < 0.92:
            ids = random.integers(max(model.head - 30, 0), model.head, size=3).tolist()
            buffer.remove(ids)
            model.remove(ids)
        elif choice < 0.96:
            buffer.close_stream(stream)
            model.episodes.pop(stream, None)
        elif choice < 0.99:
            buffer, model.episodes = pickle.loads(pickle.dumps(buffer)), {}
        else:
            buffer.clear()
            model.rows, model.episodes = [], {}

        stored, counts = [row[0] for row in model.rows], buffer.stats()
        assert buffer.ids().tolist() == stored
        assert [ids.tolist() for ids in buffer.episodes()] == model.by_episode()
        assert counts["added"] == counts["size"] + counts["evicted"] + counts["removed"]
        drawn = set()
        if counts["windows_ready"]:
            batch = buffer.sample(500, timeout=0)
            assert (batch["obs"][..., 0] == batch["t"]).all()
            valid = batch.get("valid", np.ones_like(batch["t"], bool))
            drawn = set(
                batch["t"][..., getattr(window, "burn_in", 0) :][
                    valid[..., getattr(window, "burn_in", 0) :]
                ]
            )
            episode_of = np.full(model.head, np.nan)
            episode_of[stored] = [row[2] for row in model.rows]
            if not isinstance(window, rp.Rollout):
                assert (episode_of[batch.ids] == episode_of[batch["next_t"]].T).T[valid].all()
        assert drawn <= set(stored)
        assert counts["undrawable"] == len(stored) - len(drawn)


def test_a_queue_is_cleared_but_loses_no_single_row():
    queue = rp.ReplayBuffer(8, sampler=rp.Fifo(), window=rp.Rollout(3))
    queue.add({"t": np.arange(8)}, streams=0)
    with pytest.raises(ValueError, match="Fifo"):
        queue.remove([0])
    next(queue.batches(1))
    queue.clear()
    assert [queue.stats()[key] for key in ("size", "delivered", "removed")] == [0, 3, 5]
    queue.add({"t": np.arange(8, 16)}, streams=0, timeout=0)
    assert queue.sample(2)["t"].tolist() == [[8, 9, 10], [11, 12, 13]]


def test_episodes_are_refused_where_the_streams_are_not_known():
    buffer = rp.ReplayBuffer(4)
    buffer.add({"done": [False, False]})
    with pytest.raises(ValueError, match="without streams"):
        buffer.episodes()
    buffer.add({"done": [False, True, False, False]}, streams=[5, 6, 5, 6])
    assert [ids.tolist() for ids in buffer.episodes()] == [[2, 4], [3], [5]]

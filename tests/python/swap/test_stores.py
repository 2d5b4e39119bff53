"""Fields of varying length, compression, mapped stores and offline data sets."""

import os
import pickle
import sys

import numpy as np
import pytest
import rollpack as rp
from conftest import ROOT, output_of

ENTITIES = rp.Field((None, 3), "float32", max_length=500)


def test_rows_of_varying_length_come_out_padded_and_take_no_room_for_it(device):
    buffer = rp.ReplayBuffer(4, {"obs": {"units": ENTITIES}}, device=device)
    units = [[], np.ones((2, 3)), [[1, 2, 3], [0, 0, 0], [0, 0, 0]]]
    buffer.add({"obs": {"units": units}, "next_obs": {"units": units[::-1]}, "t": [0, 1, 2]})
    buffer.add({"obs": {"units": np.full((1, 3), 7)}, "next_obs": {"units": []}, "t": 3})
    buffer = pickle.loads(pickle.dumps(buffer))
    batch = buffer.get(buffer.ids())
    assert buffer.fields == {
        "obs.units": ENTITIES,
        "next_obs.units": ENTITIES,
        "t": rp.Field((), int),
    }
    assert list(batch) == list(buffer.fields)
    assert batch["obs"]["units"].shape == (4, 500, 3)
    assert batch["obs.units"].sum().item() == 33
    assert {name: n.tolist() for name, n in batch.lengths.items()} == {
        "obs.units": [0, 2, 3, 1],
        "next_obs.units": [3, 2, 0, 0],
    }
    values, offsets = batch.unpadded("obs.units")
    assert (values[:, 0].tolist(), offsets.tolist()) == ([1, 1, 1, 0, 0, 7], [0, 0, 2, 5, 6])
    assert buffer.stats()["bytes"] < 1200


def test_a_sequence_has_a_length_for_each_step():
    buffer = rp.ReplayBuffer(
        8, {"words": rp.Field((None,), "int32", max_length=3)}, window=rp.Sequence(3)
    )
    buffer.add({"words": [[4, 5], [6]], "done": [False, True]}, streams=0)
    batch = buffer.sample(1)
    assert batch.lengths["words"].tolist() == [[2, 1, 0]]
    assert [part.tolist() for part in batch.unpadded("words")] == [[4, 5, 6], [0, 2, 3, 3]]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([np.ones((501, 3))], r"shape \[501, 3\], expected \[up to 500, 3\]"),
        ([np.ones((2, 4))], "row 0"),
        (1, "single value"),
    ],
)
def test_a_wrong_length_is_refused(value, words):
    with pytest.raises(ValueError, match=f'"x": .*{words}'):
        rp.ReplayBuffer(4, {"x": ENTITIES}).add({"x": value})


@pytest.mark.parametrize("window", [None, rp.NStep(3), rp.Sequence(4)])
@pytest.mark.parametrize("kind", ["compress", "path", "both"])
def test_a_compressed_or_mapped_store_gives_what_a_plain_one_does(device, window, kind, tmp_path):
    random = np.random.default_rng(0)
    frames = np.zeros((205, 30, 30), np.uint8)
    for frame in frames:  # From blank to noise.
        frame[: random.choice([0, 1, 2, 30])] = random.integers(256, size=30) * random.integers(
            256, size=1
        )
    frames[::17] = random.integers(256, size=frames[::17].shape)
    stacks = np.lib.stride_tricks.sliding_window_view(frames, 4, 0).transpose(0, 3, 1, 2)
    field = rp.Field((4, 30, 30), "uint8", stack=4, compress=kind != "path")
    path = None if kind == "compress" else tmp_path / "my store"
    plain = rp.ReplayBuffer(
        50, {"obs": rp.Field((4, 30, 30), "uint8", stack=4)}, window=window, device="cpu"
    )
    buffer = rp.ReplayBuffer(50, {"obs": field}, window=window, path=path, device=device)
    for start in range(0, 200, 40):
        t = np.arange(start, start + 40)
        for one in (plain, buffer):
            one.add(
                {"obs": stacks[t], "next_obs": stacks[t + 1], "reward": t, "done": t % 10 == 9}, 0
            )
        buffer = pickle.loads(pickle.dumps(buffer))
        ours, theirs = buffer.sample(16), plain.sample(16)
        assert all(ours[name].cpu().equal(theirs[name]) for name in theirs)
    assert (buffer.stats()["bytes"] < plain.stats()["bytes"] / 2) == field.compress
    buffer.clear()
    assert buffer.stats()["bytes"] == 0


def test_a_mapped_store_needs_no_memory_for_its_rows(tmp_path):
    program = """if True:
        import resource, sys, numpy as np, rollpack
        rows = {"x": np.ones((16, 1 << 20), np.uint8)}
        buffer = rollpack.ReplayBuffer(256, path=sys.argv[1], gather_threads=1)
        used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + (128 << 20),) * 2)
        for _ in range(16):
            buffer.add(rows)
        print(len(buffer), buffer.sample(4)["x"].min())
        try:
            rollpack.ReplayBuffer(256).add(rows)
        except MemoryError:
            print("refused")"""
    assert output_of(sys.executable, "-c", program, tmp_path).split() == ["256", "1", "refused"]
    assert not list(tmp_path.iterdir())


def test_a_mapped_store_says_what_it_cannot_do(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="cannot make the folder"):
        rp.ReplayBuffer(4, path=tmp_path / "file")
    with pytest.raises(ValueError, match=r"route: .*mapped from a file"):
        rp.ReplayBuffer(4, path=tmp_path, route="mapped").add({"x": [1]})
    buffer = rp.ReplayBuffer.from_arrays({"x": [1]}, path=tmp_path)
    if (child := os.fork()) == 0:
        try:
            buffer.add({"x": [2]})
        except ValueError as error:
            os._exit("would share its file" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_rows_that_share_no_frames_are_held_or_the_buffer_warns():
    def unshared(**options):
        buffer = rp.ReplayBuffer(600, **options)
        obs = np.zeros((100, 1 << 17), np.int64)
        for start in range(0, 600, 100):
            obs[:, 0] = np.arange(start, start + 100)
            buffer.add({"obs": obs, "next_obs": -1 - obs})
        return buffer.stats()

    with pytest.warns(RuntimeWarning, match="reserve_frames"):
        counts = unshared()
    assert counts["evicted_early"] == 600 - counts["size"] > 0
    assert unshared(reserve_frames=True)["size"] == 600


def test_a_data_set_loads_whole_from_a_memory_map(tmp_path):
    np.save(tmp_path / "t.npy", np.arange(10_000))
    arrays = {
        "obs": {"t": np.load(tmp_path / "t.npy", mmap_mode="r")},
        "rewards": np.ones(10_000),
        "terminals": np.arange(10_000) == 5000,
    }
    buffer = rp.ReplayBuffer.from_arrays(arrays, window=rp.NStep(3), sampler=rp.Epochs())
    assert sorted(buffer.sample(10_000)["obs"]["t"]) == list(range(10_000))
    assert list(map(len, buffer.episodes())) == [5001, 4999]
    with pytest.raises(ValueError, match='"rewards": got 9 rows'):
        rp.ReplayBuffer.from_arrays(arrays | {"rewards": np.ones(9)})


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_offline_example_clones_a_minari_data_set(tmp_path, monkeypatch):
    minari, gymnasium = map(pytest.importorskip, ("minari", "gymnasium"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    box, ends = gymnasium.spaces.Box(-1, 1, (2,)), np.arange(100) == 99
    episodes = [
        minari.data_collector.EpisodeBuffer(
            observations=obs,
            actions=-obs[:-1],
            rewards=np.ones(100),
            terminations=ends,
            truncations=ends & False,
            infos={},
        )
        for obs in np.random.default_rng(0).uniform(-1, 1, (3, 101, 2)).astype(np.float32)
    ]
    minari.create_dataset_from_buffers(
        "mirror-v0", episodes, observation_space=box, action_space=box
    )
    said = output_of(sys.executable, ROOT / "examples/offline.py", "mirror-v0", "--updates=200")
    assert "300 steps in 3 episodes" in said
    assert float(said.split()[-1]) < 0.01


def test_lengths_stay_with_their_values():
    fields = dict.fromkeys(("obs", "obs_next"), rp.Field((None,), "int32", max_length=5))
    buffer, other = rp.ReplayBuffer(8, fields, window=rp.NStep(2)), rp.ReplayBuffer(8, fields)
    buffer.add(
        {"obs": [[1], [2, 2]], "obs_next": [[2, 2], [3, 3, 3]], "rew": [0, 0], "done": [0, 1]}, 0
    )
    assert set(buffer.sample(9).lengths["obs_next"]) == {3}
    assert other.get(other.add(buffer.get([0, 1]))).lengths["obs"].tolist() == [1, 2]
    other.update([0, 1], {"obs": [7, 7, 7, 7]})
    assert other.get([0, 1]).unpadded("obs")[0].tolist() == [7] * 8


def test_a_sample_can_hold_values_and_offsets_and_no_padding(device):
    buffer = rp.ReplayBuffer(4, {"x": ENTITIES}, sampler=rp.Fifo(), ragged="offsets", device=device)
    buffer.add({"x": [np.ones((2, 3)), [], np.full((1, 3), 5), []]})
    buffer = pickle.loads(pickle.dumps(buffer))
    batch = next(buffer.batches(3))
    values, offsets = batch.unpadded("x")
    assert (values.tolist(), offsets.tolist()) == ([[1] * 3, [1] * 3, [5] * 3], [0, 2, 2, 3])
    assert offsets.untyped_storage().data_ptr() == batch.packed.data_ptr()
    assert len(batch.packed) < 500
    assert (list(batch), buffer.sample(1)["x"].shape) == (["x"], (0, 3))


@pytest.mark.parametrize("size", [7, 512, 1003])
def test_frames_on_a_fixed_background_compress_and_other_frames_stay_whole(size, device):
    random = np.random.default_rng(size)
    frames = np.tile(random.integers(256, size=size, dtype=np.uint8), (64, 1))
    frames[np.arange(64), random.integers(size, size=64)] += 1
    frames[-1, -1] += 1
    frames[[0, 1, 30]] = 0
    frames[40] = random.integers(256, size=size)
    buffer = rp.ReplayBuffer(64, {"x": rp.Field(size, "uint8", compress=True)}, device=device)
    for part in np.split(frames, [1, 20]):
        buffer.add({"x": part})
        buffer = pickle.loads(pickle.dumps(buffer))
    batch = buffer.sample(1000)
    assert set(batch.ids.tolist()) == set(range(64))
    assert (batch["x"].cpu().numpy() == frames[batch.ids.cpu().numpy()]).all()
    assert buffer.stats()["bytes"] < 64 * 64 + 2 * size

"""The buffer as Python sees it. Its logic is tested against a model in tests/replay."""

import copy
import gc
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from rollpack import (
    Block,
    ClosedError,
    Field,
    Fifo,
    NStep,
    Prioritized,
    RateLimit,
    ReplayBuffer,
    Rollout,
    Sequence,
)

GOLDEN = Path(__file__).parents[2] / "golden"


def episode(rewards, terminated=False, truncated=False, start=0):
    last = np.arange(len(rewards)) == len(rewards) - 1
    obs = start + np.arange(len(rewards))
    return {
        "obs": obs,
        "reward": rewards,
        "next_obs": obs + 1,
        "terminated": last & terminated,
        "truncated": last & truncated,
    }


def lists(batch):
    return {name: array.tolist() for name, array in batch.items()}


def python(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


@pytest.mark.parametrize(
    ("terminated", "truncated", "discounts"),
    [
        (False, True, [0.125, 0.125, 0.25, 0.5]),
        (True, False, [0.125, 0, 0, 0]),
        (True, True, [0.125, 0, 0, 0]),
    ],
)
def test_n_step_returns_stop_at_the_episodes_end(terminated, truncated, discounts):
    buffer = ReplayBuffer(16, sampler=Fifo(), window=NStep(3, gamma=0.5))
    buffer.add(episode([1, 2, 4, 8], terminated, truncated), streams=0)
    buffer.add(episode([100, 100], start=50), streams=0)
    batch = lists(buffer.sample(4))
    assert batch["reward"] == [3, 6, 8, 8]
    assert batch["discount"] == discounts
    assert (batch["obs"], batch["next_obs"]) == ([0, 1, 2, 3], [3, 4, 4, 4])
    assert batch["truncated"] == [False, truncated, truncated, truncated]
    with pytest.raises(TimeoutError, match="0 are ready"):
        buffer.sample(1, timeout=0)


def test_columns_of_floats_serve_as_rewards_and_flags():
    buffer = ReplayBuffer(8, sampler=Fifo(), window=NStep(2, gamma=0.5))
    buffer.add({"reward": [[1.0], [2.0], [4.0]], "terminated": [[0.0], [-0.0], [1.0]]}, streams=0)
    batch = lists(buffer.sample(3))
    assert (batch["reward"], batch["discount"]) == ([[2], [4], [4]], [[0.25], [0], [0]])


def test_sequences_are_padded_and_stay_in_their_episode():
    buffer = ReplayBuffer(16, sampler=Fifo(), window=Sequence(3, stride=2))
    buffer.add(episode([1, 2, 3, 4], terminated=True, start=10), streams=7)
    batch = buffer.sample(2)
    assert batch["obs"].tolist() == [[10, 11, 12], [12, 13, 0]]
    assert batch["valid"].tolist() == [[True, True, True], [True, True, False]]
    assert batch.ids.tolist() == [0, 2]


def test_where_leaves_rows_out_whatever_they_hold():
    fields = {"x": Field((), "uint8")}
    buffer = ReplayBuffer(8, fields, sampler=Prioritized(1, 1, 0), window=Rollout(2))
    for x, where in (([1, 300], [True, False]), ([-1, -1], False), ([2, 7], [1, 1])):
        ids = buffer.add({"x": x}, streams=range(2), where=where, priorities=[2, 5])
    assert ids.tolist() == [1, 2]
    assert lists(buffer.sample(1)) == {"x": [[1, 2]]}
    assert lists(buffer.get(ids)) == {"x": [2, 7]}


@pytest.mark.parametrize(
    "dtype",
    [
        *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
        *("float16", "bfloat16", "float32", "float64"),
    ],
)
def test_every_dtype_comes_out_as_it_went_in(dtype, device):
    kind = getattr(torch, dtype)
    raw = torch.randint(2 if dtype == "bool" else 120, (5, 3 * kind.itemsize), dtype=torch.uint8)
    rows = {"any": raw.view(kind), "flags": torch.randint(2, (5, 267)).to(kind)}
    fields = {"any": Field(3, kind), "flags": Field(267, dtype, bits=True)}
    buffer = ReplayBuffer(5, fields, sampler=Fifo(), device=device)
    buffer.add({name: tensor.to(device) for name, tensor in rows.items()})
    assert buffer.stats()["bytes"] == 5 * (3 * kind.itemsize + 34)
    batch = buffer.sample(5)
    for name, tensor in rows.items():
        assert (batch[name].dtype, batch[name].device.type) == (kind, device)
        assert torch.equal(batch[name].cpu().view(torch.uint8), tensor.view(torch.uint8))


@pytest.mark.parametrize("route", ["staged", "mapped", "resident"])
def test_each_route_gives_the_same_batches_and_says_its_name(route, device, tmp_path):
    random = np.random.default_rng(0)
    obs = random.integers(2, size=(41, 3, 77)).astype(np.float32)
    rows = {"obs": obs[:-1], "next_obs": obs[1:], "reward": random.random(40)}
    options = {"sampler": Prioritized(), "window": NStep(3), "seed": 1}
    fields = {"obs": Field((3, 77), bits=True, stack=3)}
    plain = ReplayBuffer(32, fields, **options)
    routed = ReplayBuffer(32, fields, device=device, route=route, **options)
    for buffer in (plain, routed):
        buffer.add({**rows, "terminated": np.arange(40) % 7 == 0}, streams=0)
    routed.save(tmp_path / "file")
    loaded = ReplayBuffer.load(tmp_path / "file", device=device, route=route)
    expected = plain.sample(50)
    for buffer in (routed, loaded):
        batch = buffer.sample(50)
        assert buffer.stats()["route"] == route
        assert batch.ids.tolist() == expected.ids.tolist()
        assert all(np.array_equal(batch[name].cpu(), expected[name]) for name in expected)


def test_tensors_that_are_views_are_read_by_their_values():
    buffer = ReplayBuffer(8, {"x": Field(2)})
    table = torch.arange(8.0).reshape(4, 2)
    negated = torch._neg_view(table[:1])
    for view in (
        table[:1],
        table[2:],
        table[::3],
        table.T[:1, :2],
        negated,
        table[:1].expand(2, 2),
    ):
        assert buffer.get(buffer.add({"x": view}))["x"].tolist() == view.tolist()


def test_a_forked_child_samples_without_the_gather_threads():
    script = """if True:
        import os, numpy as np, rollpack
        buffer = rollpack.ReplayBuffer(64, gather_threads=4)
        buffer.add({"x": np.arange(64.0).repeat(4096).reshape(64, -1)})
        buffer.sample(512)
        child = os.fork()
        batch = buffer.sample(512)
        assert (batch["x"] == batch.ids[:, None]).all()
        del buffer, batch
        assert child == 0 or os.waitpid(child, 0)[1] == 0
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_a_stacked_frame_is_kept_once():
    frames = np.random.default_rng(0).integers(256, size=(204, 84, 84), dtype=np.uint8)
    stacks = np.stack([frames[k : k + 201] for k in range(4)], axis=1)
    buffer = ReplayBuffer(1000, {"obs": Field((4, 84, 84), "uint8", stack=4)})
    ids = buffer.add({"obs": stacks[:-1], "next_obs": stacks[1:]}, streams=0)
    assert buffer.stats()["bytes"] == 204 * 84 * 84 + 200 * 32
    assert np.array_equal(buffer.get(ids)["next_obs"], stacks[1:])


def test_a_large_batch_of_long_odd_rows_is_exact():
    rows = np.random.default_rng(0).integers(256, size=(7, 5003), dtype=np.uint8)
    buffer = ReplayBuffer(7)
    buffer.add({"x": rows})
    batch = buffer.sample(2000)
    assert np.array_equal(batch["x"], rows[batch.ids])


def test_a_full_frame_pool_evicts_the_oldest_rows_and_counts_them():
    """With nothing shared, a pool of 1 GiB holds 64 rows of two 8 MiB frames."""
    buffer = ReplayBuffer(100)
    frame = np.zeros((1, 2**23), np.uint8)
    for n in range(70):
        buffer.add({"obs": frame + 2 * n, "next_obs": frame + 2 * n + 1})
    assert (len(buffer), buffer.stats()["evicted"]) == (64, 6)
    assert buffer.get([6, 69])["next_obs"][:, -1].tolist() == [13, 139]


def test_successors_are_shared_across_vector_adds_with_no_streams():
    buffer = ReplayBuffer(100)
    obs = np.arange(11 * 4 * 33, dtype=np.float32).reshape(11, 4, 33)
    for t in range(10):
        buffer.add({"obs": obs[t], "next_obs": obs[t + 1]})
    assert buffer.stats()["bytes"] == obs.nbytes + 40 * 8


def test_arrays_are_views_of_one_block_and_outlive_everything_else():
    buffer = ReplayBuffer(1)
    held = []
    for i in range(100):
        buffer.add({"x": [i], "y": [[i, i]]})
        batch = buffer.sample(3)
        assert all(np.shares_memory(batch.packed, a) for a in (*batch.values(), batch.ids))
        held.append(batch["y"])
    assert buffer.stats()["batch_transfers"] == 100
    del buffer, batch
    gc.collect()
    assert [array.tolist() for array in held] == [[[i, i]] * 3 for i in range(100)]


def test_priorities_come_back_from_tensors_that_require_grad(device):
    buffer = ReplayBuffer(4, sampler=Prioritized(alpha=1, beta=1, epsilon=0), device=device)
    buffer.add({"x": [1.0, 2.0, 3.0, 4.0]})
    batch = buffer.sample(200)
    buffer.update_priorities(batch.ids, batch["x"].requires_grad_().unsqueeze(1))
    buffer.flush()
    batch = buffer.sample(200)
    torch.testing.assert_close(batch.probabilities.float(), batch["x"] / 10)
    torch.testing.assert_close(batch.weights, 1 / batch["x"])


def test_batches_end_after_close_and_leaving_the_loop_loses_nothing():
    buffer = ReplayBuffer(16, sampler=Fifo())
    buffer.add({"x": np.arange(11)})
    for batch in buffer.batches(2, prefetch=3):
        assert batch["x"].tolist() == [0, 1]
        break
    buffer.close()
    assert [batch["x"].tolist() for batch in buffer.batches(6)] == [[2, 3, 4, 5, 6, 7], [8, 9, 10]]
    with pytest.raises(ClosedError):
        buffer.add({"x": [1]})


def test_a_named_iterator_survives_a_timeout_and_holds_no_rows_back():
    buffer = ReplayBuffer(16, sampler=Fifo())
    batches = buffer.batches(2, timeout=0.5)
    with pytest.raises(TimeoutError):
        next(batches)
    buffer.add({"x": np.arange(8)})
    order = [next(batches), buffer.sample(2), next(buffer.batches(2)), next(batches)]
    assert [batch["x"].tolist() for batch in order] == [[0, 1], [2, 3], [4, 5], [6, 7]]


def test_a_buffer_too_small_for_its_windows_or_its_minimum_does_not_hang():
    def filled(streams, **options):
        buffer = ReplayBuffer(100, window=Sequence(10), **options)
        for _ in range(210 // streams):
            buffer.add({"terminated": np.zeros(streams, bool)}, streams=range(streams))
            if buffer.stats()["evicted"] and options:
                break
        return buffer

    with pytest.raises(ValueError, match="streams times the window's length"):
        filled(21).sample(1)
    assert len(filled(1, limiter=RateLimit(1, 50, 10)).sample(4).ids) == 4


def test_save_keeps_a_link_and_a_files_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    ReplayBuffer(3).save(tmp_path / "link")
    assert ReplayBuffer.load(tmp_path / "real").capacity == 3
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="not a regular file"):
        ReplayBuffer(3).save(tmp_path)


def test_threads_that_race_to_the_first_add_deliver_each_row_once():
    buffer = ReplayBuffer(8, sampler=Fifo())
    start = threading.Barrier(4)

    def write(first):
        start.wait()
        for n in range(first, 400, 4):
            buffer.add({"x": [n], "twice": np.array([2 * n])})

    def read():
        return [row for b in buffer.batches(2) for row in zip(*lists(b).values(), strict=True)]

    with ThreadPoolExecutor(6) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        list(pool.map(write, range(4)))
        buffer.close()
        seen = [row for reader in readers for row in reader.result()]
    assert sorted(seen) == [(n, 2 * n) for n in range(400)]


def test_waits_time_out_and_end_on_close():
    buffer = ReplayBuffer(8, limiter=RateLimit(1, 1, 1))
    with pytest.raises(TimeoutError):
        next(buffer.batches(1, timeout=0.06))
    buffer.add({"x": [1, 2]})
    with pytest.raises(TimeoutError, match="limiter"):
        buffer.add({"x": [3]}, timeout=0.06)
    threading.Timer(0.1, buffer.close).start()
    with pytest.raises(ClosedError):
        buffer.add({"x": [3]})


@pytest.mark.parametrize("wait", ["b.sample(2)", "next(b.batches(2))", "b.add({'x': [1, 2]})"])
def test_a_wait_answers_ctrl_c(wait):
    code = f"""
        import rollpack, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        b = rollpack.ReplayBuffer(2, sampler=rollpack.Fifo())
        b.add({{"x": [0]}})
        threading.Thread(target=rollpack.ReplayBuffer(1).sample, args=[1], daemon=True).start()
        threading.Timer(0.2, lambda: print(flush=True)).start()
        try:
            {wait}
        except KeyboardInterrupt:
            print("answered")
    """
    with subprocess.Popen(python(code), stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "answered\n"
    assert process.returncode == 0, "a daemon thread that still waits must not spoil the exit"


def test_the_package_needs_no_pytorch_until_a_device_is_named():
    code = """
        import sys
        sys.modules["torch"] = None
        import rollpack
        buffer = rollpack.ReplayBuffer(4)
        buffer.add({"x": [7]})
        print(buffer.sample(1)["x"], rollpack.Block({"x": rollpack.Field()}, 1).to("cpu")["x"])
        rollpack.ReplayBuffer(4, device="cpu")
    """
    done = subprocess.run(python(code), capture_output=True, text=True, check=False)
    assert done.stdout == "[7] [0.]\n"
    assert "install torch" in done.stderr


def test_save_and_load_go_on_exactly(tmp_path):
    path = tmp_path / "my buffer é.rpb"
    buffer = ReplayBuffer(8, {"x": Field(2, "int8", bits=True)}, sampler=Prioritized(), seed=5)
    buffer.save(path)
    buffer = ReplayBuffer.load(path)
    buffer.add({"x": np.eye(2).repeat(6, 0), "y": range(12)}, priorities=range(12))
    buffer.sample(3)
    buffer.save(str(path))
    loaded = ReplayBuffer.load(path, framework="torch")
    assert (loaded.fields, loaded.capacity, len(loaded)) == (buffer.fields, 8, 8)
    assert lists(loaded.sample(50)) == lists(buffer.sample(50))
    assert list(tmp_path.iterdir()) == [path]

    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r'my buffer é\.rpb": the file is damaged'):
        ReplayBuffer.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        buffer.save(tmp_path / "absent" / "buffer")


def fill_golden(sampler):
    """What tests/golden/buffer-1-*.rpb were saved from."""
    fields = {"obs": Field((2, 3), "uint8", bits=True, stack=2)}
    if sampler == "fifo":
        buffer = ReplayBuffer(12, fields, sampler=Fifo(), window=Sequence(3, 2))
    elif sampler == "uniform":
        buffer = ReplayBuffer(7, fields, window=Rollout(2), limiter=RateLimit(1, 1, 50), seed=1)
    else:
        buffer = ReplayBuffer(7, fields, sampler=Prioritized(), window=NStep(2, 0.5), seed=2)
    frames = np.arange(12)[:, None] >> np.arange(3) & 1
    stacks = np.stack([frames[:-1], frames[1:]], axis=1)
    rows = {"obs": stacks[:-1], "next_obs": stacks[1:], "reward": np.arange(10.0)}
    priorities = np.arange(10) if sampler == "prioritized" else None
    buffer.add({**rows, "terminated": np.arange(10) == 5}, streams=0, priorities=priorities)
    return buffer


@pytest.mark.parametrize(
    ("sampler", "ids"),
    [
        ("fifo", [0, 2, 4, 6]),
        ("uniform", [6, 8, 8, 6, 6, 8, 8, 6]),
        ("prioritized", [4, 5, 4, 5, 8, 8, 5, 5]),
    ],
)
def test_files_of_format_1_open_whole(sampler, ids):
    loaded, fresh = ReplayBuffer.load(GOLDEN / f"buffer-1-{sampler}.rpb"), fill_golden(sampler)
    assert len(loaded) == len(fresh)
    batch = loaded.sample(len(ids))
    assert batch.ids.tolist() == ids
    assert lists(batch) == lists(fresh.sample(len(ids)))


def test_a_block_moves_whole_and_its_views_are_writable(device):
    block = Block({"mask": Field(3, bool), "value": Field((2,), "float32")}, rows=2)
    block["mask"][1] = True
    block["value"] += [[1, 2], [3, 4]]
    assert block.packed.shape == (64 + 16,)
    moved = block.to(device)
    block["value"][:] = 0
    assert lists(moved.to("cpu")) == {
        "mask": [[False] * 3, [True] * 3],
        "value": [[1, 2], [3, 4]],
    }
    halves = Block({"x": Field(2, "bfloat16")}, 1, framework="torch")
    halves["x"][0, 1] = 1.5
    assert halves.to(device)["x"].tolist() == [[0, 1.5]]


def test_a_block_is_pinned_for_the_device_that_it_names(device):
    block = Block({"x": Field()}, 1, framework="torch", pin_for=device)
    torch.empty(1, device=device)  # PyTorch calls no memory pinned until it has used CUDA itself.
    assert block.packed.is_pinned() == (device == "cuda")
    with pytest.raises(ValueError, match="gpu7"):
        Block({"x": Field()}, 1, pin_for="gpu7")


def test_a_block_can_be_pickled_and_copied(device):
    block = Block({"x": Field()}, 1, pin_for=device)
    block["x"] = 3
    for twin in (pickle.loads(pickle.dumps(block)), copy.deepcopy(block)):
        assert twin.to(device)["x"].tolist() == [3]

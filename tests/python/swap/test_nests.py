"""Nested values in and out, single rows, JAX, and to_device."""

import collections
import importlib.util
import os
import sys

import numpy as np
import pytest
import rollpack as rp
import torch
from conftest import output_of

Pair = collections.namedtuple("Pair", "first second")


def test_a_nest_goes_in_and_comes_out():
    buffer = rp.ReplayBuffer(4)
    buffer.add({"obs": {"eye": {"left": [1]}, "speed": [2]}, ("next", "reward"): [3.0]})
    batch = buffer.sample(1)
    assert list(batch) == ["obs.eye.left", "obs.speed", "next.reward"]
    assert batch["obs"]["eye"]["left"] == batch["obs", "eye", "left"] == 1
    assert batch.nested() == {"obs": {"eye": {"left": 1}, "speed": 2}, "next": {"reward": 3}}
    assert "obs" not in batch
    assert batch.get("obs") is None
    with pytest.raises(KeyError):
        batch["ob"]
    with pytest.raises(ValueError, match=r'"a\.b": appears twice'):
        rp.ReplayBuffer(4).add({"a": {"b": [1]}, "a.b": [2]})


def test_a_single_row_is_converted_by_the_same_rules_as_many():
    fields = {
        "obs": rp.Field(2),
        "step": rp.Field((), "int8"),
        "done": rp.Field((), bool),
        "half": rp.Field((), "bfloat16"),
    }
    buffer = rp.ReplayBuffer(8, fields)
    row = {"obs": np.array([0.1, 2]), "step": 3, "done": np.float32(1), "half": np.uint16(4)}
    buffer.add(row)
    buffer.add(row)
    for wrong in ({"step": 300}, {"step": 0.5}, {"done": 2}, {"step": 2**70}, {"obs": np.zeros(3)}):
        with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
            buffer.add(row | wrong)
    batch = buffer.get(buffer.ids())
    assert [batch[name].tolist() for name in fields] == [
        [[np.float32(0.1), 2]] * 2,
        [3, 3],
        [True, True],
        [4, 4],
    ]


def test_jax_gets_arrays_on_its_own_device(monkeypatch):
    if importlib.util.find_spec("jax") is None:
        pytest.skip("needs JAX")
    # JAX's threads would make the forks of later tests unsafe.
    program = """if True:
        import pickle, jax, numpy as np, pytest, rollpack as rp
        device = jax.devices()[1]
        fields = {"half": rp.Field((), "bfloat16")}
        buffer = rp.ReplayBuffer(4, fields, framework="jax", device=device)
        t = np.arange(3)
        buffer.add({"obs": {"x": t[:, None] + [0.5, 1]}, "action": -t, "done": t == 1, "half": t})
        for source in (buffer, pickle.loads(pickle.dumps(buffer)), rp.Mix({buffer: 1})):
            batch = source.sample(9)
            assert all(array.devices() == {device} for array in [*batch.values(), batch.weights])
            assert (batch["obs"]["x"][:, 0] == batch.ids + 0.5).all()
            assert batch["half"].dtype == "bfloat16"
            assert (batch["action"] == -batch.ids).all() and (batch["half"] == batch.ids).all()
            assert (batch["done"] == (batch.ids == 1)).all()
        buffer.add({name: batch[name][:1] for name in batch} | {"action": [2**40]})
        with pytest.raises(ValueError, match="jax_enable_x64"):
            buffer.get([3])
        print("checked")"""
    monkeypatch.setitem(os.environ, "XLA_FLAGS", "--xla_force_host_platform_device_count=2")
    assert output_of(sys.executable, "-c", program) == "checked\n"


def test_to_device_keeps_the_nest_the_dtypes_and_the_values(device):
    flipped, weight = np.arange(6.0).reshape(3, 2)[::-1], torch.ones(2, requires_grad=True)
    large = np.arange(1 << 20)
    tree = {
        "obs": Pair(flipped, [torch.ones(3).bfloat16(), None]),
        "done": np.bool_(True),
        "w": weight,
        "large": large,
        "none": np.zeros((0, 2), ">i2"),
        "name": "x",
    }
    moved = rp.to_device(tree, device)
    first, (half, nothing) = moved["obs"].first, moved["obs"].second
    flipped[:] = 0
    assert (first.tolist(), first.dtype, first.device.type) == (
        [[4, 5], [2, 3], [0, 1]],
        torch.float64,
        device,
    )
    assert (half.dtype, half.tolist(), nothing, moved["name"]) == (
        torch.bfloat16,
        [1, 1, 1],
        None,
        "x",
    )
    assert (moved["done"].item(), moved["none"].shape, moved["w"].requires_grad) == (
        True,
        (0, 2),
        True,
    )
    assert moved["large"][-1].item() == large[-1]
    blocks = {tensor.untyped_storage().data_ptr() for tensor in (first, half, moved["done"])}
    assert len(blocks) == (1 if device == "cuda" else 3)


@pytest.mark.stand_in
def test_a_nest_a_mix_and_a_packed_store_each_take_one_copy(gpu, stand_in):
    arrays = {"a": np.ones((9, 40), np.uint8), "b": {"c": np.arange(9), "d": np.ones(9, bool)}}
    plain = rp.ReplayBuffer.from_arrays(arrays, device=gpu)
    packed = rp.ReplayBuffer.from_arrays(
        arrays, {"a": rp.Field(40, "uint8", compress=True)}, device=gpu
    )
    mix = rp.Mix({plain: 1, packed: 1})
    for move in (
        lambda: rp.to_device(arrays, gpu),
        lambda: mix.sample(9),
        lambda: packed.sample(9),
    ):
        with stand_in.counting() as counts:
            moved = move()
        assert (counts["h2d_copies"], counts["d2h_copies"]) == (1, 0)
        assert moved["a"].sum().item() == 360

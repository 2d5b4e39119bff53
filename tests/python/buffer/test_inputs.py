"""What users pass to the buffer: it is stored exactly, or refused by name."""

import re
from types import MappingProxyType

import numpy as np
import pytest
import torch
from rollpack import Field, Fifo, NStep, Prioritized, ReplayBuffer, Rollout, Sequence

TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)


class OnlyDLPack:
    def __dlpack__(self, **options):
        return TABLE.__dlpack__(**options)

    def __dlpack_device__(self):
        return TABLE.__dlpack_device__()


class OnAnotherFrameworksGpu:
    def __dlpack__(self, *, dl_device=None, **_):
        if dl_device != (1, 0):
            raise BufferError("this array is on a GPU")
        return TABLE.__dlpack__()

    def __dlpack_device__(self):
        return 2, 0


def stored(value, field=None):
    buffer = ReplayBuffer(8, field and {"x": field})
    buffer.add({"x": value})
    return buffer.get(buffer.add({"x": value}))["x"]


@pytest.mark.parametrize("declared", [None, Field(2, "float32")])
@pytest.mark.parametrize(
    "value",
    [
        TABLE.tolist(),
        list(TABLE),
        TABLE.astype(np.float64),
        TABLE.astype(">f4"),
        np.asfortranarray(TABLE),
        TABLE[::-1].copy()[::-1],
        TABLE.repeat(2, axis=1)[:, ::2],
        np.frombuffer(b"x" + TABLE.tobytes(), np.float32, offset=1).reshape(3, 2),
        torch.tensor(TABLE, requires_grad=True) * 1,
        torch.tensor(TABLE.T.copy()).T,
        torch.tensor(TABLE).bfloat16(),
        [torch.tensor(row, requires_grad=True) for row in TABLE],
        OnlyDLPack(),
    ],
)
def test_arrays_in_any_form_give_the_same_rows(value, declared):
    rows = stored(value, declared)
    assert rows.dtype == np.float32
    assert rows.tolist() == TABLE.tolist()


def test_one_transition_may_come_without_the_axis_of_rows():
    for fields in (None, {"obs": Field(4)}, {"action": Field((), "int64")}):
        buffer = ReplayBuffer(8, fields, sampler=Fifo())
        buffer.add({"obs": np.ones(4), "action": 1, "done": False})
        buffer.add(MappingProxyType({"obs": [[2] * 4], "action": np.int32(2), "done": True}))
        batch = buffer.sample(2)
        assert batch["obs"].tolist() == [[1] * 4, [2] * 4]
        assert (batch["action"].tolist(), batch["done"].tolist()) == ([1, 2], [False, True])


def test_a_first_reward_of_zero_does_not_make_rewards_integers():
    buffer = ReplayBuffer(8)
    buffer.add({"reward": 0})
    assert buffer.get(buffer.add({"reward": 0.5}))["reward"].tolist() == [0.5]


def test_exact_casts_pass_and_only_float64_is_rounded():
    assert stored([255.0, 0.0], Field((), "uint8")).tolist() == [255, 0]
    assert stored([2**63 + 1, 1], Field((), "uint64")).tolist() == [2**63 + 1, 1]
    assert stored([0.1], Field((), "float64")).tolist() == [0.1]
    assert stored([0.1]).tolist() == [np.float32(0.1)]
    assert stored(np.broadcast_to(np.float32(3), (2, 1))).tolist() == [[3], [3]]
    for dtype in ("float16", "bfloat16", "float32"):
        special = [np.nan, -np.inf, 1.5]
        np.testing.assert_array_equal(stored(special, Field((), dtype)), special)


def test_every_16_bit_float_is_kept_and_none_between_them():
    for dtype, wide in [
        ("float16", np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)),
        ("bfloat16", (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32)),
    ]:
        buffer = ReplayBuffer(2**16, {"x": Field((), dtype)})
        np.testing.assert_array_equal(buffer.get(buffer.add({"x": wide}))["x"], wide)
        for value in wide[np.isfinite(wide)][::97]:
            with pytest.raises(ValueError, match="cannot hold"):
                buffer.add({"x": [np.nextafter(value, np.float32(np.inf))]})


@pytest.mark.parametrize(
    ("field", "bad"),
    [
        (Field((), "uint8"), 300),
        (Field((), "uint8"), -1),
        (Field((), "uint64"), -1),
        (Field((), "int64"), 0.5),
        (Field((), "int64"), np.nan),
        (Field((), "int64"), 2.0**63),
        (Field((), "bool"), 2),
        (Field((), "float16"), 0.1),
        (Field((), "bfloat16"), 257),
        (Field((), "float32"), 1e300),
        (Field((), "float32"), 2**24 + 1),
        (Field((), "float64"), 2**53 + 1),
        (Field((), "uint8", bits=True), 2),
        (Field((), "float32", bits=True), 0.5),
        (Field((), "float32", bits=True), -1),
        (Field((), "float32", bits=True), np.nan),
        (Field(), "text"),
        (Field(), None),
        (Field(), 1j),
        (Field(), [1, 2]),
    ],
)
def test_a_value_that_would_change_is_refused_and_nothing_is_stored(field, bad):
    buffer = ReplayBuffer(8, {"x": field})
    for _ in ("before the fields are complete", "after"):
        size = len(buffer)
        with pytest.raises((TypeError, ValueError), match='field "x"'):
            buffer.add({"other": [1, 1], "x": [1, bad]})
        assert len(buffer) == size
        buffer.add({"other": [1], "x": [1]})


GOOD = {"obs": np.zeros((3, 4), np.float32), "reward": np.zeros(3, np.float32)}


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        ({"obs": GOOD["obs"]}, {}, 'field "reward": is missing'),
        ({**GOOD, "extra": [1, 2, 3]}, {}, 'field "extra": is not one of'),
        ({**GOOD, "reward": GOOD["reward"][:2]}, {}, 'field "reward": got 2 rows, but "obs" has 3'),
        ({**GOOD, "reward": 1.0}, {}, 'field "reward": got 1 rows'),
        (
            {**GOOD, "obs": np.zeros((3, 5), np.float32)},
            {},
            'field "obs": got float32[3, 5], expected float32[rows, 4]',
        ),
        ({**GOOD, "reward": np.ma.masked_all(3, np.float32)}, {}, "has masked values"),
        ({**GOOD, "reward": [2**53 + 1, 1.0, 1.0]}, {}, "no one dtype holds"),
        ({**GOOD, "obs": {"image": 1}}, {}, 'such as "obs.KEY"'),
        ([GOOD], {}, "expected a dict"),
        (GOOD, {"streams": None}, "streams: a window or a stack needs"),
        (GOOD, {"streams": [0]}, "streams: got 1 for 3 rows"),
        (GOOD, {"streams": []}, "streams: got 0 for 3 rows"),
        (GOOD, {"streams": [0.5, 1, 2]}, "streams: int64 cannot hold the value 0.5"),
        (GOOD, {"where": [True]}, "where: got 1 for 3 rows"),
        (GOOD, {"where": [0, 1, 2]}, "where: bool cannot hold the value 2"),
        (GOOD, {"priorities": [1, -1, 1]}, "priorities: got -1 at position 1"),
        (GOOD, {"priorities": np.ones((3, 2))}, "priorities: got shape [3, 2]"),
        (GOOD, {"timeout": -1}, "timeout"),
    ],
)
def test_a_bad_add_is_named_and_changes_nothing(rows, options, said):
    buffer = ReplayBuffer(8, sampler=Prioritized(), window=Rollout(1))
    buffer.add(GOOD, streams=0)
    before = buffer.stats()
    with pytest.raises((TypeError, ValueError), match=re.escape(said)):
        buffer.add(rows, **{"streams": 0, **options})
    assert buffer.stats() == before


def test_a_first_add_that_fails_or_is_empty_decides_no_fields():
    buffer = ReplayBuffer(8, window=NStep(2))
    for rows, streams, said in [
        ({"reward": [1]}, 0, 'field "terminated": is missing'),
        ({"reward": [1], "all_done": [True], "truncated": [False]}, 0, "may be an end flag"),
        ({"reward": [1], "terminated": [1], "discount": [1]}, 0, "the window adds a field"),
        ({"reward": [1, 1], "terminated": [1, 1]}, None, "streams"),
        ({**GOOD, "terminated": False}, 0, "got 1 rows"),
    ]:
        with pytest.raises(ValueError, match=said):
            buffer.add(rows, streams)
    assert len(buffer.add({"reward": [], "terminated": []})) == 0
    buffer.add({"reward": [1], "terminated": [True]})
    assert buffer.fields == {"reward": Field(), "terminated": Field((), bool)}


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: ReplayBuffer(0), "capacity: got 0"),
        (lambda: ReplayBuffer(1.5), "capacity: got 1.5"),
        (lambda: ReplayBuffer(8, sampler="fifo"), "sampler: expected"),
        (lambda: ReplayBuffer(8, sampler=Prioritized(alpha=-1)), "alpha: got -1"),
        (lambda: ReplayBuffer(8, window=NStep(3, gamma=2)), "gamma: got 2"),
        (lambda: ReplayBuffer(8, window=Sequence(9)), "length: got 9"),
        (lambda: ReplayBuffer(8, window=Sequence(2, 0)), "stride: got 0"),
        (lambda: ReplayBuffer(8, {"x": (4,)}), "rollpack.Field"),
        (lambda: ReplayBuffer(8, {"x": Field((84, 84, 4), stack=4)}), "frames on axis 0"),
        (lambda: ReplayBuffer(8, device="cuda:99"), "GPU"),
        (lambda: ReplayBuffer(8, device="cuda", framework="numpy"), "framework"),
        (lambda: ReplayBuffer(8, route="fast"), "route"),
        (lambda: ReplayBuffer(8).sample("3"), "size"),
        (lambda: ReplayBuffer(8).add({"x": [1]}, priorities=1), "not Prioritized"),
        (lambda: Field((), "complex64"), "unknown dtype"),
    ],
)
def test_a_bad_argument_is_named(make, said):
    with pytest.raises((TypeError, ValueError), match=said):
        make()


def test_a_capacity_that_memory_cannot_hold_is_refused_with_the_bytes():
    with pytest.raises(MemoryError, match=r"capacity 1000000000: needs 4000\d{12} bytes"):
        ReplayBuffer(1e9, {"x": Field(1_000_000)})
    with pytest.raises(MemoryError, match="needs"):
        ReplayBuffer(1e9).add({"x": np.zeros((1, 1_000_000))})


def test_another_frameworks_gpu_array_is_downloaded_with_what_numpy_1_offers(monkeypatch):
    own = np.from_dlpack
    monkeypatch.setattr(np, "from_dlpack", lambda array, /: own(array))
    assert stored(OnAnotherFrameworksGpu()).tolist() == TABLE.tolist()

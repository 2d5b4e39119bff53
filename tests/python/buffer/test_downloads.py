"""Tensors on a GPU as input. On the CPU, tensors are made to take the same way."""

import re

import numpy as np
import pytest
import torch
from conftest import keep_busy
from rollpack import Field, Fifo, Prioritized, ReplayBuffer, Rollout, _buffer
from rollpack._arrays import downloads


@pytest.fixture
def on(device, monkeypatch):
    """Makes a tensor that the buffer has to download."""
    if device == "cpu":
        for module in (_buffer, downloads):
            monkeypatch.setattr(module, "is_on_gpu", lambda value: isinstance(value, torch.Tensor))
    return lambda values, dtype=None: torch.as_tensor(values, dtype=dtype).to(device)


def test_the_ids_of_a_download_act_as_an_array(on):
    buffer = ReplayBuffer(8)
    ids = buffer.add({"x": on([[1.0, 2.0], [3.0, 4.0]]).T, "host": [5, 6]})
    assert len(buffer) == 2
    assert (len(ids), ids[1], list(ids), ids.tolist(), ids.dtype) == (2, 1, [0, 1], [0, 1], "int64")
    assert (ids + 1 == np.array([1, 2])).all()
    batch = buffer.get(ids)
    assert (batch["x"].tolist(), batch["host"].tolist()) == ([[1, 3], [2, 4]], [5, 6])
    assert buffer.fields["x"] == Field(2)


def test_one_bare_row_and_other_types_are_taken(on):
    buffer = ReplayBuffer(8, {"x": Field(2, "uint8"), "r": Field()})
    buffer.add({"x": on([1, 255]), "r": on(0.1, torch.float64)})
    buffer.add({"x": on([[2, 3]], torch.bfloat16), "r": on([True])})
    batch = buffer.get([0, 1])
    assert (batch["x"].tolist(), batch["r"].tolist()) == ([[1, 255], [2, 3]], [np.float32(0.1), 1])


def test_where_streams_and_priorities_may_be_downloaded_too(on):
    buffer = ReplayBuffer(8, sampler=Prioritized(1, 1, 0), window=Rollout(2))
    ids = buffer.add(
        {"x": np.arange(5)},
        on([0, 1, 0, 0, 1]),
        where=on([True, True, False, True, True]),
        priorities=on([[0.0], [1.0], [1.0], [1.0], [1.0]]),
    )
    assert len(ids) == 4
    assert buffer.sample(2)["x"].tolist() == [[1, 4], [1, 4]]
    buffer.update_priorities(ids[:2], on([2.0, 0.0]).requires_grad_())
    buffer.flush()
    assert buffer.sample(2)["x"].tolist() == [[0, 3], [0, 3]]


@pytest.mark.parametrize("then", ["flush", "stats", "close"])
@pytest.mark.parametrize(
    ("field", "bad", "said"),
    [(Field((), "uint8"), 300, "uint8 cannot hold the value 300"), (Field(bits=True), 2, "bits")],
)
def test_a_bad_value_stores_nothing_and_raises_from_the_next_call(on, field, bad, said, then):
    buffer = ReplayBuffer(8, {"x": field})
    buffer.add({"x": on([1, bad])})
    with pytest.raises(ValueError, match=f'stored nothing: field "x": .*{said}'):
        getattr(buffer, then)()
    assert (len(buffer), buffer.stats()["refused_calls"]) == (0, 1)


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        ({"x": [[1, 2]]}, {}, 'field "x": got int64[1, 2], expected float32[rows]'),
        ({"x": [1j]}, {}, 'field "x": unknown dtype'),
        ({"x": [1, 2], "y": [1]}, {}, 'field "y": got 1 rows'),
        ({"x": [1, 2]}, {}, "streams: a window or a stack needs"),
        ({"x": [1, 2]}, {"streams": [0]}, "streams: got 1 for 2 rows"),
        ({"x": [1]}, {"streams": [True]}, "streams: got booleans"),
        ({"x": [1]}, {"where": [1, 1]}, "where: got 2 for 1 rows"),
        ({"x": [1]}, {"priorities": [1]}, "not Prioritized"),
    ],
)
def test_a_bad_shape_raises_at_once_and_decides_no_fields(on, rows, options, said):
    buffer = ReplayBuffer(8, {"x": Field()}, window=Rollout(1))
    with pytest.raises((TypeError, ValueError), match=re.escape(said)):
        buffer.add({k: on(v) for k, v in rows.items()}, **{k: on(v) for k, v in options.items()})
    buffer.add({"x": [1], "other": [2]})


def test_a_full_queue_makes_a_download_wait(on):
    buffer = ReplayBuffer(3, sampler=Fifo())
    buffer.add({"x": on([1, 2])})
    with pytest.raises(TimeoutError):
        buffer.add({"x": on([3, 4], torch.int32)}, timeout=0.01)
    buffer.close()
    assert [batch["x"].tolist() for batch in buffer.batches(3)] == [[1, 2]]


def test_add_follows_the_current_stream_and_does_not_wait_for_it(gpu):
    buffer = ReplayBuffer(64, sampler=Fifo())
    rows = torch.zeros(1, 64, 64, device=gpu)
    for _ in range(8):  # Pinning memory may wait for the GPU, and is done once.
        keep_busy()
        buffer.add({"x": rows.add_(0)})
    buffer.sample(8)
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy()
        buffer.add({"x": rows.add_(1)})
        assert not torch.cuda.current_stream().query()
        buffer.add({"x": rows.add_(1)})
        rows.add_(1)
    assert buffer.sample(2)["x"].mean((1, 2)).tolist() == [1, 2]


@pytest.mark.parametrize("route", ["staged", "mapped", "resident"])
def test_a_batch_is_safe_on_whichever_stream_takes_its_arrays(gpu, route):
    buffer = ReplayBuffer(1, device=gpu, route=route)
    other, seen = torch.cuda.Stream(), []
    for i in range(8):
        buffer.add({"x": np.full((1, 1000), i)})
        batch = buffer.sample(64)
        with torch.cuda.stream(other):
            keep_busy()
            seen.append(batch["x"].max())
    torch.cuda.synchronize()
    assert [value.item() for value in seen] == list(range(8))

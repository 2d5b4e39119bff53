"""Copies of a buffer: pickles, child processes, and files saved while it prefetches."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest
import rollpack as rp
import torch
from conftest import ROOT, wait_until

SAMPLERS = [rp.Uniform(), rp.Prioritized(beta_batches=5), rp.Epochs(), rp.Recent(300), rp.Fifo()]


def filled(**options):
    buffer = rp.ReplayBuffer(1000, **options)
    priorities = np.arange(1000) if isinstance(options.get("sampler"), rp.Prioritized) else None
    buffer.add({"x": np.arange(1000)}, priorities=priorities)
    return buffer


class Labelled(rp.ReplayBuffer):
    def __init__(self):
        self.label = "mine"
        super().__init__(4, device="cpu")


def test_only_no_seed_draws_differently_each_time():
    first, second = (
        [filled(seed=seed).sample(16).ids.tolist() for seed in (0, None)] for _ in "12"
    )
    assert first[0] == second[0] == filled().sample(16).ids.tolist()
    assert first[1] != second[1]


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda buffer: pickle.loads(pickle.dumps(buffer))]
)
def test_a_pickle_goes_on_as_the_original(sampler, clone):
    buffer = filled(sampler=sampler)
    buffer.sample(100)
    ours, theirs = clone(buffer).sample(50), buffer.sample(50)
    assert (ours["x"] == theirs["x"]).all()
    assert (ours.weights == theirs.weights).all()


def test_a_pickle_keeps_its_class_and_its_framework():
    twin = pickle.loads(pickle.dumps(Labelled()))
    twin.add({"x": [1.0]})
    assert (twin.label, type(twin.sample(1)["x"])) == ("mine", torch.Tensor)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_file_saved_while_prefetching_has_the_batches_that_were_due(sampler, tmp_path):
    buffer = filled(sampler=sampler)
    loop = buffer.batches(8, prefetch=2)
    next(loop)
    wait_until(lambda: buffer.stats()["batches"] == 3)
    buffer.save(tmp_path / "saved")
    loaded = rp.ReplayBuffer.load(tmp_path / "saved")
    assert loaded.stats()["windows_sampled"] == 8
    for _ in range(6):
        ours, theirs = loaded.sample(8), next(loop)
        assert (ours["x"] == theirs["x"]).all()
        assert (ours.weights == theirs.weights).all()


def send_a_draw(buffer, pipe):
    pipe.send(buffer.sample(16).ids.tolist())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_child_process_draws_its_own_rows(method):
    buffer, context, draws = filled(), multiprocessing.get_context(method), []
    for _ in range(2):
        ours, theirs = context.Pipe()
        child = context.Process(target=send_a_draw, args=(buffer, theirs))
        child.start()
        assert ours.poll(90)
        draws.append(tuple(ours.recv()))
        child.join()
    draws.append(tuple(buffer.sample(16).ids))
    assert len(set(draws)) == 3
    assert draws[-1] == tuple(filled().sample(16).ids)


class Replay(torch.utils.data.IterableDataset):
    def __init__(self, buffer):
        self.buffer = buffer

    def __iter__(self):
        return (self.buffer.sample(16) for _ in range(2))


def test_a_data_loaders_workers_give_distinct_batches():
    loader = torch.utils.data.DataLoader(
        Replay(filled(sampler=rp.Epochs())),
        batch_size=None,
        num_workers=2,
        multiprocessing_context="fork",
    )
    assert len({tuple(batch["x"].tolist()) for _ in range(2) for batch in loader}) == 8


def fill_golden(kind):
    """What tests/golden/buffer-2-*.rpb were saved from."""
    fields = {
        "image": rp.Field((8, 8), "uint8", compress=True),
        "words": rp.Field((None,), "int16", max_length=5),
    }
    options = {
        "epochs": {
            "sampler": rp.Epochs(),
            "window": rp.Sequence(2, burn_in=1),
            "roles": {"done": "over"},
        },
        "recent": {"sampler": rp.Recent(3), "reserve_frames": True, "roles": {"done": "over"}},
        "reservoir": {"sampler": rp.Prioritized(beta_batches=4), "eviction": "reservoir"},
    }
    buffer, t = rp.ReplayBuffer(8, fields, seed=3, **options[kind]), np.arange(12)
    images, words = t[:, None, None] * np.eye(8), [np.arange(n % 6) for n in t]
    buffer.add({"image": images, "words": words, "over": t == 7}, streams=t % 2)
    buffer.remove(buffer.ids()[2])
    buffer.sample(2)
    return buffer


@pytest.mark.parametrize("kind", ["epochs", "recent", "reservoir"])
def test_files_of_format_2_open_whole(kind):
    loaded, fresh = (
        rp.ReplayBuffer.load(ROOT / f"tests/golden/buffer-2-{kind}.rpb"),
        fill_golden(kind),
    )
    assert (loaded.ids().tolist(), loaded.fields) == (fresh.ids().tolist(), fresh.fields)
    ours, theirs = loaded.sample(16), fresh.sample(16)
    assert all((ours[name] == theirs[name]).all() for name in theirs)
    assert (ours.lengths["words"] == theirs.lengths["words"]).all()

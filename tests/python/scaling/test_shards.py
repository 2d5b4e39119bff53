"""A `Client` of several shards."""

import contextlib
import itertools
import signal
import warnings

import numpy as np
import pytest
import rollpack as rp
from conftest import wait_until


@pytest.fixture
def shards():
    """Serves buffers from this process, and returns them with their addresses."""
    with contextlib.ExitStack() as stack:

        def serve(count, capacity=1000, **options):
            buffers = [rp.ReplayBuffer(capacity, seed=i, **options) for i in range(count)]
            servers = [stack.enter_context(rp.Server("tcp://127.0.0.1:0", one)) for one in buffers]
            return buffers, [server.address for server in servers]

        yield serve


def chi_square(counts, probabilities):
    """In standard deviations above what chance would give."""
    expected = counts.sum() * probabilities
    freedom = len(counts) - 1
    return (((counts - expected) ** 2 / expected).sum() - freedom) / np.sqrt(2 * freedom)


@pytest.mark.parametrize("prefetch", [0, 3])
@pytest.mark.parametrize("sampler", [rp.Uniform(), rp.Prioritized(alpha=0.7, beta=0.5)])
def test_uneven_shards_are_drawn_from_as_one_buffer(shards, sampler, prefetch):
    buffers, addresses = shards(4, sampler=sampler)
    whole = rp.ReplayBuffer(1000, sampler=sampler)
    weighs = isinstance(sampler, rp.Prioritized)
    ends = [0, 3, 3, 40, 200]  # The second shard stays empty.
    for shard, (first, end) in enumerate(itertools.pairwise(ends)):
        numbers = np.arange(first, end)
        for buffer in (buffers[shard], whole) if len(numbers) else ():
            buffer.add({"n": numbers}, priorities=1 + 90 / (1 + numbers) if weighs else None)
    reference = whole.sample(100_000)
    probabilities, weights = np.zeros(200), np.zeros(200)
    probabilities[reference["n"]], weights[reference["n"]] = (
        reference.probabilities,
        reference.weights,
    )

    with rp.Client(addresses) as client:
        batches = list(itertools.islice(client.batches(500, prefetch), 100))
    for batch in batches:
        np.testing.assert_allclose(batch.probabilities, probabilities[batch["n"]], rtol=1e-12)
        np.testing.assert_allclose(batch.weights, weights[batch["n"]], rtol=1e-6)
    drawn = np.array([batch["n"] for batch in batches])
    # The first rows of a batch are as good a sample as all of them.
    for part in (drawn, drawn[:, :50]):
        assert chi_square(np.bincount(part.ravel(), minlength=200), probabilities) < 6
    equal_shares = np.concatenate([one.sample(10_000)["n"] for one in buffers if len(one)])
    assert chi_square(np.bincount(equal_shares, minlength=200), probabilities) > 100


def test_ids_route_priorities_and_updates_home_and_the_next_batch_shows_them(shards):
    buffers, addresses = shards(3, sampler=rp.Prioritized(alpha=1, beta=1, epsilon=0))
    with rp.Client(addresses) as client:
        client.add({"n": np.arange(6), "v": np.zeros(6)}, streams=range(6))
        batch = client.sample(300)
        assert [len(buffer) for buffer in buffers] == [2, 2, 2]
        ids = np.zeros(6, np.int64)
        ids[batch["n"]] = batch.ids
        assert len(set(ids)) == 6
        client.update_priorities(ids, [0, 1, 0, 4, 0, 0])
        client.update(ids, {"v": 10.0 * np.arange(6)})
        batch = client.sample(300, beta=0.5)
        assert set(batch["n"]) == {1, 3}
        np.testing.assert_array_equal(batch["v"], 10 * batch["n"])
        np.testing.assert_allclose(batch.probabilities, np.where(batch["n"] == 1, 0.2, 0.8))
        np.testing.assert_allclose(batch.weights, np.where(batch["n"] == 1, 1, 0.5))
        assert client.stats()["size"] == 6


def test_a_stream_stays_on_one_shard_so_windows_are_whole(shards, device):
    _, addresses = shards(3, window=rp.Rollout(4))
    with rp.Client(addresses, device=device) as client:
        for step in range(8):
            client.add({"n": 100 * np.arange(5) + step}, streams=np.arange(5) - 2)
        windows = client.sample(200)["n"].cpu().numpy()
    assert len(np.unique(windows[:, 0])) == 10
    assert (np.diff(windows) == 1).all()


def test_rows_without_streams_are_spread_unless_their_order_matters(shards):
    buffers, addresses = shards(4)
    with rp.Client(addresses) as client:
        client.add({"n": np.arange(1000)})
        for number in range(8):
            client.add({"n": [number]})
    assert [len(buffer) for buffer in buffers] == [252] * 4
    buffers, addresses = shards(4, window=rp.Rollout(4))
    with rp.Client(addresses) as client:
        with pytest.raises(ValueError, match="streams"):
            client.add({"n": [0, 1]})
        for number in range(4):
            client.add({"n": [number]})
        assert client.sample(1)["n"].tolist() == [[0, 1, 2, 3]]


def test_queues_deliver_each_row_once_and_a_timeout_takes_none(shards):
    buffers, addresses = shards(3, sampler=rp.Fifo())
    with rp.Client(addresses) as client, rp.Client(addresses) as other:
        for step in range(10):
            client.add({"n": 7 * step + np.arange(7)}, streams=range(7))
        client.flush()
        with pytest.raises(TimeoutError):
            client.sample(71, timeout=0.1)
        taken = [one.sample(16)["n"] for one in (client, other, other)]
        for buffer in buffers:
            buffer.close()
        taken += [batch["n"] for batch in client.batches(16)]
    assert [len(batch) for batch in taken] == [16, 16, 16, 16, 6]
    taken = np.concatenate(taken)
    np.testing.assert_array_equal(np.sort(taken), np.arange(70))
    assert all((np.diff(taken[taken % 7 == stream]) > 0).all() for stream in range(7))


@pytest.mark.parametrize("prefetch", [0, 2])
def test_limiters_count_only_the_windows_that_the_client_gets(shards, prefetch):
    buffers, addresses = shards(4, limiter=rp.RateLimit(4, 20, 200))
    received = 0
    with rp.Client(addresses) as client:
        batches = client.batches(64, prefetch, timeout=0.02)
        for _ in range(100):
            client.add({"n": np.arange(8)}, streams=range(8))
            with contextlib.suppress(TimeoutError):
                while True:
                    received += len(next(batches).ids)
    counted = sum(buffer.stats()["windows_sampled"] for buffer in buffers)
    assert received > 0.85 * counted > 2500


def test_a_full_queue_drops_stalled_rows_for_a_batch_that_spans_the_shards(shards):
    buffers, addresses = shards(2, capacity=64, sampler=rp.Fifo(), window=rp.Rollout(4))
    with rp.Client(addresses) as client:
        client.add({"n": np.zeros(114, int)}, streams=np.arange(114) % 38)
        for _ in range(2):
            client.add({"n": np.ones(8, int)}, streams=100 + np.arange(8) % 2)
        assert (client.sample(4, timeout=20)["n"] == 1).all()
        with pytest.raises(ValueError, match="can never fill a batch of 40 x 4"):
            client.sample(40)
    assert all(buffer.stats()["stalled"] > 0 for buffer in buffers)


@pytest.mark.parametrize("fault", ["killed", "frozen", "absent"])
def test_sampling_goes_on_without_a_shard_says_so_and_takes_it_back(rollpack, tmp_path, fault):
    def serve(name, listen="tcp://127.0.0.1:0"):
        keys = ("serve", "buffer", "serve.durable=true")
        return rollpack.start_listening(*keys, out=tmp_path / name, listen=listen)

    (_, healthy), (process, faulty) = serve("a"), serve("b")
    for address, numbers in ((healthy, [0]), (faulty, [1, 2, 3])):
        with rp.Client(address) as client:
            client.add({"n": numbers})
    client = rp.Client([healthy, faulty]) if fault != "absent" else None
    if client:
        assert set(client.sample(200)["n"]) == {0, 1, 2, 3}
    process.send_signal(signal.SIGSTOP if fault == "frozen" else signal.SIGKILL)
    if fault != "frozen":
        process.wait()
    client = client or rp.Client([healthy, faulty])
    with pytest.warns(RuntimeWarning, match=f"{faulty} is down"):
        batch = client.sample(200, timeout=20)
    assert set(zip(batch["n"], batch.probabilities, strict=True)) == {(0, 1)}
    assert client.shards_down == [faulty]
    assert client.stats()["shards_down"] == 1
    client.add({"n": [0]})  # It has no stream, so it goes to the shard that is up.
    client.flush(timeout=20)

    process.send_signal(signal.SIGCONT) if fault == "frozen" else serve("b", faulty)
    with warnings.catch_warnings(action="ignore"):
        wait_until(lambda: np.allclose(client.sample(200).probabilities, 1 / 5))
    assert client.shards_down == []


def test_with_every_shard_down_a_sample_fails_in_time(tmp_path):
    client = rp.Client([f"ipc://{tmp_path}/{name}" for name in "ab"], wait=0.5)
    with pytest.raises(ConnectionError, match="any shard"):
        client.sample(1)


def test_shards_that_do_not_fit_together_are_refused(shards):
    buffers, addresses = shards(2)
    buffers[0].add({"a": [1]})
    buffers[1].add({"b": [1]})
    with pytest.raises(ValueError, match="different fields"):
        rp.Client(addresses).sample(100)
    _, queues = shards(2, capacity=8, sampler=rp.Fifo())
    with pytest.raises(ValueError, match="sampler or its window differs"):
        rp.Client([addresses[0], queues[0]]).sample(1)
    others = [shards(1, sampler=rp.Prioritized(alpha=alpha))[1][0] for alpha in (0.5, 0.6)]
    with pytest.raises(ValueError, match="sampler or its window differs"):
        rp.Client(others).sample(1)
    with pytest.raises(ValueError, match="twice"):
        rp.Client(2 * addresses)
    with pytest.raises(ValueError, match="empty"):
        rp.Client([])

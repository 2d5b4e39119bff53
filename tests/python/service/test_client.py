"""rollpack.Client, against a Server and against `rollpack serve`."""

import os
import signal
import sys
import threading

import numpy as np
import pytest
import rollpack as rp
import torch
from conftest import contents, output_of, usage, wait_until

ANYWHERE = "tcp://127.0.0.1:0"


def steps(numbers, **more):
    numbers = np.array(numbers)
    ends = np.zeros(len(numbers), bool)
    return {
        "obs": numbers,
        "next_obs": numbers + 1,
        "reward": numbers * 1.0,
        "terminated": ends,
        **more,
    }


def test_a_remote_buffer_gives_what_a_local_one_does(device):
    def new():
        return rp.ReplayBuffer(
            50, sampler=rp.Prioritized(), window=rp.NStep(3), seed=4, framework="torch"
        )

    local, random = new(), np.random.default_rng(0)
    with rp.Server(ANYWHERE, new()) as server, rp.Client(server.address, device=device) as client:
        for t in range(20):
            image = torch.rand(3, 5, 2, device=device).to(torch.bfloat16).transpose(1, 2)
            rows, where = steps([t, 100 + t, 200 + t], image=image), random.random(3) < 0.9
            for buffer in (local, client):
                buffer.add(rows, streams=range(3), where=where, priorities=[1, 2, t])
            if t < 5:
                continue
            local.flush()
            mine, theirs = local.sample(7, beta=0.9), client.sample(7, beta=0.9)
            assert list(mine) == list(theirs)
            assert theirs.packed.device.type == device
            for one, other in zip(
                [*mine.values(), mine.ids, mine.weights],
                [*theirs.values(), theirs.ids, theirs.weights],
                strict=True,
            ):
                assert torch.equal(one, other.cpu())
            local.update_priorities(mine.ids, mine["reward"])
            client.update_priorities(theirs.ids, theirs["reward"])
        assert client.stats()["added"] == local.stats()["added"]


def test_stream_numbers_are_private_to_each_client_and_to_the_owner():
    buffer = rp.ReplayBuffer(99, sampler=rp.Fifo(), window=rp.Rollout(2))
    with rp.Server(ANYWHERE, buffer) as server:
        writers = [rp.Client(server.address), rp.Client(server.address), buffer]
        for t in range(2):
            for who, writer in enumerate(writers):
                writer.add(steps([10 * who + t]))
                writer.flush()
        assert writers[0].sample(3)["obs"].tolist() == [[0, 1], [10, 11], [20, 21]]


def test_a_refused_add_raises_stores_nothing_and_splices_nothing():
    fields = {"flag": rp.Field(bits=True)}
    buffer = rp.ReplayBuffer(99, fields, sampler=rp.Fifo(), window=rp.Rollout(2))
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        with pytest.raises(ValueError, match="streams: a window"):
            client.add(steps([0, 1], flag=[0, 0]))
        client.add(steps([0], flag=[1]), streams=0)
        with pytest.raises(ValueError, match='"flag": is missing'):
            client.add(steps([1]), streams=0)
        with pytest.raises(ValueError, match="finite"):
            client.update_priorities([0], np.nan)
        client.add(steps([1], flag=[2]), streams=0)
        with pytest.raises(ValueError, match='"flag"'):
            client.flush()
        client.add(steps([2, 3], flag=[0, 1]), streams=0)
        assert client.sample(1, timeout=10)["obs"].tolist() == [[2, 3]]


def test_waits_time_out_and_lose_nothing_and_a_closed_queue_gives_what_remains():
    buffer = rp.ReplayBuffer(4, sampler=rp.Fifo())
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        with pytest.raises(TimeoutError):
            client.sample(3, timeout=0)
        for number in range(4):
            client.add({"n": [number]})
        client.flush()
        for number in range(4, 36):
            client.add({"n": [number]}, timeout=0)
        with pytest.raises(TimeoutError):
            client.add({"n": [-1]}, timeout=0.1)
        with pytest.raises(TimeoutError):
            client.flush(timeout=0.1)
        taken = [n for _ in range(11) for n in client.sample(3, timeout=10)["n"]]
        client.flush()
        buffer.close()
        taken += [n for batch in client.batches(2) for n in batch["n"]]
        assert taken == list(range(36))


def test_a_message_over_the_limit_is_refused_at_once_and_the_client_goes_on():
    buffer = rp.ReplayBuffer(10)
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        row = np.zeros(2**20, np.uint8)
        client.add({"x": row[None]})
        with pytest.raises(ValueError, match="limit of 268435456 bytes"):
            client.add({"x": np.broadcast_to(row, (257, 2**20))})
        with pytest.raises(ValueError, match="limit of 268435456 bytes"):
            client.sample(10**12)
        assert client.sample(2)["x"].shape == (2, 2**20)


def test_with_no_server_a_call_gives_up_and_a_later_one_loses_nothing(tmp_path):
    address = f"ipc://{tmp_path}/s"
    client = rp.Client(address, wait=0.3)
    with pytest.raises(ConnectionError, match="no word from a server"):
        client.add({"n": [1]})
    with rp.Server(address, rp.ReplayBuffer(9)):
        client.add({"n": [2]})
        assert client.sample(1)["n"].tolist() == [2]
    with pytest.raises(rp.ClosedError):
        client.sample(1)


def test_rows_of_a_program_that_ends_without_a_flush_arrive():
    buffer = rp.ReplayBuffer(999)
    with rp.Server(ANYWHERE, buffer) as server:
        program = f"import rollpack; c = rollpack.Client({server.address!r})\n"
        output_of(
            sys.executable, "-c", program + "for _ in range(30): c.add({'x': [bytearray(2**20)]})"
        )
        assert len(buffer) == 30


def test_a_loop_that_ends_takes_no_rows_from_a_queue():
    buffer = rp.ReplayBuffer(99, sampler=rp.Fifo())
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        with pytest.raises(TimeoutError):
            next(client.batches(4, timeout=0.1))
        buffer.add({"n": np.arange(40)})
        assert next(client.batches(4))["n"].tolist() == [0, 1, 2, 3]
        assert client.stats()["size"] == 36


def test_batches_that_were_fetched_for_an_earlier_beta_do_not_pile_up():
    buffer = rp.ReplayBuffer(9, sampler=rp.Prioritized())
    buffer.add({"x": np.zeros((1, 2**20), np.uint8)})
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        before = usage(os.getpid())[0]
        for beta in np.linspace(0, 1, 200):
            next(client.batches(1, beta=beta))
        assert usage(os.getpid())[0] - before < 100  # They would take 400 MB.
        with pytest.raises(ValueError, match="beta"):
            client.sample(1, beta=np.nan)


def test_a_queue_too_small_for_an_add_and_a_batch_says_so():
    with (
        rp.Server(ANYWHERE, rp.ReplayBuffer(8, sampler=rp.Fifo())) as server,
        rp.Client(server.address) as client,
    ):
        for _ in range(2):
            client.add({"n": np.arange(6)})
        with pytest.raises(ValueError, match="raise the capacity"):
            client.sample(8, timeout=10)


def test_a_writer_and_a_learner_share_a_client_under_a_limiter():
    buffer = rp.ReplayBuffer(999, sampler=rp.Prioritized(), limiter=rp.RateLimit(4, 1, 20))
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as client:
        writer = threading.Thread(target=lambda: [client.add({"n": [n]}) for n in range(100)])
        writer.start()
        wait_until(lambda: server.stats()["queues"]["writes"] == 32)
        for _ in range(100):
            client.update_priorities(client.sample(4, timeout=10).ids, 2.0)
        writer.join()
        client.flush(10)
        assert len(buffer) == 100


def test_a_child_of_fork_is_told_to_make_its_own_client_and_can(rollpack, run):
    _, address = rollpack.start_listening("serve", "buffer", out=run)
    program = f"""if True:
        import os, rollpack
        client = rollpack.Client({address!r})
        client.add({{"n": [1]}})
        if os.fork():
            os.wait()
            print(client.stats()["added"])
        else:
            try:
                client.add({{"n": [2]}})
            except RuntimeError as error:
                print(error)
            client = rollpack.Client({address!r})
            client.add({{"n": [3]}})
    """
    said = output_of("timeout", "60", sys.executable, "-c", program).splitlines()
    assert said == ["a Client cannot cross a fork; make one in each process", "2"]


def test_a_learner_answers_queries_once_an_actor_has_come_but_shares_no_buffer(rollpack, run):
    _, address = rollpack.start_listening("learner", "kuhn", "run.steps=1e12", out=run)
    request = {"obs": np.zeros((3, 11)), "value_obs": np.zeros((3, 14))}
    request |= {"action_mask": [[0, 1]] * 3, "player": [0] * 3}
    with rp.Client(address) as client:
        with pytest.raises(TimeoutError, match="first actor decides"):
            client.query(request, timeout=0.5)
        rollpack.start("actor", "--connect", address)
        assert client.query(request)["action_probs"].tolist() == [[0, 1]] * 3
        with pytest.raises(ConnectionRefusedError, match="shares no buffer"):
            client.sample(1)


CONFIG = """
[buffer]
capacity = 1e5
sampler = "fifo"
fields.n = {dtype = "int32"}
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_serve_restores_and_stores_each_row_once_across_restarts(rollpack, tmp_path, run, stop):
    (tmp_path / "mine.toml").write_text(CONFIG)

    def start():
        options = {"out": run, "listen": f"ipc://{tmp_path}/s"}
        return rollpack.start_listening("serve", "mine.toml", "serve.save_seconds=0.05", **options)

    server, address = start()
    client = rp.Client(address)
    for turn in range(3):
        client.stats()  # It finds the new server.
        for number in range(20 * turn, 20 * turn + 20):
            client.add({"n": [number]})
        if stop == signal.SIGKILL:  # The rows are saved, and the client has read no answer yet.
            wait_until(
                lambda n=20 * turn + 20: (
                    (run / "buffer.rpb").exists()
                    and len(rp.ReplayBuffer.load(run / "buffer.rpb")) == n
                )
            )
        server.send_signal(stop)
        assert server.wait() == (0 if stop == signal.SIGTERM else -stop)
        server, _ = start()
    client.flush()
    assert client.stats()["added"] == 60
    assert client.sample(60)["n"].tolist() == list(range(60))
    client.close()
    server.terminate()
    assert rollpack.finish(server).endswith("saved 0 rows\n")

    before = contents(run)
    said = rollpack(
        "serve", "mine.toml", "buffer.sampler=uniform", "--listen", ANYWHERE, "--out", run, status=2
    )
    assert "another sampler" in said
    assert contents(run) == before


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("buffer.capcity=5", "did you mean buffer.capacity?"),
        ("buffer.window=n_step", "buffer.length is missing"),
        ("buffer.alpha=1", "has no use with the sampler uniform"),
        ("limiter.min_size=5", "limiter.samples_per_insert is missing"),
        ("buffer.fields.x.dtype=real", "buffer.fields.x"),
    ],
)
def test_a_wrong_serve_configuration_is_named_and_writes_nothing(
    rollpack, tmp_path, override, said
):
    assert said in rollpack("serve", "buffer", override, "--listen", ANYWHERE, status=2)
    assert not list(tmp_path.iterdir())


def test_two_servers_do_not_share_a_folder(rollpack, run):
    rollpack.start_listening("serve", "buffer", out=run)
    assert "in use" in rollpack("serve", "buffer", "--listen", ANYWHERE, "--out", run, status=2)

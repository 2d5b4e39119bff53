"""A forked child has its own copy of a CPU buffer, and is told at once of what it cannot use."""

import contextlib
import os
import signal
import threading

import numpy as np
import pytest
import rollpack as rp


def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        status = 1
        try:
            work()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("sampler", [rp.Prioritized(), rp.Fifo()])
def test_a_child_has_a_whole_buffer_whatever_other_threads_were_doing(sampler, tmp_path):
    buffer = rp.ReplayBuffer(600, sampler=sampler)
    rows = {"x": np.arange(200, dtype=np.uint8)[:, None].repeat(9000, 1)}
    buffer.add(rows)
    is_over = threading.Event()

    def repeat(work):
        with contextlib.suppress(rp.ClosedError):
            while not is_over.is_set():
                work()

    jobs = (
        lambda: buffer.add(rows),
        lambda: all(buffer.batches(150)),
        lambda: buffer.save(tmp_path / "saved"),
    )
    threads = [threading.Thread(target=repeat, args=(job,)) for job in jobs]

    def use():
        counts = buffer.stats()
        assert counts["windows_ready"] == counts["size"]
        if counts["size"] <= 400:
            buffer.add(rows)
        batch = buffer.sample(200)
        assert (batch["x"] == batch.ids[:, None] % 200).all()

    for thread in threads:
        thread.start()
    try:
        for _ in range(25):
            in_child(use)
    finally:
        is_over.set()
        buffer.close()
        for thread in threads:
            thread.join()


def test_a_child_is_told_that_a_server_and_a_client_are_its_parents():
    with (
        rp.Server("tcp://127.0.0.1:0", rp.ReplayBuffer(9)) as server,
        rp.Client(server.address) as client,
    ):
        client.add({"n": [1]})

        def use():
            calls = (
                server.stats,
                server.episodes,
                server.update,
                server.spec,
                client.stats,
                client.close,
            )
            for call in (*calls, lambda: client.sample(1), lambda: client.query({"obs": [[0]]})):
                with pytest.raises(RuntimeError, match="cannot cross a fork"):
                    call()
            server.close()
            with rp.Client(server.address) as own:
                own.add({"n": [2]})

        in_child(use)
        assert client.stats()["size"] == 2

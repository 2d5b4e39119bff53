"""Who is let in."""

import shutil
import signal

import numpy as np
import pytest
import rollpack as rp
from conftest import contents, metrics, summary, wait_until


@pytest.fixture
def keys(rollpack, tmp_path):
    for name in ("ours", "theirs"):
        rollpack("keygen", name)
    # A stranger who has learned the server's public key.
    shutil.copytree(tmp_path / "theirs", tmp_path / "stranger")
    shutil.copy(tmp_path / "ours/server.public", tmp_path / "stranger")
    return tmp_path / "ours"


def test_secrets_are_private_and_never_replaced(rollpack, keys):
    assert [(keys / f"{who}.secret").stat().st_mode & 0o777 for who in ("server", "client")] == [
        0o600
    ] * 2
    before = contents(keys)
    assert "exists already" in rollpack("keygen", keys, status=2)
    assert contents(keys) == before
    (keys / "client.secret").chmod(0o644)
    with pytest.raises(ValueError, match="chmod 600"):
        rp.Client("tcp://127.0.0.1:1", keys=keys)


def test_a_learner_admits_only_the_keys_on_its_list(rollpack, keys, run):
    learner, address = rollpack.start_listening(
        "learner", "cartpole", "run.steps=1e12", "--keys", keys, out=run
    )
    good = rollpack.start("actor", "--connect", address, "--keys", keys)
    for arguments, said in [
        (["--keys", "stranger"], "does not know this client's key"),
        (["--keys", "theirs"], "has other keys or none"),
        ([], "needs keys"),
        (["--insecure"], "needs keys"),
    ]:
        assert said in rollpack("actor", "--connect", address, *arguments, status=2)
    wait_until(lambda: any(line["refused_keys"] and line["steps"] for line in metrics(run)))
    learner.send_signal(signal.SIGINT)
    rollpack.finish(learner)
    rollpack.finish(good)
    assert summary(run)["status"] == "interrupted"
    assert (run / "logs/learner.log").read_text().count("joined") == 1


def test_a_key_is_admitted_once_it_is_on_the_list_however_that_was_saved(keys, tmp_path):
    stranger = tmp_path / "stranger"
    key = (stranger / "client.public").read_text().strip()
    (keys / "allowed-clients").write_bytes(f"\ufeff# the lab\r\n\r\n {key} node 7\r\n".encode())
    with rp.Server("tcp://127.0.0.1:0", rp.ReplayBuffer(9), keys=keys) as server:
        with rp.Client(server.address, keys=stranger) as client:
            client.add({"x": np.ones(3)})
            assert client.sample(1)["x"] == 1
        for others in (keys, None):
            with pytest.raises(ConnectionRefusedError):
                rp.Client(server.address, keys=others).sample(1)
    (keys / "allowed-clients").write_text(f"{key}\n{key[1:]}\n")
    with pytest.raises(ValueError, match="line 2: expected a key"):
        rp.Server("tcp://127.0.0.1:0", rp.ReplayBuffer(9), keys=keys)


def test_a_client_with_keys_does_not_talk_to_a_server_without(keys):
    with (
        rp.Server("tcp://127.0.0.1:0", rp.ReplayBuffer(9)) as server,
        pytest.raises(ConnectionRefusedError, match="other keys or none"),
    ):
        rp.Client(server.address, keys=keys).sample(1)


def test_a_block_of_the_largest_size_passes_with_keys_in_both_directions(keys):
    rows = np.ones((256, 1 << 20), np.uint8)
    with (
        rp.Server("tcp://127.0.0.1:0", rp.ReplayBuffer(256), keys=keys) as server,
        rp.Client(server.address, keys=keys) as client,
    ):
        client.add({"x": rows})
        client.flush(timeout=60)
        assert client.stats()["added"] == 256

    # With its ids, probabilities and weights, a batch of 16 such rows has just that size.
    buffer = rp.ReplayBuffer(1)
    buffer.add({"x": rows.reshape(16, -1)[:1, :-20]})
    with (
        rp.Server("tcp://127.0.0.1:0", buffer, keys=keys) as server,
        rp.Client(server.address, keys=keys) as client,
    ):
        assert len(client.sample(16, timeout=60).packed) == 1 << 28

"""rollpack.Server: the user's own policy."""

import contextvars
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import rollpack as rp
import torch
from conftest import output_of, wait_until
from rollpack._arrays.packed import _download_together

ANYWHERE = "tcp://127.0.0.1:0"
CORRIDOR = {"env": {"name": "corridor", "kwargs": {"length": 4}}, "actors.envs": 6}


def right(request):
    return {"action_probs": np.tile([0.0, 1.0], (len(request["stream"]), 1))}


def test_the_policy_gets_unpadded_tensors_on_the_device_and_its_extras_are_recorded(
    rollpack, device
):
    requests = []

    def policy(request):
        requests.append((request, request["obs"].clone(), torch.is_grad_enabled()))
        mask = request["action_mask"].float()
        return {
            "action_probs": mask / mask.sum(1, keepdim=True),
            "sample_probs": torch.tensor([0.0, 1.0], device=device).expand_as(mask),
            "position": request["obs"].argmax(1),
            "half": torch.full((len(mask), 2), 1.5, dtype=torch.bfloat16, device=device),
        }

    buffer = rp.ReplayBuffer(
        99, {"obs": rp.Field(4, "uint8", bits=True)}, sampler=rp.Fifo(), device=device
    )
    with rp.Server(ANYWHERE, buffer, policy, CORRIDOR) as server:
        with pytest.raises(TimeoutError):
            server.spec(timeout=0.01)
        actor = rollpack.start("actor", "--connect", server.address)
        spec = server.spec(timeout=30)
        batch = buffer.sample(60, timeout=30)
        assert set(server.episodes()) == {(-3, 3)}
        assert server.stats()["inference_us"]["p50"] > 0
    rollpack.finish(actor)
    assert (spec["obs"].shape, spec.actions, buffer.fields["next_obs"].bits) == ((4,), 2, True)
    assert torch.equal(batch["position"], batch["obs"].argmax(1))
    assert torch.equal(batch["position"] + 1, batch["next_obs"].argmax(1))
    assert batch["half"].dtype == torch.bfloat16
    assert (batch["log_prob"] == 0).all()
    for request, obs_then, had_grad in requests:
        assert request["stream"].tolist() in (
            [0, 1, 2],
            [3, 4, 5],
            [0, 1, 2, 3, 4, 5],
            [3, 4, 5, 0, 1, 2],
        )
        assert torch.equal(request["obs"], obs_then), "a request that is kept stays as it was"
        assert torch.equal(request["first"], obs_then[:, 0] == 1)
        assert (obs_then.device.type, had_grad, request["query"].any()) == (device, False, False)
        assert len({array.untyped_storage().data_ptr() for array in request.values()}) == 1


def test_no_call_overlaps_an_update_and_rows_carry_the_version_that_acted(rollpack):
    weights = [0, 0]

    def policy(request):
        first = weights[0]
        time.sleep(0.001)
        return {**right(request), "seen": np.tile([first, weights[1]], (len(request["obs"]), 1))}

    buffer = rp.ReplayBuffer(100_000)
    with rp.Server(ANYWHERE, buffer, policy, CORRIDOR) as server:
        rollpack.start("actor", "--connect", server.address)
        while len(buffer) < 500:  # A tight loop does not starve the policy either.
            with server.update():
                weights[0] += 1
                time.sleep(0.001)
                weights[1] += 1
    rows = buffer.get(range(500))
    np.testing.assert_array_equal(rows["seen"].T, [rows["policy_version"]] * 2)
    assert len(set(rows["policy_version"])) > 10


def test_stream_numbers_stay_small_as_actors_come_and_go(rollpack):
    streams = set()
    policy = lambda request: streams.update(request["stream"]) or right(request)  # noqa: E731
    with rp.Server(ANYWHERE, rp.ReplayBuffer(99), policy, CORRIDOR) as server:
        for _ in range(3):
            actor = rollpack.start("actor", "--connect", server.address)
            wait_until(lambda: server.stats()["actors"] == 1)
            actor.kill()
            wait_until(lambda: server.stats()["actors"] == 0)
    assert streams == set(range(6))


def raises(request):
    raise ZeroDivisionError("mine")


@pytest.mark.parametrize(
    ("policy", "error", "said"),
    [
        (raises, ZeroDivisionError, "mine"),
        (lambda r: None, TypeError, "returned NoneType"),
        (
            lambda r: {"probs": r["action_mask"]},
            ValueError,
            "expected action_probs, or action and log_prob",
        ),
        (lambda r: {"action_probs": r["obs"]}, ValueError, r'"action_probs": got shape \[., 4\]'),
        (
            lambda r: {"action_probs": r["action_mask"] * np.nan},
            ValueError,
            "no valid probabilities",
        ),
        (lambda r: {"action_probs": ~r["action_mask"]}, ValueError, "action_mask forbids"),
        (
            lambda r: {"action": r["stream"] + 2, "log_prob": r["first"]},
            ValueError,
            "outside 0 to 1",
        ),
        (lambda r: {**right(r), "value": 1.0}, ValueError, '"value": got shape'),
        (lambda r: {**right(r), "reward": r["first"]}, ValueError, "needs another name"),
        (
            lambda r: right(r) | ({} if r["first"].all() else {"x": r["first"]}),
            ValueError,
            "differs from its first",
        ),
    ],
)
def test_what_goes_wrong_in_the_policy_comes_out_of_sample(rollpack, policy, error, said):
    buffer = rp.ReplayBuffer(999, sampler=rp.Fifo())
    with rp.Server(ANYWHERE, buffer, policy, CORRIDOR) as server:
        actor = rollpack.start("actor", "--connect", server.address)
        with pytest.raises(error, match=said):
            next(buffer.batches(500, timeout=30))
        with pytest.raises(error, match=said):
            buffer.sample(500)
    assert "the server failed" in rollpack.finish(actor, status=1)


def test_a_failure_that_nothing_raised_comes_out_of_close():
    server = rp.Server(ANYWHERE, rp.ReplayBuffer(9), raises)
    with pytest.raises(ConnectionError, match="ZeroDivisionError"):
        rp.Client(server.address).query({"obs": np.zeros((1, 2))}, actions=2)
    with pytest.raises(ZeroDivisionError):
        server.close()


def test_queries_bring_back_all_that_the_policy_gave_and_are_not_recorded():
    sizes = []

    def policy(request):
        sizes.append(len(request["obs"]))
        assert request["query"].all()
        assert (request["stream"] == -1).all()
        return {**right(request), "value": request["obs"].sum(1)}

    buffer, obs = rp.ReplayBuffer(9), np.arange(20).reshape(10, 2)
    with rp.Server(ANYWHERE, buffer, policy, {"actors.envs": 4}) as server:
        client = rp.Client(server.address)
        with pytest.raises(ValueError, match="give action_mask, or actions="):
            client.query({"obs": obs})
        answer = client.query({"obs": obs}, actions=2)
        with pytest.raises(ValueError, match=r"expected int64\[rows, 2\]"):
            rp.Client(server.address).query({"obs": obs.T})
    assert answer["value"].tolist() == obs.sum(1).tolist()
    assert answer["action"].tolist() == [1] * 10
    assert (sizes, len(buffer)) == ([4, 4, 2], 0)
    with pytest.raises(rp.ClosedError):
        client.query({"obs": obs})


def test_a_server_may_close_during_an_update_that_holds_its_policy_back():
    server = rp.Server(ANYWHERE, rp.ReplayBuffer(9), right)
    with server.update():
        with pytest.raises(TimeoutError):
            rp.Client(server.address).query({"obs": np.zeros((1, 2))}, actions=2, timeout=0.3)
        server.close()
    assert server.policy_version == 1


def test_a_program_may_end_with_its_server_open_and_busy():
    program = """
import threading, numpy as np, rollpack
policy = lambda request: {"action_probs": request["obs"]}
server = rollpack.Server("tcp://127.0.0.1:0", rollpack.ReplayBuffer(9), policy)
client = rollpack.Client(server.address)
print(client.query({"obs": np.eye(2)}, actions=2)["action"])
ask = lambda: [client.query({"obs": np.eye(2)}) for _ in range(10**6)]
threading.Thread(target=ask, daemon=True).start()
"""
    assert output_of(sys.executable, "-c", program) == "[0 1]\n"


@pytest.mark.parametrize(
    ("config", "error", "said"),
    [
        ({"actors.env": 4}, ValueError, "did you mean actors.envs"),
        ({"actors.envs": "many"}, ValueError, "expected a whole number"),
        ({"env.kwargs": {"render_mode": None}}, TypeError, "TOML cannot carry"),
    ],
)
def test_a_wrong_config_is_named(config, error, said):
    with pytest.raises(error, match=said):
        rp.Server(ANYWHERE, rp.ReplayBuffer(9), right, config)


def test_the_policy_keeps_its_thread_local_values_until_the_server_closes():
    local, variable, freed = threading.local(), contextvars.ContextVar("calls", default=0), []

    def policy(request):
        if not hasattr(local, "calls"):
            local.calls, local.kept = 0, np.zeros(1)
            weakref.finalize(local.kept, freed.append, True)
        local.calls += 1
        variable.set(variable.get() + 1)
        return right(request) | {"calls": [[local.calls, variable.get()]]}

    with rp.Server(ANYWHERE, rp.ReplayBuffer(9), policy) as server:
        client = rp.Client(server.address)
        calls = [client.query({"obs": [[0.0]]}, actions=2)["calls"].tolist() for _ in range(3)]
        assert (calls, freed) == ([[[1, 1]], [[2, 2]], [[3, 3]]], [])
        client.close()
    assert freed == [True]


def test_a_server_with_no_policy_refuses_actors(rollpack):
    with rp.Server(ANYWHERE, rp.ReplayBuffer(9)) as server:
        assert "no policy" in rollpack("actor", "--connect", server.address, status=2)


def test_tensors_of_any_type_come_back_whole_in_one_copy(device):
    tensors = {
        "odd": torch.tensor([True, False, True], device=device),
        "wide": torch.arange(6, device=device).view(2, 3).T,
        "half": torch.tensor(1.5, dtype=torch.bfloat16, device=device),
        "column": torch.arange(3.0, device=device).view(1, 3)[:, 2],
        "none": torch.ones(0, 3, device=device)[:, 2],
    }
    back = _download_together(tensors)
    assert all(torch.equal(back[name], tensor.cpu()) for name, tensor in tensors.items())
    assert len({tensor.untyped_storage().data_ptr() for tensor in back.values()}) == 1

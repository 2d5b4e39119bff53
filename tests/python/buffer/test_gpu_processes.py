"""What a whole process does to its GPUs: the contexts that it makes, its forks, and its counts."""

import json
import sys
import textwrap

import pytest
from conftest import ROLLPACK, ROOT, output_of, summary

PRELUDE = """
import os, sys, warnings
import numpy as np, pytest, rollpack as rp, torch

def contexts():
    return [i for i in range(torch.cuda.device_count()) if torch._C._cuda_hasPrimaryContext(i)]

def in_child(work):
    if (child := os.fork()) == 0:
        work()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def run_script(text):
    """Runs in a new process, which has not used CUDA yet, and must not hang."""
    script = PRELUDE + textwrap.dedent(text) + "print('done')"
    assert output_of("timeout", "100", sys.executable, "-c", script) == "done\n"


@pytest.mark.stand_in
def test_nothing_touches_gpu_0_when_another_is_named():
    run_script("""
        block = rp.Block({"x": rp.Field(3)}, 2)
        in_child(lambda: torch.ones(1, device="cuda").item())
        assert block.to("cuda:1").to("cpu")["x"].shape == (2, 3)
        assert rp.Block({"x": rp.Field()}, 1, framework="torch").packed.is_pinned()

        buffer = rp.ReplayBuffer(8, device="cuda:1")
        buffer.add({"x": torch.ones(2, device="cuda:1")})
        assert next(buffer.batches(2))["x"].tolist() == [1, 1]
        policy = lambda request: {"action_probs": request["obs"].softmax(1)}
        with rp.Server("tcp://127.0.0.1:0", rp.ReplayBuffer(8, device="cuda:1"), policy) as server:
            with rp.Client(server.address, device="cuda:1") as client:
                client.query({"obs": np.zeros((1, 2))}, actions=2)
                client.add({"x": torch.ones(2, device="cuda:1")})
                assert client.sample(1)["x"].tolist() == [1]
        assert contexts() == [1]
    """)


@pytest.mark.stand_in
def test_a_gpu_that_only_pytorch_can_use_is_passed_over_and_its_tensors_are_stored(monkeypatch):
    monkeypatch.setenv("STAND_IN_CAPABILITY", "70")
    run_script("""
        with pytest.warns(RuntimeWarning, match="compute capability 7.0"):
            buffer = rp.ReplayBuffer(8, device="auto", sampler=rp.Prioritized())
        for _ in range(2):
            ids = buffer.add({"x": torch.full((2,), 3.0, device="cuda")})
        buffer.update_priorities(ids, torch.ones(2, device="cuda"))
        assert (buffer.sample(1)["x"].device.type, buffer.get(ids)["x"].tolist()) == ("cpu", [3, 3])
        assert rp.Block({"x": rp.Field()}, 1).to("cuda")["x"].is_cuda
        with pytest.raises(ValueError, match="kernels need"):
            rp.ReplayBuffer(8, device="cuda")
    """)


@pytest.mark.usefixtures("gpu")
def test_a_forked_child_keeps_what_is_on_the_host_and_is_refused_the_rest():
    run_script("""
        on_gpu, on_host = rp.ReplayBuffer(8, device="cuda"), rp.ReplayBuffer(8)
        block = rp.Block({"x": rp.Field()}, 1)
        block["x"] = 5
        for buffer in (on_gpu, on_host):
            buffer.add({"x": torch.ones(2, device="cuda")})
            buffer.flush()
        block.to("cuda")

        def child():
            global on_host
            assert block["x"][0] == 5
            block["x"] = 6
            on_host.add({"x": [2.0]})
            assert on_host.get([0, 2])["x"].tolist() == [1, 2]
            del on_host
            with pytest.raises(ValueError, match="forked"), on_gpu:
                on_gpu.add({"x": [2.0]})

        in_child(child)
        assert (block["x"][0], on_gpu.sample(1)["x"].item()) == (5, 1)

        torch.cuda._sleep(2_000_000_000)
        on_host.add({"x": torch.ones(2, device="cuda")})
        in_child(lambda: pytest.raises(ValueError, on_host.flush).match("flush before forking"))
        assert on_host.stats()["size"] == 4
    """)


def test_a_forked_child_exits_beside_an_iterator_and_a_server(device):
    run_script(f"""
        buffer = rp.ReplayBuffer(8, device="{device}")
        buffer.add({{"x": [1.0]}})
        batches = buffer.batches(1)
        next(batches)
        with rp.Server("tcp://127.0.0.1:0", buffer) as server:
            in_child(lambda: pytest.raises(ValueError, next, batches).match("forked"))
            assert rp.Client(server.address).stats()["size"] == next(batches)["x"].item() == 1
    """)


@pytest.mark.stand_in
def test_a_learner_on_gpu_1_leaves_gpu_0_alone_and_copies_and_waits_as_promised(run, monkeypatch):
    counts_file = run.parent / "counts.json"
    monkeypatch.setenv("STAND_IN_COUNTS", str(counts_file))

    def train(steps):
        folder = run / str(steps)
        output_of(
            *(ROOT / "scripts/stand-in", *ROLLPACK, "train", "cartpole", "--out", folder),
            *("learner.device=cuda:1", f"run.steps={steps}", "eval.episodes=0", "run.trace=true"),
            *("learner.rollout=32", "actors.envs=16", "learner.batch_size=64", "learner.epochs=4"),
        )
        events = json.loads((folder / "trace.json").read_text())["traceEvents"]
        requests = sum(event["name"] == "inference" and event["pid"] == 1 for event in events)
        return json.loads(counts_file.read_text()) | summary(folder) | {"requests": requests}

    # The difference of two runs leaves out what starting costs.
    short, long = train(1024), train(1024 + 20 * 512)
    more = {key: long[key] - short[key] for key in long if isinstance(long[key], int)}
    assert (long["device"], long["contexts"], more["batches"]) == ("cuda:1", 1, 20)
    # A batch or two may be fetched ahead when a run ends, and a request under way.
    assert more["h2d_copies"] == pytest.approx(more["requests"] + 20, abs=2)
    assert more["d2h_copies"] == pytest.approx(more["requests"] + 20, abs=1)
    # Each batch has 32 updates: two waits bound the queue, and one comes before publishing.
    assert more["host_waits"] == pytest.approx(more["requests"] + 3 * 20, abs=12)


@pytest.mark.stand_in
def test_an_old_gpu_leaves_training_on_the_cpu(rollpack, run, monkeypatch):
    monkeypatch.setenv("STAND_IN_CAPABILITY", "61")
    rollpack("train", "cartpole", "run.steps=2048", "learner.device=auto", "--out", run)
    assert summary(run)["device"] == "cpu"
    assert "compute capability 6.1" in (run / "logs/learner.log").read_text()


@pytest.mark.usefixtures("gpu")
def test_a_low_cap_on_gpu_memory_is_named(rollpack, run):
    arguments = "learner.device=cuda", "learner.max_gpu_gb=0.001", "--out", run
    assert "would pass learner.max_gpu_gb" in rollpack("train", "cartpole", *arguments, status=2)

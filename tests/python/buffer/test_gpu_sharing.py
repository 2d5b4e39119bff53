"""rollpack beside PyTorch on one GPU: streams, graphs, memory, and kernels that take long."""

import gc
import os
import signal
import threading

import numpy as np
import pytest
import rollpack as rp
import torch
from conftest import keep_busy, wait_until
from torch import nn

ANYWHERE = "tcp://127.0.0.1:0"
CORRIDOR = {"env.name": "corridor", "actors.envs": 1}
MIB = 1 << 20


def megabyte_rows(gpu, capacity=4, **options):
    buffer = rp.ReplayBuffer(capacity, device=gpu, **options)
    buffer.add({"x": np.ones((1, MIB), np.uint8)})
    return buffer


def free_bytes():
    gc.collect()
    torch.cuda.synchronize()
    return torch.cuda.mem_get_info()[0]


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:].T], ids=["whole", "view"])
def test_record_stream_keeps_a_batch_for_a_side_stream(gpu, view):
    buffer = rp.ReplayBuffer(1, device=gpu)
    side, seen = torch.cuda.Stream(), []
    for i in range(8):
        buffer.add({"x": np.full((1, 100), i)})
        values = view(buffer.sample(4)["x"])
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            keep_busy(0.02)
            seen.append(values.max())
        values.record_stream(side)
    torch.cuda.synchronize()
    assert [value.item() for value in seen] == list(range(8))


@pytest.fixture
def _ctrl_c_raises():
    """A shell starts a background job with SIGINT ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c_raises")
def test_behind_a_long_kernel_calls_time_out_and_answer_ctrl_c(gpu):
    buffer = rp.ReplayBuffer(1, device=gpu, route="mapped")
    row, on_gpu = {"x": np.ones(1)}, {"x": torch.ones(1, device=gpu)}
    buffer.add(on_gpu)
    buffer.flush()
    held = [buffer.sample(1) for _ in range(3)]
    keep_busy(3)
    del held
    for _ in range(3):
        buffer.sample(1)
    for call in (lambda: buffer.sample(1, timeout=0.1), lambda: buffer.add(row, timeout=0.1)):
        with pytest.raises(TimeoutError, match="GPU is still busy"):
            call()
    buffer.add(on_gpu)
    for call in (lambda: buffer.add(row), lambda: buffer.get([0]), buffer.close):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            call()
    assert not torch.cuda.current_stream().query(), "the kernel should have outlasted all that"
    assert buffer.stats()["added"] == 2


def test_dropped_batches_give_their_gpu_memory_back(gpu):
    buffer = megabyte_rows(gpu, route="mapped")
    before = free_bytes()
    held = [buffer.sample(1) for _ in range(100)]
    assert before - free_bytes() >= 100 * MIB
    keep_busy(1)
    del held
    assert not torch.cuda.current_stream().query(), "dropping should not wait for the GPU"
    # A GPU rounds each slot up to 2 MiB.
    wait_until(lambda: before - free_bytes() < 80 * MIB, seconds=20)


def test_a_server_answers_while_the_owners_download_is_behind_a_long_kernel(gpu):
    buffer, row = rp.ReplayBuffer(8, sampler=rp.Prioritized()), {"x": torch.ones(1, device=gpu)}
    buffer.add(row)
    buffer.flush()
    with rp.Server(ANYWHERE, buffer) as server, rp.Client(server.address) as staying:
        keep_busy(2)
        buffer.add(row)
        with rp.Client(server.address) as leaving:
            leaving.add({"x": [2.0]})
            leaving.update_priorities([0], [3.0])
        assert staying.stats()["added"] == 2
        assert not torch.cuda.current_stream().query()


def test_a_small_staged_buffer_may_be_overwritten_between_batches(gpu):
    buffer, batches = rp.ReplayBuffer(8, device=gpu, route="staged"), []
    for i in range(200):
        buffer.add({"x": [i]})
        batch = buffer.sample(8)
        batches.append(batch["x"] == batch.ids)
    assert torch.stack(batches).all()


@pytest.mark.stand_in
@pytest.mark.parametrize(
    "draw",
    [lambda b: b.sample(4), lambda b: next(b.batches(4)), lambda b: b.get([0] * 4)],
    ids=["sample", "batches", "get"],
)
def test_memory_that_pytorch_has_freed_serves_a_batch(gpu, stand_in, draw):
    buffer = megabyte_rows(gpu, route="mapped")
    torch.cuda.empty_cache()
    with stand_in.free_memory(33 * MIB):
        taken = torch.empty(32 * MIB, dtype=torch.uint8, device=gpu)
        with pytest.raises(MemoryError, match="empty_cache"):
            draw(buffer)
        del taken
        assert draw(buffer)["x"].shape == (4, MIB)


@pytest.mark.stand_in
def test_the_auto_route_counts_what_pytorch_has_freed_as_free(gpu, stand_in):
    torch.cuda.empty_cache()
    with stand_in.free_memory(33 * MIB):
        torch.empty(32 * MIB, dtype=torch.uint8, device=gpu)
        assert megabyte_rows(gpu).stats()["route"] == "resident"


def test_a_graph_can_be_captured_beside_a_live_server(rollpack, gpu):
    calls = []

    def policy(request):
        calls.append(len(request["obs"]))
        return {"action_probs": request["action_mask"] / request["action_mask"].sum(1, True)}

    total, graph = torch.zeros((), device=gpu), torch.cuda.CUDAGraph()
    with rp.Server(ANYWHERE, rp.ReplayBuffer(99, device=gpu), policy, CORRIDOR) as server:
        rollpack.start("actor", "--connect", server.address)
        wait_until(lambda: calls)
        with torch.cuda.graph(graph):
            total.add_(1)
            before = len(calls)
            wait_until(lambda: len(calls) > before + 3, seconds=20)
    graph.replay()
    graph.replay()
    assert total.item() == 2


@pytest.mark.stand_in
def test_a_request_is_one_copy_in_and_one_out(gpu, stand_in):
    def policy(request):
        outputs = request["obs"].softmax(1)
        return {"action_probs": outputs, "value": outputs[:, 1], "first": request["first"]}

    with (
        rp.Server(ANYWHERE, rp.ReplayBuffer(9, device=gpu), policy) as server,
        rp.Client(server.address) as client,
    ):
        for rows in (1, 5):
            with stand_in.counting() as counts:
                answer = client.query({"obs": np.zeros((rows, 2), np.float32)}, actions=2)
            assert answer["value"].tolist() == [0.5] * rows
            assert (counts["h2d_copies"], counts["d2h_copies"]) == (1, 1)


@pytest.mark.stand_in
@pytest.mark.parametrize("route", ["staged", "mapped", "resident"])
def test_stats_report_the_copies_that_were_issued(gpu, stand_in, route):
    buffer = rp.ReplayBuffer(50, {"obs": rp.Field((4, 40), stack=4)}, device=gpu, route=route)
    gc.collect()  # Freeing what earlier tests left would count as waiting.
    torch.cuda.empty_cache()
    with stand_in.counting() as counts:
        for step in range(20):
            buffer.add({"obs": np.random.default_rng(step).random((7, 4, 40))}, streams=range(7))
            buffer.sample(8)
            buffer.sample(8)
    copies = 60 if route == "resident" else 40
    assert buffer.stats()["batch_transfers"] == counts["h2d_copies"] == copies
    assert counts["d2h_copies"] == counts["host_waits"] == 0


@pytest.mark.stand_in
def test_a_block_is_one_copy_each_way_and_does_not_wait_to_go_up(gpu, stand_in):
    block = rp.Block({"a": rp.Field(3), "b": rp.Field(2, "int64")}, 4, framework="torch")
    with stand_in.counting() as counts:
        moved = block.to(gpu)
    assert (counts["h2d_copies"], counts["host_waits"]) == (1, 0)
    torch.cuda.init()  # PyTorch calls no memory pinned before this.
    assert block.packed.is_pinned()
    with stand_in.counting() as counts:
        moved.to("cpu")
    assert counts["d2h_copies"] == 1


def test_a_network_gives_the_gradients_that_it_gives_on_the_cpu(gpu):
    """Above all it holds the stand-in's versions of PyTorch's operators to the CPU's."""
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.GRUCell(8, 3))
    images, gradients = torch.randn(5, 1, 4, 4), []
    for device in ("cpu", gpu):
        outputs = layers.double().to(device)(images.double().to(device))
        loss = outputs[outputs > 0].square().sum()
        gradients.append([each.cpu() for each in torch.autograd.grad(loss, layers.parameters())])
    torch.testing.assert_close(*gradients)

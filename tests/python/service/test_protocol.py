"""A client written from docs/protocol.md: pyzmq and what flatc generates, and nothing of ours."""

import importlib
import struct
import sys
import time

import flatbuffers
import pytest
import zmq
from conftest import ROOT, children, metrics, output_of, summary, usage, wait_until

FLOAT32, INT64 = 11, 7


@pytest.fixture(scope="module")
def wire(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    # Another namespace keeps the generated package apart from the installed one.
    (folder / "wire.fbs").write_text(
        (ROOT / "schema/wire.fbs").read_text().replace("rollpack.wire", "wire")
    )
    output_of("flatc", "--python", "--gen-object-api", "wire.fbs", cwd=folder)
    sys.path.append(str(folder))
    return lambda name: importlib.import_module(f"wire.{name}")


class Peer:
    def __init__(self, wire, address):
        self.wire = wire
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger, self.socket.rcvtimeo, self.socket.rcvhwm = 0, 60_000, 1
        self.socket.connect(address)

    def make(self, kind, **members):
        table = getattr(self.wire(kind), f"{kind}T")()
        vars(table).update(members)
        return table

    def send(self, kind, *block, **members):
        tag = getattr(self.wire("Body").Body, kind)
        envelope = self.make(
            "Envelope", protocolVersion=1, bodyType=tag, body=self.make(kind, **members)
        )
        builder = flatbuffers.Builder()
        builder.Finish(envelope.Pack(builder), b"RLPK")
        self.socket.send_multipart([builder.Output(), *block])

    def receive(self, *kinds):
        while True:
            frame, *self.block = self.socket.recv_multipart()
            module = self.wire("Envelope")
            body = module.EnvelopeT.InitFromObj(module.Envelope.GetRootAs(frame)).body
            if (kind := type(body).__name__[:-1]) != "Ping":
                assert kind in kinds, vars(body)
                return body


def test_an_actor_is_learned_from(wire, rollpack, run):
    """Each episode is one step, in which action 1 earns 1."""
    overrides = ("env.name=mine", "actors.envs=16", "run.steps=1e4", "eval.episodes=0")
    learner, address = rollpack.start_listening("learner", "cartpole", *overrides, out=run)
    peer = Peer(wire, address)
    peer.send("Hello")
    assert peer.receive("Welcome").env == b'name = "mine"'
    peer.send("Declare", observation=[peer.make("Field", name="obs", dtype=FLOAT32)], actions=2)
    rows = [
        list(struct.pack(f"<{size}f", *[1] * size)) for size in peer.receive("Accept").groupSizes
    ]
    for group, observations in enumerate(rows):
        peer.send("Act", group=group, observations=observations)
    while hasattr(reply := peer.receive("Actions", "Goodbye"), "actions"):
        chance, count = reply.actionProbs[1], len(reply.actions)
        peer.send(
            "Act",
            group=reply.group,
            sequence=reply.sequence + 1,
            observations=rows[reply.group],
            rewards=reply.actions.tolist(),
            terminated=[1] * count,
            truncated=[0] * count,
            finalObservations=rows[reply.group],
        )
    peer.send("Goodbye")
    rollpack.finish(learner)
    assert summary(run)["steps"] == 10_000
    assert chance > 0.8


def test_a_client_inserts_once_samples_and_updates(wire, rollpack, run):
    _, address = rollpack.start_listening(
        "serve", "buffer", "buffer.sampler=prioritized", "buffer.epsilon=0", out=run
    )
    for _ in range(2):  # The second connection repeats the first's Insert.
        peer = Peer(wire, address)
        peer.send("Join", client=7)
        peer.receive("Description")
        fields = [
            peer.make("Field", name="n", dtype=INT64),
            peer.make("Field", name="x", shape=[2], dtype=FLOAT32),
        ]
        block = struct.pack("<2q", 5, 6).ljust(64, b"\0") + struct.pack("<4f", 1, 2, 3, 4)
        peer.send("Insert", block, sequence=1, fields=fields, rows=2)
        ack = peer.receive("Ack")
        assert (ack.sequence, ack.refused) == (1, 0)
    peer.send("Update", sequence=2, ids=[0], priorities=[0.0])
    assert peer.receive("Ack").sequence == 2
    peer.send("Sample", number=9, size=3)
    sampled = peer.receive("Sampled")
    assert (sampled.number, sampled.rows) == (9, 3)
    assert [field.name for field in sampled.fields] == [
        b"n",
        b"x",
        b"@ids",
        b"@probabilities",
        b"@weights",
    ]
    assert struct.unpack_from("<3q", peer.block[0]) == (6, 6, 6)
    assert struct.unpack_from("<6f", peer.block[0], 64) == (3, 4) * 3
    peer.send("Join", client=7)
    assert {count.name: count.value for count in peer.receive("Description").stats}[b"added"] == 2
    peer.send("Insert", block[:-1], sequence=3, fields=fields, rows=2)
    assert peer.receive("Refusal").text == b"the block: got 79 elements, expected 80"


def test_a_client_that_asks_and_never_reads_takes_bounded_memory_and_blocks_nobody(
    wire, rollpack, run
):
    server, address = rollpack.start_listening("serve", "buffer", "buffer.capacity=4", out=run)
    good, deaf = Peer(wire, address), Peer(wire, address)
    good.send("Join", client=1)
    good.receive("Description")
    good.send(
        "Insert",
        bytes(2**20),
        sequence=1,
        fields=[good.make("Field", name="x", shape=[2**18], dtype=FLOAT32)],
        rows=1,
    )
    good.receive("Ack")
    before = usage(server.pid)[0]
    for number in range(300):
        deaf.send("Join", client=2)
        deaf.send("Sample", number=number, size=8)
        good.send("Sample", number=number, size=1)
        assert good.receive("Sampled").number == number
    assert usage(server.pid)[0] - before < 150  # It asked for 2,500 MB.


def test_an_actor_that_never_reads_is_dropped_and_the_others_are_served(wire, rollpack, run):
    launcher = rollpack.start_endless(run)
    (learner,) = children(launcher)["learner"]
    deaf = Peer(wire, (run / "address").read_text().strip())
    before, steps = usage(learner)[0], metrics(run)[-1]["steps"]
    end = time.monotonic() + 3

    def flood():
        for _ in range(100):
            deaf.send("Hello")
            deaf.send("Act", observations=[0] * 1000)
        return time.monotonic() > end and metrics(run)[-1]["refused_messages"] > 1000

    wait_until(flood, pause=0)
    assert metrics(run)[-1]["steps"] > steps
    assert metrics(run)[-1]["actors"] == 1
    assert usage(learner)[0] - before < 20

"""The collectives of a run's ranks, from torch.distributed.

python/bindings/learner/rank_group.cc calls them.
"""

import contextlib
import ipaddress
import os
import socket
import struct
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from rollpack._envs.errors import UnusableError
from rollpack._network.stage import on_stream
from rollpack._ranks.place import Place
from rollpack._ranks.watchdog import RankError, Watchdog

_MEETING_TIMEOUT = timedelta(minutes=10)
# The watchdog decides when a rank is lost. A live one may keep the others waiting for any time.
_COLLECTIVE_TIMEOUT = timedelta(days=20)
_WAIT_SLICE = timedelta(seconds=0.5)
_LENGTH = struct.Struct("<q")
_SLOT_BYTES = 4096  # An exchange takes one collective if each rank's bytes fit, with their length.


def _own_host() -> str:
    """This machine's address on the way to rank 0's. Empty if that way is loopback."""
    family, *_, address = socket.getaddrinfo(os.environ["MASTER_ADDR"], 1)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # This only looks up the route.
        host = ipaddress.ip_address(probe.getsockname()[0])
    if host.is_loopback:
        return ""
    return f"[{host}]" if family == socket.AF_INET6 else str(host)


def _meet(place: Place) -> Any:
    """The key-value store that the ranks share."""
    if place.store_file:
        return dist.FileStore(place.store_file)
    store, *_ = next(dist.rendezvous("env://", place.rank, place.size, timeout=_MEETING_TIMEOUT))
    # torchrun keeps its store when it restarts the ranks.
    return dist.PrefixStore(f"rollpack/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}", store)


@contextlib.contextmanager
def _new_threads_never_preempt() -> Iterator[None]:
    """Threads that start in the block wake up without taking the core from another thread.

    Gloo's socket thread spins while another of Gloo's threads holds a lock. If the socket thread
    has taken that thread's core, a collective stalls for a whole time slice.
    """
    is_usual = os.sched_getscheduler(0) == os.SCHED_OTHER
    if is_usual:
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        if is_usual:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


class Group:
    """The public attributes are the members of a C++ RankPlace, and the methods a RankGroup's."""

    def __init__(self, place: Place) -> None:
        self.rank, self.size = place.rank, place.size
        self.ranks_on_machine, self.spreads_actors = place.ranks_on_machine, place.spreads_actors
        self.gpu = place.local_rank % max(torch.cuda.device_count(), 1)
        self._keeps_store = place.rank == 0 and not place.store_file
        try:
            self.host = "" if place.store_file else _own_host()
            if not self.host and (place.store_file or place.ranks_on_machine == place.size):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
            store = _meet(place)
            self._watchdog = Watchdog(store.clone(), self.rank, self.size)
            with _new_threads_never_preempt():
                dist.init_process_group(
                    "gloo",
                    timeout=_COLLECTIVE_TIMEOUT,
                    world_size=self.size,
                    rank=self.rank,
                    store=store,
                )
        except (OSError, RuntimeError) as error:
            said = str(error).partition("\n")[0]
            raise RankError(f"rank {self.rank} cannot meet the other ranks: {said}") from None
        self._device = "cpu"
        self._nccl: Any = None
        self._own_slot = torch.zeros(_SLOT_BYTES, dtype=torch.uint8, device="cpu")
        self._slots = self._own_slot.new_zeros(self.size * _SLOT_BYTES)

    def use_device(self, device: str, collective: str) -> None:
        self._device = device
        if device != "cpu" and not torch.cuda.is_available():
            raise UnusableError(f"learner.count: PyTorch {torch.__version__} cannot use {device}")
        if collective == "gloo":
            return
        own = "" if device == "cpu" else str(torch.cuda.get_device_properties(device).uuid)
        gpus = set(self.exchange(own.encode())) - {b""}
        if len(gpus) == self.size and dist.is_nccl_available():
            torch.cuda.set_device(device)
            self._nccl = dist.new_group(backend="nccl", timeout=_COLLECTIVE_TIMEOUT)
        elif collective == "nccl":
            raise UnusableError(
                f"learner.collective: nccl needs a GPU for each of the {self.size} ranks, and a "
                f"PyTorch that has NCCL; the ranks have {len(gpus)} GPUs"
            )

    def sum(self, values: torch.Tensor, stream: int) -> None:
        with on_stream(self._device, stream):
            if self._nccl is None:
                self._finish(dist.all_reduce(values, async_op=True))
                return
            try:
                dist.all_reduce(
                    values, group=self._nccl
                )  # The stream waits, and the host does not.
            except RuntimeError as error:
                raise self._watchdog.explain(error) from None

    def exchange(self, own: bytes) -> list[bytes]:
        room = _SLOT_BYTES - _LENGTH.size
        start = _LENGTH.pack(len(own)) + own[:room]
        memoryview(self._own_slot.numpy())[: len(start)] = start
        self._finish(dist.all_gather_into_tensor(self._slots, self._own_slot, async_op=True))
        gathered = []
        for rank, slot in enumerate(self._slots.numpy().reshape(self.size, -1)):
            (length,) = _LENGTH.unpack_from(slot)
            data = slot[_LENGTH.size :][:length].tobytes()
            if length > room:
                rest = bytearray(own[room:] if rank == self.rank else length - room)
                tensor = torch.frombuffer(rest, dtype=torch.uint8)
                self._finish(dist.broadcast(tensor, rank, async_op=True))
                data += rest
            gathered.append(data)
        return gathered

    def on_training(self) -> None:
        self._watchdog.on_running()

    def leave(self, error: bytes) -> None:
        self._watchdog.leave(error.decode(errors="replace"))

    def close(self, status: int) -> None:
        """After a failure this ends the process, as PyTorch may wait for ever at its exit."""
        if status == 0:
            dist.destroy_process_group()
            return
        if self._keeps_store:
            time.sleep(1.5)  # The other ranks read the failure meanwhile.
        os._exit(status)

    def _finish(self, work: Any) -> None:
        while not work.is_completed():
            if self._watchdog.failure:
                raise RankError(self._watchdog.failure)
            with contextlib.suppress(RuntimeError):  # It has timed out, or the next wait raises.
                work.wait(_WAIT_SLICE)
        try:
            work.wait()
        except RuntimeError as error:
            raise self._watchdog.explain(error) from None

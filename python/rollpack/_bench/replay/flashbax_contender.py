"""Flashbax's item buffers, on the CPU. Every call is compiled, updates in place and is awaited."""

import functools
import os
from collections.abc import Iterator
from typing import Any

import flashbax
import jax
import numpy as np
from flashbax.buffers.prioritised_item_buffer import make_prioritised_item_buffer

from rollpack._arrays.convert import Array
from rollpack._bench.replay.buffer_setup import BufferSetup, Call
from rollpack._bench.workloads import Step, Workload

_GENERATORS = ("threefry2x32", "unsafe_rbg")  # Which is faster depends on the batch size.


class _Buffer:
    """Holds the state that Flashbax's pure functions pass along."""

    def __init__(self, workload: Workload, steps: list[Step], prioritized: bool) -> None:
        make = make_prioritised_item_buffer if prioritized else flashbax.make_item_buffer
        # Flashbax refuses a batch larger than the buffer, which only --quick asks for.
        self._capacity, self._steps = max(workload.capacity, *workload.batch_sizes), steps
        # The batch size is fixed when the functions are made, but is no part of their state.
        self._functions = functools.partial(make, self._capacity, 1, add_batches=True)
        functions = self._functions(1)
        self._state = functions.init(jax.device_put({k: rows[0] for k, rows in steps[0].items()}))
        # Plain arrays, because typed keys are slower to pass.
        self._keys = {
            name: jax.random.key_data(jax.random.key(0, impl=name)) for name in _GENERATORS
        }
        self._add = jax.jit(functions.add, donate_argnums=0)
        self._sample = jax.jit(self._traced_sample, static_argnums=(0, 1))
        self._sample_and_update = jax.jit(
            self._traced_sample_and_update, static_argnums=0, donate_argnums=1
        )

    def add(self, rows: Any) -> None:
        self._state = self._add(self._state, rows)
        self._state.current_index.block_until_ready()  # A call's outputs are ready together.

    def fill(self) -> None:
        """Adds whole episodes, because a prioritized add of one step is slow."""
        episode = {k: np.concatenate([step[k] for step in self._steps]) for k in self._steps[0]}
        rows = jax.device_put({name: a[: self._capacity // 2] for name, a in episode.items()})
        while not self._state.is_full:
            self.add(rows)

    def sample(self, generator: str, size: int, priorities: Array | None) -> object:
        key = self._keys[generator]
        if priorities is None:
            batch, key = self._sample(generator, size, self._state, key)
        else:
            self._state, batch, key = self._sample_and_update(
                generator, self._state, key, priorities
            )
        self._keys[generator] = key.block_until_ready()
        return batch

    def _traced_sample(self, generator: str, size: int, state: Any, key: Any) -> tuple[Any, Any]:
        key, own = jax.random.split(jax.random.wrap_key_data(key, impl=generator))
        return vars(self._functions(size).sample(state, own)), jax.random.key_data(key)

    def _traced_sample_and_update(
        self, generator: str, state: Any, key: Any, priorities: Any
    ) -> tuple[Any, ...]:
        size = len(priorities)
        batch, key = self._traced_sample(generator, size, state, key)
        return self._functions(size).set_priorities(state, batch["indices"], priorities), batch, key


def setups(workload: Workload, steps: list[Step], prioritized: bool) -> Iterator[BufferSetup]:
    jax.config.update("jax_platforms", "cpu")
    # Every call is awaited, so handing it to another thread would only add a wake-up.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    buffer = _Buffer(workload, steps, prioritized)
    adds: list[Call] = [functools.partial(buffer.add, jax.device_put(step)) for step in steps]
    threads = "one thread" if os.environ.get("PJRT_NPROC") == "1" else "all threads"
    for generator in _GENERATORS:
        sample = functools.partial(buffer.sample, generator)
        yield BufferSetup(f"{generator}, {threads}", adds, sample, fill=buffer.fill)

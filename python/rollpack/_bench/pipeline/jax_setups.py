"""Runs jax_peer.py, in the set-ups that could be JAX's fastest on a CPU."""

import functools
import json
import os
from pathlib import Path

from rollpack._bench.peer_programs import peer_report
from rollpack._bench.pipeline.runs import RESULT_KEYS, Figures, Run
from rollpack._bench.pipeline.training import Training

# A filtered traceback ends with a note about the filter, in place of the error.
_ALWAYS = {"JAX_PLATFORMS": "cpu", "JAX_TRACEBACK_FILTERING": "off"}
_FAST_MATH = "--xla_cpu_enable_fast_math=true --xla_cpu_prefer_vector_width=512"
_NO_POOL = "--xla_cpu_multi_thread_eigen=false"
_NO_YNNPACK = "--xla_cpu_experimental_ynn_fusion_type="  # Leaves matrix products to Eigen.


def _variables() -> dict[str, dict[str, str]]:
    """Each set-up's environment variables. The first set-up needs no flag that XLA might drop."""
    # A power of two, so that the devices share environments and batches evenly.
    devices = min(8, 2 ** (len(os.sched_getaffinity(0)).bit_length() - 1))
    one_each = f"--xla_force_host_platform_device_count={devices}"
    return {
        "defaults": {},
        "thread pool": {"XLA_FLAGS": _FAST_MATH},
        "1 thread": {"PJRT_NPROC": "1", "XLA_FLAGS": _FAST_MATH},
        "1 thread, Eigen": {"PJRT_NPROC": "1", "XLA_FLAGS": f"{_FAST_MATH} {_NO_YNNPACK}"},
        "a device a core": {"XLA_FLAGS": f"{_FAST_MATH} {_NO_POOL} {one_each}"},
    }


def jax_setups(python: Path, training: Training) -> dict[str, Run]:
    """JAX with its thread pool, on one thread, and with the cores as separate devices."""

    def run(variables: dict[str, str], seconds: float) -> Figures:
        settings = json.dumps(training._asdict() | {"seconds": seconds})
        command: list[str | Path] = [
            python,
            "-I",
            Path(__file__).with_name("jax_peer.py"),
            settings,
        ]
        return peer_report(command, RESULT_KEYS, _ALWAYS | variables)

    return {name: functools.partial(run, variables) for name, variables in _variables().items()}

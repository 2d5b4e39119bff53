"""Compiles rltools_peer.cc, in the set-ups that could be RLtools' fastest."""

import functools
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from rollpack._bench.failures import PeerError
from rollpack._bench.peer_programs import peer_report, run_peer
from rollpack._bench.pipeline.runs import RESULT_KEYS, Figures, Run
from rollpack._bench.pipeline.training import Training

_OPTIMIZE = ("-std=c++20", "-O3", "-march=native", "-ffast-math", "-DNDEBUG")
# FAST_TANH is RLtools' rational approximation, which its own examples train with.
_ACTIVATIONS = {"relu": "RELU", "tanh": "FAST_TANH"}
# Prints a package's folder without importing the package, whose dependencies may be absent.
_FIND_PACKAGE = """
import importlib.util, json, sys
if (found := importlib.util.find_spec(sys.argv[1])) is None:
    sys.exit(f"{sys.executable} has no package {sys.argv[1]}")
print(json.dumps({"folder": found.submodule_search_locations[0]}))
"""


def _package_folder(python: Path, package: str) -> Path:
    return Path(peer_report([python, "-I", "-c", _FIND_PACKAGE, package], ["folder"])["folder"])


def _openblas_flags(python: Path) -> list[str]:
    root = _package_folder(python, "scipy_openblas32")
    return [
        "-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS",
        "-Dcblas_sgemm=scipy_cblas_sgemm",  # That build of OpenBLAS prefixes its names.
        f"-I{root / 'include'}",
        f"-L{root / 'lib'}",
        f"-Wl,-rpath,{root / 'lib'}",
        "-lscipy_openblas",
    ]


def _compile(python: Path, training: Training, program: Path, *flags: str) -> Path:
    headers = _package_folder(python, "rltools") / "external/rl_tools/include"
    macros = training._asdict() | {
        "activation": _ACTIVATIONS[training.activation],
        "anneal": int(training.anneal),
    }
    command: list[str | Path] = [*shlex.split(os.environ.get("CXX") or "c++"), *_OPTIMIZE]
    command += [f"-DPEER_{name.upper()}={value}" for name, value in macros.items()]
    command += [f"-I{headers}", Path(__file__).with_name("rltools_peer.cc"), "-o", program, *flags]
    try:
        run_peer(command)
    except PeerError as error:
        # A compiler's last line says little.
        errors = (line for line in error.stderr.splitlines() if "error:" in line)
        raise PeerError(f"compiling: {next(errors, error)}") from None
    return program


def rltools_setups(python: Path, training: Training, folder: Path) -> dict[str, Run]:
    """RLtools with OpenBLAS and with its own loops. A set-up's first run compiles into `folder`."""

    @functools.cache
    def with_openblas() -> Path:
        return _compile(python, training, folder / "openblas", *_openblas_flags(python))

    @functools.cache
    def with_own_loops() -> Path:
        return _compile(python, training, folder / "own_loops")

    def run(program: Callable[[], Path], threads: int, seconds: float) -> Figures:
        variables = {"OPENBLAS_NUM_THREADS": str(threads)}
        return peer_report([program(), str(seconds)], RESULT_KEYS, variables)

    return {
        "OpenBLAS, 1 thread": functools.partial(run, with_openblas, 1),
        "OpenBLAS, 2 threads": functools.partial(run, with_openblas, 2),
        "own loops": functools.partial(run, with_own_loops, 1),
    }

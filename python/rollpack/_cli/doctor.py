"""`rollpack doctor`: what this machine and installation offer, and how to mend what is wrong."""

import contextlib
import importlib.metadata
import os
import platform
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rollpack._cli.arguments import Parser, new_file, write_json
from rollpack._run import programs, pytorch
from rollpack._version import __version__

_EXTRAS = {"gymnasium": "gym", "ale-py": "atari", "open-spiel": "spiel", "pettingzoo": "zoo"}
# The first entry whose words are in the reason applies.
_GPU_REMEDIES = {
    "built without": "install a wheel, or put nvcc of CUDA 12.8 or newer on PATH and build again",
    "has no NVIDIA driver": "install the GPU's driver, if any; give a container --gpus all",
    "has a driver for": "update the driver, or install a wheel, which needs only CUDA 12",
    "compute capability": "use a GPU from Turing on, and run scripts/setup to build for it",
    "": "check nvidia-smi and CUDA_VISIBLE_DEVICES; in a Slurm job, ask for a GPU with --gpus=1",
}
_LIST_GPUS = """
import itertools
from rollpack import _core
try:
    for index in itertools.count():
        _core.Device(f"cuda:{index}")
except Exception as error:
    print(index, error)
"""
_LEAST_MEMORY, _LEAST_DESCRIPTORS = 2e9, 4096


class Finding(NamedTuple):
    name: str
    value: str
    remedy: str = ""  # Empty unless something is missing or wrong.


def _package(name: str, remedy: str) -> Finding:
    try:
        return Finding(name, importlib.metadata.version(name))
    except importlib.metadata.PackageNotFoundError:
        return Finding(name, "not installed", remedy)


def _versions() -> Iterator[Finding]:
    yield Finding("rollpack", f"{__version__} in {programs.PACKAGE}")
    yield Finding("python", f"{platform.python_version()} at {sys.executable}")
    yield Finding(
        "system",
        " ".join([platform.system(), platform.release(), platform.machine(), *platform.libc_ver()]),
    )
    try:
        programs.output_of("config", [str(programs.PACKAGE / "configs/cartpole.toml")])
        yield Finding("programs", "they start")
    except (programs.CommandError, OSError) as error:
        yield Finding(
            "programs", str(error), "install rollpack again; only the buffer works without them"
        )
    yield _package("numpy", "pip install numpy")
    for name, extra in _EXTRAS.items():
        yield _package(name, f"for its environments: pip install 'rollpack[{extra}]'")


def _pytorch(has_gpu: bool) -> Iterator[Finding]:
    try:
        torch = pytorch.require_pytorch("an image model, your own network or load_policy")
    except programs.CommandError as error:
        yield Finding(
            "pytorch", str(error).partition(", which")[0], "pip install 'rollpack[train]'"
        )
        return
    remedy = "install a PyTorch that is built for CUDA" if has_gpu and not torch.cuda else ""
    yield Finding(
        "pytorch",
        f"{torch.version}, for {f'CUDA {torch.cuda}' if torch.cuda else 'the CPU'}",
        remedy,
    )
    if pytorch.library_for(torch):
        yield Finding("image layers", "run in C++, on LibTorch")
    else:
        built = ", ".join(pytorch.built_versions()) or "no release of PyTorch"
        yield Finding(
            "image layers",
            f"run through Python; this installation has LibTorch modules for {built}",
        )


def _gpus() -> Finding:
    """Another process opens them, since a broken driver may crash or hang it."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", _LIST_GPUS],
            capture_output=True,
            timeout=60,
            check=False,
            cwd="/",
        )
    except subprocess.TimeoutExpired:
        return Finding("gpu", "the driver did not answer in 60 s", _GPU_REMEDIES[""])
    if done.returncode != 0:
        return Finding(
            "gpu",
            str(programs.failure("the check", done.returncode, done.stderr)),
            "install rollpack again",
        )
    count, _, reason = programs.printable(done.stdout).strip().partition(" ")
    if count != "0":
        return Finding("gpu", ", ".join(f"cuda:{index}" for index in range(int(count))))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        reason += f"; CUDA_VISIBLE_DEVICES is {visible!r}"
    return Finding(
        "gpu", reason, next(remedy for words, remedy in _GPU_REMEDIES.items() if words in reason)
    )


def _memory() -> Finding:
    """The least of the machine's memory, the limits of this process's cgroups, and ulimit -v."""
    limits = {"the machine": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            file, group = (
                "memory.limit_in_bytes" if controller else "memory.max",
                Path(name.lstrip("/")),
            )
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):
                    limit = int(Path("/sys/fs/cgroup", controller, folder, file).read_text())
                    limits["the job or container"] = min(
                        limit, limits.get("the job or container", limit)
                    )
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        return Finding(
            "memory",
            f"{addresses / 1e9:.1f} GB of addresses",
            "ulimit -v unlimited; CUDA reserves far more than it uses",
        )
    source = min(limits, key=limits.__getitem__)
    remedy = (
        "ask for more, or lower the buffer's capacity" if limits[source] < _LEAST_MEMORY else ""
    )
    return Finding("memory", f"{limits[source] / 1e9:.1f} GB, as {source} allows", remedy)


def _limits(has_gpu: bool) -> Iterator[Finding]:
    yield _memory()
    locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if locked == resource.RLIM_INFINITY:
        yield Finding("pinning", "no limit on locked memory")
    else:
        remedy = "if pinning fails: ulimit -l unlimited, or --ulimit memlock=-1 for a container"
        yield Finding(
            "pinning", f"{locked / 1e6:,.0f} MB of locked memory", remedy if has_gpu else ""
        )
    # A server raises its own soft limit to the hard one.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    remedy = (
        f"each actor or client takes one; for many, have ulimit -Hn raised to {_LEAST_DESCRIPTORS}"
    )
    yield Finding(
        "descriptors",
        f"{soft:,}, and up to {hard:,} for a server",
        remedy if 0 <= hard < _LEAST_DESCRIPTORS else "",
    )


def doctor(parser: Parser, arguments: list[str]) -> None:
    """Check this installation, its devices and its limits."""
    parser.add_argument(
        "--json", metavar="FILE", type=new_file, help="also write the findings here"
    )
    parsed = parser.parse_args(arguments)
    gpus = _gpus()
    has_gpu = not gpus.remedy
    cores = Finding("cpu", f"{len(os.sched_getaffinity(0))} of {os.cpu_count()} cores")
    findings = [*_versions(), *_pytorch(has_gpu), cores, gpus, *_limits(has_gpu)]
    for name, value, remedy in findings:
        print(f"{name:14}{value}" + (f"\n{'':14}-> {remedy}" if remedy else ""))
    write_json(
        parsed.json, {name: {"value": value, "remedy": remedy} for name, value, remedy in findings}
    )

"""Finds this Python's PyTorch without importing it, and the LibTorch module that suits it."""

import importlib.util
import os
import re
import runpy
import sys
from pathlib import Path
from typing import NamedTuple

from rollpack._run.programs import FAILED, PACKAGE, CommandError

LIBRARY_VARIABLE = "ROLLPACK_LIBTORCH"  # The module's file name. Empty has Python run the layers.
_OLDEST = (2, 5)
_PREFIX, _SUFFIX = "librollpack-torch-", ".so"


class PyTorch(NamedTuple):
    root: Path
    version: str  # Such as 2.11.0+cu130.
    cuda: str | None  # The CUDA that it was built for, such as 13.0.


def find_pytorch() -> PyTorch | None:
    found = importlib.util.find_spec("torch")
    if found is None or found.origin is None:
        return None
    root = Path(found.origin).parent
    facts = runpy.run_path(str(root / "version.py"))
    return PyTorch(root, facts["__version__"], facts.get("cuda"))


def require_pytorch(who: str) -> PyTorch:
    """Raises unless PyTorch is there, and new enough."""
    oldest = ".".join(map(str, _OLDEST))
    advice = f"{who} needs PyTorch {oldest} or newer, which pip install 'torch>={oldest}' adds"
    if (torch := find_pytorch()) is None:
        raise CommandError(f"PyTorch is not installed; {advice}", FAILED)
    if tuple(map(int, re.findall(r"\d+", torch.version)[:2])) < _OLDEST:
        raise CommandError(f"PyTorch {torch.version} is installed, but {advice}", FAILED)
    return torch


def built_versions() -> list[str]:
    """The releases of PyTorch for which this installation has a LibTorch module."""
    files = sorted((PACKAGE / "bin").glob(f"{_PREFIX}*{_SUFFIX}"))
    return [file.name[len(_PREFIX) : -len(_SUFFIX)] for file in files if file.exists()]


def library_for(torch: PyTorch | None) -> str:
    """The file name of the LibTorch module for `torch`. Empty if there is none.

    LibTorch has no stable ABI. A module that does not use CUDA suits any variant of its release.
    """
    if torch is None or os.environ.get(LIBRARY_VARIABLE) == "":
        return ""
    suitable = [v for v in (torch.version, torch.version.split("+")[0]) if v in built_versions()]
    return f"{_PREFIX}{suitable[0]}{_SUFFIX}" if suitable else ""


def learner_environment() -> dict[str, str]:
    """The variables that tell a learner how to run the layers that the fused MLP cannot."""
    torch = find_pytorch()
    library = library_for(torch)
    variables = {**os.environ, LIBRARY_VARIABLE: library, "ROLLPACK_PYTHON": sys.executable}
    if torch is None or not library:
        return variables
    # NVRTC loads a helper library by name, which lives in the folder of one of NVIDIA's wheels.
    folders = [torch.root / "lib", *sorted(torch.root.parent.glob("nvidia/*/lib"))]
    paths = [*map(str, folders), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return variables | {"LD_LIBRARY_PATH": os.pathsep.join(paths)}

"""Imports the functions and classes that a configuration names."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from rollpack._envs.errors import UnusableError


def import_user_module(key: str, module: str) -> ModuleType:
    """Imports a module from the working folder or from PYTHONPATH. `key` is for errors."""
    if not all(part.isidentifier() for part in module.split(".")):
        raise UnusableError(
            f"{key}: {module!r} is not a module's name, such as my_env or envs.maze"
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        hint = "; leave out .py" if module.endswith(".py") else ""
        raise UnusableError(
            f"{key}: there is no module {module!r} in this folder or on PYTHONPATH{hint}"
        ) from None


def find_callable(key: str, module: str, path: str) -> Callable[..., Any]:
    """Imports `module`, and returns its function or class at the dotted `path`."""
    found: Any = import_user_module(key, module)
    for name in path.split("."):
        found = getattr(found, name, None)
    if not callable(found):
        raise UnusableError(f"{key}: {module} has no function or class {path!r}")
    return found  # type: ignore[no-any-return]

"""From `env.name` to environments."""

import functools
import importlib
import inspect
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from rollpack._envs.errors import UnusableError
from rollpack._envs.group import Source


def _adapter(name: str, package: str, extra: str) -> ModuleType:
    try:
        importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise UnusableError(f"env.name: {error}; pip install 'rollpack[{extra}]' adds it") from None
    return importlib.import_module(f"rollpack._envs.{name}")


def _import_own(module: str, name: str, is_own_choice: bool) -> ModuleType:
    if not is_own_choice:
        raise UnusableError(
            f"env.name {name!r} imports a module, which only this command may ask for; "
            f"if you trust it, add env.name={name}"
        )
    if not all(part.isidentifier() for part in module.split(".")):
        raise UnusableError(
            f"env.name: {module!r} is not a module's name, such as my_env or envs.maze"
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
            f"env.name: there is no module {module!r} in this folder or on PYTHONPATH{hint}"
        ) from None


def _factory(module: ModuleType, path: str, kwargs: dict[str, Any]) -> Callable[[int], Any]:
    """A function of the number of environments that are wanted."""
    factory: Any = module
    for key in path.split("."):
        factory = getattr(factory, key, None)
    if not callable(factory):
        raise UnusableError(f"env.name: {module.__name__} has no function or class {path!r}")
    signature = inspect.signature(factory)
    takes_count = "num_envs" in signature.parameters

    def arguments(count: int) -> dict[str, Any]:
        return {"num_envs": count, **kwargs} if takes_count else kwargs

    try:
        signature.bind(**arguments(1))
    except TypeError as error:
        raise UnusableError(f"env.kwargs: {path}{signature}: {error}") from None
    return lambda count: factory(**arguments(count))


@functools.cache
def find(name: str, kwargs_toml: str, is_own_choice: bool, flat: bool) -> Source:
    """`flat` asks for an observation that is one array."""
    kwargs = tomllib.loads(kwargs_toml)
    match name.split(":"):
        case ["spiel", *_]:
            game = name.removeprefix("spiel:")
            source = _adapter("spiel", "pyspiel", "spiel").spiel_source(game, kwargs)
        case ["gym", *modules, gym_id] if len(modules) < 2:
            mode = kwargs.get("vectorization_mode", "vector_entry_point")
            if gym_id.startswith("ALE/") and mode == "vector_entry_point":
                _adapter("gym", "gymnasium", "atari")
                source = _adapter("atari", "ale_py", "atari").atari_source(gym_id, kwargs, flat)
            else:
                gym = _adapter("gym", "gymnasium", "gym")
                for module in modules:
                    _import_own(module, name, is_own_choice)
                source = gym.gym_source(gym.registered(gym_id, kwargs), flat)
        case ["py", module, path]:
            gym = _adapter("gym", "gymnasium", "gym")
            factory = _factory(_import_own(module, name, is_own_choice), path, kwargs)
            source = gym.gym_source(factory, flat)
        case _:
            raise UnusableError(
                f"env.name: got {name!r}, expected gym:ID, spiel:GAME or py:MODULE:FACTORY"
            )
    assert isinstance(source, Source)
    return source

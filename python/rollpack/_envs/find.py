"""Resolves `env.name` to a source of environments."""

import dataclasses
import importlib
import inspect
import os
import random
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from rollpack import _toml
from rollpack._envs import video
from rollpack._envs.adapters import Adapters
from rollpack._envs.errors import PULSE, UnusableError
from rollpack._envs.group import Source, Use
from rollpack._run.pulse import Call
from rollpack._user_code import find_callable, import_user_module

_RENDERING = {"render_mode": "rgb_array"} if video.PATH else {}


def import_support(name: str, package: str, extra: str, key: str = "env.name") -> ModuleType:
    try:
        importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise UnusableError(f"{key}: {error}; pip install 'rollpack[{extra}]' adds it") from None
    return importlib.import_module(f"rollpack._envs.{name}")


def _check_may_import(name: str, is_from_command_line: bool) -> None:
    if not is_from_command_line:
        raise UnusableError(
            f"env.name {name!r} imports a module, which only this command may ask for; "
            f"if you trust it, add env.name={name}"
        )


def _factory(
    module: str, path: str, kwargs: dict[str, Any], role: str
) -> Callable[[int, int], Any]:
    """Finds the user's factory, and wraps it as `gym.Factory` describes."""
    factory = find_callable("env.name", module, path)
    signature = inspect.signature(factory)
    takes_any = any(one.kind == one.VAR_KEYWORD for one in signature.parameters.values())
    if takes_any or "render_mode" in signature.parameters:
        kwargs = kwargs | _RENDERING

    def arguments(count: int, index: int) -> dict[str, Any]:
        offered = {"num_envs": count, "index": index, "role": role}
        return {
            name: value for name, value in offered.items() if name in signature.parameters
        } | kwargs

    try:
        signature.bind(**arguments(1, 0))
    except TypeError as error:
        raise UnusableError(f"env.kwargs: {path}{signature}: {error}") from None
    return lambda count, index: factory(**arguments(count, index))


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


# The seeds of forked workers, such as an AsyncVectorEnv's. Parent and child both draw the next one.
_worker_seeds = random.Random()


def seed_forked_workers() -> None:
    """Call it once, in an actor's process."""
    os.register_at_fork(
        after_in_parent=lambda: _worker_seeds.getrandbits(63),
        after_in_child=lambda: _seed(_worker_seeds.getrandbits(63)),
    )


def _seed_global_generators(use: Use) -> None:
    """Older environments draw from these. An evaluation beside training leaves them alone."""
    if threading.current_thread() is threading.main_thread():
        _seed(use.first_seed)
        _worker_seeds.seed(f"workers of {use.first_seed}")


def find(
    name: str,
    kwargs_toml: str,
    is_from_command_line: bool,
    use: Use,
    adapters_toml: str = "",
    wrappers_are_from_command_line: bool = False,
) -> Source:
    """Returns the source that `name` stands for, for one session.

    A name that imports a module is allowed only if it is from this process's command line.
    python/bindings/service/actor.cc calls this function by name.
    """
    PULSE.begin(name, use.timeout)
    _seed_global_generators(use)
    adapters = use.calls.run(
        Call.START, Adapters.read, adapters_toml, wrappers_are_from_command_line
    )
    use = dataclasses.replace(use, ignore=adapters.ignore)
    kwargs = _toml.loads(kwargs_toml)
    source = use.calls.run(Call.START, _source, name, kwargs, is_from_command_line, use, adapters)
    return source.watched(use.calls)


def _source(
    name: str, kwargs: dict[str, Any], is_from_command_line: bool, use: Use, adapters: Adapters
) -> Source:
    match name.split(":"):
        case ["spiel", *_]:
            if adapters.wrappers or adapters.ignore:
                raise UnusableError("env.wrappers and env.ignore are not for OpenSpiel's games")
            game = name.removeprefix("spiel:")
            source = import_support("spiel", "pyspiel", "spiel").spiel_source(game, kwargs)
        case ["gym", *modules, gym_id] if len(modules) < 2:
            mode = kwargs.get("vectorization_mode", "vector_entry_point")
            if gym_id.startswith("ALE/") and mode == "vector_entry_point" and not adapters.wrappers:
                import_support("gym", "gymnasium", "atari")
                source = import_support("atari", "ale_py", "atari").atari_source(
                    gym_id, kwargs, use
                )
            else:
                gym = import_support("gym", "gymnasium", "gym")
                for module in modules:
                    _check_may_import(name, is_from_command_line)
                    import_user_module("env.name", module)
                prefers_vector = not adapters.wrappers and not _RENDERING
                factory = gym.registered(gym_id, kwargs | _RENDERING, prefers_vector)
                source = gym.gym_source(adapters.around(factory), use)
        case ["py", module, path] | ["zoo", module, path]:
            gym = import_support("gym", "gymnasium", "gym")
            _check_may_import(name, is_from_command_line)
            factory = _factory(module, path, kwargs, use.role)
            _seed_global_generators(use)  # The module may have imported PyTorch.
            source = gym.gym_source(adapters.around(factory), use)
        case ["zoo", module]:
            import_support("gym", "pettingzoo", "zoo")
            _check_may_import(name, is_from_command_line)
            is_parallel = hasattr(import_user_module("env.name", module), "parallel_env")
            path = "parallel_env" if is_parallel else "env"
            return _source(f"{name}:{path}", kwargs, is_from_command_line, use, adapters)
        case _:
            raise UnusableError(
                f"env.name: got {name!r}, expected gym:ID, spiel:GAME, zoo:MODULE or "
                "py:MODULE:FACTORY"
            )
    assert isinstance(source, Source)
    return source

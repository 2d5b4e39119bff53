"""Reads `env.wrappers` and `env.ignore`, which adapt an environment to the learner."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from rollpack import _toml
from rollpack._envs.errors import UnusableError
from rollpack._user_code import find_callable

# A learner may ask any actor for these, as they only change what the environment returns.
_TRUSTED_MODULES = ("gymnasium.wrappers", "gymnasium.wrappers.vector")
_WRITES_FILES = "RecordVideo"


def _wrapper(entry: Any, is_from_command_line: bool) -> Callable[[Any], Any]:
    table = dict(entry) if isinstance(entry, dict) else {"name": entry}
    name, kwargs = table.pop("name", None), table.pop("kwargs", {})
    if table or not isinstance(name, str) or name.count(":") != 1 or not isinstance(kwargs, dict):
        raise UnusableError(
            f'env.wrappers: got {entry!r}, expected "MODULE:CLASS", or a table of name and kwargs'
        )
    module, path = name.split(":")
    is_trusted = module in _TRUSTED_MODULES and path.isalnum() and path != _WRITES_FILES
    if not is_trusted and not is_from_command_line:
        raise UnusableError(
            f"env.wrappers has {name!r}, which only this command may ask for; if you trust the "
            "run's env.wrappers, repeat them on this command line"
        )
    wrapper = find_callable("env.wrappers", module, path)
    try:
        inspect.signature(wrapper).bind(None, **kwargs)
    except TypeError as error:
        raise UnusableError(f"env.wrappers: {name}: {error}") from None
    return lambda env: wrapper(env, **kwargs)


class Adapters(NamedTuple):
    wrappers: list[Callable[[Any], Any]]  # From the inside out.
    ignore: list[str]

    @classmethod
    def read(cls, toml: str, wrappers_are_from_command_line: bool) -> "Adapters":
        table = _toml.loads(toml)
        wrappers = [
            _wrapper(one, wrappers_are_from_command_line) for one in table.get("wrappers", [])
        ]
        return cls(wrappers, [str(key) for key in table.get("ignore", [])])

    def around(self, factory: Callable[[int, int], Any]) -> Callable[[int, int], Any]:
        """A factory that wraps what `factory` makes."""

        def make(count: int, index: int) -> Any:
            env = factory(count, index)
            for wrap in self.wrappers:
                env = wrap(env)
            return env

        return make

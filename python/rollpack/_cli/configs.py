"""Finds configurations, and has C++ resolve them."""

import json
from pathlib import Path
from typing import NamedTuple

from rollpack import _programs as programs
from rollpack._programs import CommandError


class Resolved(NamedTuple):
    """A run's configuration with every key. The strings are TOML."""

    toml: str
    env: str
    env_name: str
    actors: int

    @property
    def naming_env(self) -> str:
        """The argument that lets an actor import the environment's module."""
        return f"env.name={self.env_name}"


def find_config(name: str) -> Path:
    """A file of that name, or else a preset."""
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    programs.installed("rollpack-config")
    presets = {path.stem: path for path in (programs.PACKAGE / "configs").glob("*.toml")}
    if name not in presets:
        known = ", ".join(sorted(presets))
        raise CommandError(f"{name!r} is neither a file nor a preset; the presets are: {known}")
    return presets[name]


def resolve(path: Path, overrides: list[str]) -> Resolved:
    """Raises if it is wrong."""
    return Resolved(**json.loads(programs.output_of("config", [str(path), *overrides])))

"""Finds configurations, and has C++ resolve them."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from rollpack._run import programs
from rollpack._run.programs import CommandError


class Resolved(NamedTuple):
    """A run's configuration with every key filled in. `toml` and `env` are TOML text."""

    toml: str
    env: str
    env_imports: list[str]  # The overrides that name what the environment imports.
    network: str  # The model.type, if it names the user's own network.
    actors: int  # Of each rank.
    learners: int
    timeout_seconds: float
    algorithm: str
    unused_keys: list[str]  # The keys that the algorithm does not read.

    @property
    def env_overrides(self) -> list[str]:
        """The arguments that let an actor import the environment's modules."""
        return [os.fsdecode(override.encode()) for override in self.env_imports]

    def unused(self, overrides: list[str]) -> list[str]:
        """The keys, or whole sections, that `overrides` set to no effect."""
        keys = (override.partition("=")[0].strip() for override in overrides)
        sections = {key.partition(".")[0] for key in self.unused_keys} - {
            "learner",
            "model",
            self.algorithm,
        }
        return [key for key in keys if key in self.unused_keys or key in sections]


def find_config(name: str) -> Path:
    """The file called `name` if there is one, and otherwise the preset of that name."""
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    programs.installed("rollpack-config")
    presets = {path.stem: path for path in (programs.PACKAGE / "configs").glob("*.toml")}
    if name not in presets:
        known = ", ".join(sorted(presets))
        raise CommandError(f"{name!r} is neither a file nor a preset; the presets are: {known}")
    return presets[name]


def resolve(path: Path, overrides: list[str]) -> Resolved:
    """Applies the overrides and defaults. Raises CommandError if the configuration is invalid."""
    return Resolved(**json.loads(programs.output_of("config", [str(path), *overrides])))

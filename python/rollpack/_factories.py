"""The factories that `rollpack.train` was given, as `env` and `model`, in the processes of its run.

They come through a file that only those processes are told of, and never through a socket.
"""

import functools
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from rollpack._envs.errors import UnusableError

VARIABLE = "ROLLPACK_FACTORIES"  # The file's path. It holds a sys.path, and each pickled factory.
KEYS = {"env": "env.name", "model": "model.type"}


@functools.cache
def __getattr__(name: str) -> Any:
    if name not in KEYS:
        raise AttributeError(name)
    folders, factories = [], {}
    if path := os.environ.get(VARIABLE):
        folders, factories = pickle.loads(Path(path).read_bytes())
    if name not in factories:
        raise UnusableError(
            f"{KEYS[name]}: the run's factory was passed to rollpack.train as {name}=; pass it "
            f"again, or name it as {KEYS[name]}=py:MODULE:FACTORY"
        )
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    return pickle.loads(factories[name])

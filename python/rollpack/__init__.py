"""rollpack: a replay buffer and a reinforcement-learning experience pipeline."""

import importlib

from rollpack._version import __version__ as __version__

TYPE_CHECKING = False  # As typing's, which is slow to import.
if TYPE_CHECKING:
    from rollpack import sb3 as sb3
    from rollpack import torchrl as torchrl
    from rollpack._batch import Batch
    from rollpack._block import Block
    from rollpack._buffer import ReplayBuffer
    from rollpack._client import Client
    from rollpack._options import (
        ClosedError,
        Epochs,
        Field,
        Fifo,
        Hindsight,
        NStep,
        Prioritized,
        RateLimit,
        Recent,
        Rollout,
        Sequence,
        Uniform,
    )
    from rollpack._replay.mix import Mix
    from rollpack._replay.to_device import to_device
    from rollpack._runs import load_policy
    from rollpack._search import SearchResult, search
    from rollpack._server import Server
    from rollpack._train import Run, train

__all__ = [
    "Batch",
    "Block",
    "Client",
    "ClosedError",
    "Epochs",
    "Field",
    "Fifo",
    "Hindsight",
    "Mix",
    "NStep",
    "Prioritized",
    "RateLimit",
    "Recent",
    "ReplayBuffer",
    "Rollout",
    "Run",
    "SearchResult",
    "Sequence",
    "Server",
    "Uniform",
    "load_policy",
    "search",
    "to_device",
    "train",
]

_MODULES = {
    "Batch": "_batch",
    "Block": "_block",
    "Client": "_client",
    "Mix": "_replay.mix",
    "ReplayBuffer": "_buffer",
    "Run": "_train",
    "SearchResult": "_search",
    "Server": "_server",
    "load_policy": "_runs",
    "search": "_search",
    "to_device": "_replay.to_device",
    "train": "_train",
}
_ADAPTERS = ("sb3", "torchrl")  # Each needs its library, so `import *` must not bring it.


def _import_core() -> object:
    try:
        return importlib.import_module("rollpack._core")
    except ModuleNotFoundError as error:
        if error.name != "rollpack._core":
            raise
        raise ImportError("rollpack's C++ module is not built yet; run scripts/setup") from None


def __getattr__(name: str) -> object:
    """Imports a name at its first use, so that the command can handle Ctrl-C before NumPy loads."""
    if name in _ADAPTERS:
        return importlib.import_module(f"rollpack.{name}")
    if name == "_core":
        return _import_core()
    if name not in __all__:
        raise AttributeError(f"module 'rollpack' has no attribute {name!r}")
    value = getattr(importlib.import_module(f"rollpack.{_MODULES.get(name, '_options')}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

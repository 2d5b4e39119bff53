"""rollpack: a replay buffer and a reinforcement-learning experience pipeline."""

from rollpack._batch import Batch
from rollpack._block import Block
from rollpack._buffer import ReplayBuffer
from rollpack._client import Client
from rollpack._options import (
    ClosedError,
    Field,
    Fifo,
    NStep,
    Prioritized,
    RateLimit,
    Rollout,
    Sequence,
    Uniform,
)
from rollpack._runs import load_policy
from rollpack._server import Server

__all__ = [
    "Batch",
    "Block",
    "Client",
    "ClosedError",
    "Field",
    "Fifo",
    "NStep",
    "Prioritized",
    "RateLimit",
    "ReplayBuffer",
    "Rollout",
    "Sequence",
    "Server",
    "Uniform",
    "load_policy",
]

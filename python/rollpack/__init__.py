"""rollpack: a replay buffer and a reinforcement-learning experience pipeline."""

from rollpack._batch import Batch
from rollpack._block import Block
from rollpack._buffer import ReplayBuffer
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

__all__ = [
    "Batch",
    "Block",
    "ClosedError",
    "Field",
    "Fifo",
    "NStep",
    "Prioritized",
    "RateLimit",
    "ReplayBuffer",
    "Rollout",
    "Sequence",
    "Uniform",
    "load_policy",
]

"""What an environment declares to a server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollpack._options import Field


@dataclass(frozen=True)
class EnvSpec:
    """Mirrors the C++ struct in schema/include/rollpack/env_spec.h, which describes each member."""

    fields: dict[str, Field]
    actions: int
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    longest_episode: int = 0
    layout: str = ""
    action_layout: str = ""
    choices: Sequence[int] = ()
    agents: int = 1


def row_type(fields: Mapping[str, Field]) -> np.dtype[Any]:
    """The NumPy structured dtype of a packed row. uint16 stands for bfloat16."""
    return np.dtype(
        [(name, f.dtype.replace("bfloat16", "uint16"), f.shape) for name, f in fields.items()]
    )

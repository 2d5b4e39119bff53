"""Gymnasium's autoreset modes, which its release 1.0 does not name yet."""

import enum
from typing import Any

from gymnasium import vector

_NAMED = getattr(vector, "AutoresetMode", None)
_VALUES = {"NEXT_STEP": "NextStep", "SAME_STEP": "SameStep", "DISABLED": "Disabled"}
AutoresetMode: Any = _NAMED or enum.Enum("AutoresetMode", _VALUES)


def declared_mode(env: Any) -> Any:
    """A vector environment's mode, or None if the environment does not say."""
    declared = env.metadata.get("autoreset_mode")
    # Environments may share their metadata, so an attribute of their own is more reliable.
    if isinstance(env.unwrapped, vector.SyncVectorEnv | vector.AsyncVectorEnv):
        declared = vars(env.unwrapped).get("autoreset_mode", declared)
    if declared is None and not _NAMED and type(env.unwrapped).__module__.startswith("gymnasium."):
        return AutoresetMode.NEXT_STEP  # The only mode of Gymnasium 1.0's own environments.
    return declared

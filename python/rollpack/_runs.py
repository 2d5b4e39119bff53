"""Finds and loads the policy that a run has saved."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollpack._arrays.target import import_torch


def policy_file(run: str | os.PathLike[str]) -> Path:
    """The path of a run folder's policy file, or `run` itself if it names a file."""
    path = Path(run).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no run or policy at {str(path)!r}")
    if path.is_dir() and not (path / "policy.safetensors").exists():
        raise FileNotFoundError(
            f"{str(path)!r} has no policy.safetensors; a run writes one with each checkpoint"
        )
    return path / "policy.safetensors" if path.is_dir() else path


def load_policy(run: str | os.PathLike[str], model: Callable[..., Any] | None = None) -> Any:
    """Loads the newest policy of a run, as a `torch.nn.Module` on the CPU.

    `run` is a run folder, a policy file or a checkpoint. The run may still be training.
    `model` is the factory of the run's network, if that network is your own.

    `policy(obs, action_mask=None)` returns action probabilities (one-hot for dqn), or the mean of a
    continuous action. The policy normalizes observations as the run did. Its weights are frozen
    until `requires_grad_()` is called. A policy with memory also takes and returns a `state`.
    """
    path = policy_file(run)
    import_torch()
    from rollpack._policy import build_policy, read_saved  # noqa: PLC0415 (PyTorch is optional)

    return build_policy(path, *read_saved(path), model)

"""What a run leaves behind."""

import os
from pathlib import Path
from typing import Any

from rollpack._target import import_torch


def policy_file(run: str | os.PathLike[str]) -> Path:
    """The policy of a run folder, or the file that was named."""
    path = Path(run).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no run or policy at {str(path)!r}")
    if path.is_dir() and not (path / "policy.safetensors").exists():
        raise FileNotFoundError(
            f"{str(path)!r} has no policy.safetensors; a run writes one with each checkpoint"
        )
    return path / "policy.safetensors" if path.is_dir() else path


def load_policy(run: str | os.PathLike[str]) -> Any:
    """The newest policy of a run, which may be live, as a `torch.nn.Module` on the CPU.

    `policy(obs, action_mask=None)` gives action probabilities (one-hot for dqn), or a continuous
    action's mean. It normalizes observations as the run did. `run` may also be a policy file or a
    checkpoint. Its weights need no gradient until `requires_grad_()` is called.
    """
    path = policy_file(run)
    import_torch()
    from rollpack._policy import read_policy  # noqa: PLC0415 (PyTorch is optional)

    return read_policy(path)

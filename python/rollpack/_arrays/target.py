"""The device and framework of output arrays. PyTorch is imported only if it is needed."""

import functools
import importlib
import re
from collections.abc import Callable
from typing import Any, Literal

Framework = Literal["numpy", "torch", "jax"]


def import_torch() -> Any:
    """Imports PyTorch, or raises an error that says why it is needed."""
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "arrays on a device, and policies, need PyTorch: install torch, or leave device= out",
            name="torch",
        ) from error


def _jax_device(device: Any) -> Any:
    """A `jax.Device` for a name such as "cuda:1". None stands for JAX's default."""
    jax = importlib.import_module("jax")
    if device in (None, "auto") or isinstance(device, jax.Device):
        return None if device == "auto" else device
    platform, _, index = str(device).partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (IndexError, RuntimeError, ValueError) as error:
        raise ValueError(f"device: JAX has no {device!r} ({error})") from None


class Target:
    """Resolves the `device` and `framework` arguments.

    Arrays are NumPy if no device is named and PyTorch otherwise, unless `framework` says which.
    """

    def __init__(self, device: object, framework: Framework | None) -> None:
        if framework not in (None, "numpy", "torch", "jax"):
            raise ValueError(f'framework: got {framework!r}, expected "numpy", "torch" or "jax"')
        # JAX moves the batches itself, so they are made on the host.
        self.is_jax, self.jax_device = framework == "jax", None
        if self.is_jax:
            self.jax_device, device = _jax_device(device), None
        self.is_torch = framework == "torch" if framework else device is not None
        self.device = "cpu" if device is None or str(device) == "cpu:0" else str(device)
        if not self.is_torch and self.device != "cpu":
            raise ValueError(f"framework: NumPy arrays cannot live on {self.device!r}")
        cuda = import_torch().cuda if self.is_torch else None
        if cuda is not None and self.device in ("auto", "cuda"):
            if cuda.is_available():
                self.device = f"cuda:{cuda.current_device()}"
            elif self.device == "auto":
                self.device = "cpu"
        if cuda is not None and self.device != "cpu":
            if not re.fullmatch(r"cuda(:[0-9]+)?", self.device):
                raise ValueError(f"device: got {self.device!r}, expected cpu, cuda, cuda:N or auto")
            if not cuda.is_available():
                raise ValueError(f"cannot use {self.device!r}: PyTorch finds no GPU")
        # Returns the handle of the calling thread's current CUDA stream, or 0 on the CPU.
        self.stream: Callable[[], int] = int
        if self.device != "cpu":
            # torch.cuda.current_stream builds a Python object, which takes as long as sampling a
            # small batch.
            raw = import_torch()._C._cuda_getCurrentRawStream
            self.stream = functools.partial(raw, int(self.device.removeprefix("cuda:")))

    def arguments(self) -> dict[str, Any]:
        """A `device` and a `framework` that give this target again, and that can be pickled."""
        if self.is_jax:
            own = self.jax_device
            return {"device": own and f"{own.platform}:{own.id}", "framework": "jax"}
        return {"device": self.device, "framework": "torch" if self.is_torch else "numpy"}

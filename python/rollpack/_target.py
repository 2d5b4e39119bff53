"""Where arrays go, and as what. PyTorch is imported only if it is asked for."""

import importlib
from typing import Any, Literal

Framework = Literal["numpy", "torch"]


def import_torch() -> Any:
    """The PyTorch that the user has."""
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "arrays on a device are PyTorch tensors: install torch, or leave device= out",
            name="torch",
        ) from error


class Target:
    """NumPy when no device is named, and PyTorch when one is, unless `framework` says otherwise."""

    def __init__(self, device: object, framework: Framework | None) -> None:
        if framework not in (None, "numpy", "torch"):
            raise ValueError(f'framework: got {framework!r}, expected "numpy" or "torch"')
        self.is_torch = framework == "torch" if framework else device is not None
        self.device = "cpu" if device is None or str(device) == "cpu:0" else str(device)
        if not self.is_torch and self.device != "cpu":
            raise ValueError(f"framework: NumPy arrays cannot live on {self.device!r}")
        self._cuda = import_torch().cuda if self.is_torch else None
        if self._cuda is not None and self.device in ("auto", "cuda"):
            if self._cuda.is_available():
                self.device = f"cuda:{self._cuda.current_device()}"
            elif self.device == "auto":
                self.device = "cpu"
        if self._cuda is not None and self.device != "cpu":
            if not self.device.startswith("cuda"):
                raise ValueError(f"device: got {self.device!r}, expected cpu, cuda, cuda:N or auto")
            if not self._cuda.is_available():
                raise ValueError(f"cannot use {self.device!r}: PyTorch finds no GPU")

    def stream(self) -> int:
        """The handle of the calling thread's current stream."""
        if self._cuda is None or self.device == "cpu":
            return 0
        return int(self._cuda.current_stream(self.device).cuda_stream)

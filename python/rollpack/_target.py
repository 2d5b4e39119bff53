"""Where arrays go, and as what. PyTorch is imported only if it is asked for."""

import functools
import importlib
import re
from collections.abc import Callable
from typing import Any, Literal

Framework = Literal["numpy", "torch"]


def import_torch() -> Any:
    """The PyTorch that the user has."""
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "arrays on a device, and policies, need PyTorch: install torch, or leave device= out",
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
        # Gives the handle of the calling thread's current stream.
        self.stream: Callable[[], int] = int
        if self.device != "cpu":
            # torch.cuda.current_stream makes an object, which takes as long as a small sample.
            raw = import_torch()._C._cuda_getCurrentRawStream
            self.stream = functools.partial(raw, int(self.device.removeprefix("cuda:")))

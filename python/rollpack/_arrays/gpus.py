"""Sharing a GPU with PyTorch, which has a CUDA runtime and an allocator of its own."""

import functools
import sys
import warnings
from typing import Any

from rollpack import _core
from rollpack._arrays.target import Framework, Target, import_torch


@functools.cache
def open_gpu(name: str) -> _core.Device | str:
    """Opens the GPU, or returns the reason why rollpack cannot use it (PyTorch still may)."""
    try:
        return _core.Device(name)
    except ValueError as error:
        return str(error)


def buffer_target(device: object, framework: Framework | None) -> Target:
    """Where a buffer's batches go. "auto" means the CPU if only PyTorch can use the GPU."""
    target = Target(device, framework)
    if target.device == "cpu":
        return target
    if str(device) == "auto" and isinstance(reason := open_gpu(target.device), str):
        warnings.warn(f'device="auto" is the CPU: {reason}', RuntimeWarning, stacklevel=3)
        return Target("cpu", framework)
    _extend_record_stream()
    return target


def gpu_in_use() -> str | None:
    """A GPU on which PyTorch already has a context, preferring the current GPU; or None."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    indices = torch.cuda.current_device(), *range(torch.cuda.device_count())
    return next((f"cuda:{i}" for i in indices if torch._C._cuda_hasPrimaryContext(i)), None)


def release_torch_cache(target: Target) -> bool:
    """Releases the GPU memory in PyTorch's cache. Returns whether any was released."""
    if target.device == "cpu":
        return False
    cuda = import_torch().cuda
    before = cuda.memory_reserved(target.device)
    cuda.empty_cache()
    return bool(cuda.memory_reserved(target.device) < before)


@functools.cache
def _extend_record_stream() -> None:
    """Makes `Tensor.record_stream` keep a batch's memory until the given stream has read it.

    PyTorch's own method silently ignores memory that PyTorch did not allocate. The method is
    wrapped on the class, so that any view of a batch's arrays is covered.
    """
    torch = import_torch()
    original = torch.Tensor.record_stream

    @functools.wraps(original)
    def record_stream(tensor: Any, s: Any) -> None:
        original(tensor, s)
        try:
            batch = _core.Batch.at(tensor.data_ptr())
        except RuntimeError:  # Sparse and traced tensors have no address.
            return
        if batch is None or s.device != tensor.device:
            return
        if not torch.cuda.is_current_stream_capturing():
            stream = torch.cuda.Stream(
                stream_id=s.stream_id, device_index=s.device_index, device_type=s.device_type
            )
            batch.use_on(stream.cuda_stream)

    torch.Tensor.record_stream = record_stream

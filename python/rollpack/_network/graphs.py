"""Captures the learner's work, with a user's network in it, as a CUDA graph."""

import warnings
from collections.abc import Callable

import torch

from rollpack._network.stage import on_stream


class NotCapturableError(Exception):
    """The work has to run eagerly."""


def _set_waits(mode: str) -> None:
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls this setting a prototype.
        torch.cuda.set_sync_debug_mode(mode)


def capture(device: str, stream: int, attempt: Callable[[], str]) -> Callable[[], None]:
    """Returns a function that replays the work. `attempt` queues it, and returns its error."""
    context, graph = on_stream(device, stream), torch.cuda.CUDAGraph()
    with context:
        # A failed capture can leave PyTorch unusable, so the warm-up looks for the usual cause.
        _set_waits("error")
        try:
            error = attempt() or attempt()
        finally:
            _set_waits("default")
        torch.cuda.current_stream().synchronize()
        if not error:
            torch.cuda.empty_cache()  # The graph has a pool of its own.
            graph.capture_begin(capture_error_mode="thread_local")
            error = attempt()
            try:
                graph.capture_end()
            except RuntimeError as failure:
                error = error or str(failure)
    if error:
        raise NotCapturableError(error)

    def replay() -> None:
        with context:
            graph.replay()

    return replay

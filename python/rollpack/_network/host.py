"""What the C++ learner asks of Python for networks in PyTorch (python/bindings/learner)."""

import json
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

from rollpack._arrays.convert import Array
from rollpack._envs.errors import UnusableError
from rollpack._network import graphs
from rollpack._network.encoder import Encoder, EncoderError
from rollpack._network.layer_stage import LayerStage
from rollpack._network.stage import Parameter, Stage
from rollpack._ranks.watchdog import RankError
from rollpack._service.env_spec import EnvSpec
from rollpack._user_code import find_callable

_shown: set[str] = set()


def report(error: BaseException) -> tuple[str, str]:
    """Returns the kind of error ("usage", "memory", "rank" or "other"), and a one-line message.

    If the user's own code raised the error, also shows the traceback, once.
    """
    text = " ".join(str(error).split()).encode(errors="backslashreplace").decode()
    if isinstance(error, UnusableError):
        return "usage", text
    if isinstance(error, RankError):
        return "rank", text
    if isinstance(error, EncoderError):
        return "usage", f"model.type: {text}"
    if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in text:
        return "memory", "PyTorch is out of memory"
    trace = "".join(traceback.format_exception(error))
    if not Host.is_capturing and trace not in _shown:
        _shown.add(trace)
        print(trace, end="", file=sys.stderr, flush=True)
    return "other", f"the network raised {type(error).__name__}: {text}"


class Host:
    """`name` is the model.type, as py:MODULE:FACTORY, that the command line gives, or empty."""

    is_capturing = False  # An error then means only that the network has to run eagerly.

    def __init__(self, name: str) -> None:
        self._name = name
        self._make: Callable[[], Encoder]
        self._runs_eagerly = False

    def prepare(
        self, device: str, threads: int, tf32: bool, deterministic: bool, gpu_gb: float
    ) -> None:
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
        torch.backends.cudnn.deterministic = deterministic
        if deterministic:
            torch.use_deterministic_algorithms(True, warn_only=True)
        if device == "cpu":
            return
        if not torch.cuda.is_available():
            raise UnusableError(f"PyTorch {torch.__version__} cannot use {device}")
        if gpu_gb:
            share = gpu_gb * 1e9 / torch.cuda.get_device_properties(device).total_memory
            torch.cuda.set_per_process_memory_fraction(min(share, 1.0), device)

    def describe(
        self, env: EnvSpec, seed: int
    ) -> tuple[int, list[tuple[str, list[int], bool]], Array]:
        """Returns the members of a C++ UserEncoder."""
        factory = find_callable("model.type", *self._name.split(":")[1:])
        self._make = lambda: Encoder(factory, env.fields["obs"], env.layout, seed)
        encoder = self._make()
        torch.manual_seed(seed)  # For dropout and the like.
        if not getattr(encoder.network, "capturable", True):
            self._runs_eagerly = True
        arrays = {name: encoder.array(name) for name in encoder.array_names}
        values = [array.detach().float().flatten() for array in arrays.values()]
        return (
            encoder.features,
            [(name, list(array.shape), array.requires_grad) for name, array in arrays.items()],
            torch.cat([torch.empty(0), *values]).numpy(),
        )

    def create_stage(
        self, text: str, bounds: tuple[int, int, int], parameters: list[Parameter], *memory: Any
    ) -> Stage | LayerStage:
        model = json.loads(text)
        if model["layers"][-1]["type"] == "user":
            return Stage(self._make(), model, parameters, *memory)
        return LayerStage(model, bounds, parameters, *memory)

    def capture(
        self, device: str, stream: int, attempt: Callable[[], str]
    ) -> Callable[[], None] | None:
        """As `graphs.capture`, but returns None if the work has to run eagerly."""
        if self._runs_eagerly:
            return None
        Host.is_capturing = True
        try:
            return graphs.capture(device, stream, attempt)
        except graphs.NotCapturableError as error:
            self._runs_eagerly = True
            print(
                f"warning: the network runs eagerly, as a CUDA graph cannot capture it: {error}",
                file=sys.stderr,
                flush=True,
            )
            return None
        finally:
            Host.is_capturing = False

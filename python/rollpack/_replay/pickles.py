"""A buffer's pickle, which holds the bytes of its file."""

import multiprocessing.context
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollpack._buffer import ReplayBuffer

_FIRST_SPAWNED_COPY = 1 << 63  # Forks number their copies from 1.


def state_of(buffer: "ReplayBuffer") -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        buffer.save(Path(folder, "buffer"))
        state: dict[str, Any] = {
            "file": Path(folder, "buffer").read_bytes(),
            "options": buffer._load_options,
        }
    # A copy for a new process, such as a DataLoader's worker, must draw as a forked copy does.
    if multiprocessing.context.get_spawning_popen() is not None:
        state["copy_number"] = _FIRST_SPAWNED_COPY + next(buffer._spawned_copies)
    return state | {
        "attributes": {k: v for k, v in vars(buffer).items() if k not in buffer._own_names}
    }


def restore(buffer: "ReplayBuffer", state: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "buffer").write_bytes(state["file"])
        buffer._load(Path(folder, "buffer"), **state["options"])
    if "copy_number" in state:
        buffer._core.diverge(state["copy_number"])
    vars(buffer).update(state["attributes"])

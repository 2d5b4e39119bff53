"""What the replay benchmark needs of any library's buffer."""

from collections.abc import Callable
from dataclasses import dataclass

from rollpack._arrays.convert import Array

Call = Callable[[], object]


@dataclass
class BufferSetup:
    """One library's buffer in one set-up, with the calls to time."""

    setup: str
    adds: list[Call]  # One for each step of the workload.
    # Takes a batch size and priorities. Samples a batch, and sets any priorities on its rows.
    sample: Callable[[int, Array | None], object]
    flush: Call = int  # Waits for what the buffer does in the background.
    only_size: int | None = None  # The batch size, if the buffer supports only one.
    fill: Call | None = None  # Fills the buffer, if repeating `adds` is not the way to.
    select: Call = int  # Applies the set-up's process-wide settings, before each round.

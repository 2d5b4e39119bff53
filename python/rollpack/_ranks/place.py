"""Finds a learner's place among the ranks of its run."""

import os
from typing import NamedTuple

from rollpack._run.programs import CommandError


class Place(NamedTuple):
    rank: int
    size: int
    local_rank: int
    ranks_on_machine: int  # That share this process's cores.
    spreads_actors: bool  # Whether all actors are given rank 0's address.
    store_file: str = ""  # Where the ranks meet. If it is empty, they meet at MASTER_ADDR.


def _number(name: str, least: int, most: int, default: int | None = None) -> int:
    text = os.environ.get(name, "" if default is None else str(default))
    if not text.isdecimal() or not least <= int(text) <= most:
        raise CommandError(f"{name}: got {text!r}, expected a number from {least} to {most}")
    return int(text)


def place_from_variables(count: int, with_actors: bool) -> Place | None:
    """The place that torchrun or srun has given this process, if it is one of several ranks.

    `count` is learner.count. A sweep may start unrelated runs with those programs. So Slurm's
    variables count only if `count` asks for several ranks, and for `rollpack train` so do
    torchrun's.
    """
    variables = os.environ
    if "RANK" in variables and "WORLD_SIZE" in variables and (count > 1 or not with_actors):
        size = _number("WORLD_SIZE", 1, 2**16)
        rank = _number("RANK", 0, size - 1)
        local_rank = _number("LOCAL_RANK", 0, size - 1, default=0)
        on_machine = _number("LOCAL_WORLD_SIZE", 1, size, default=1)
    elif count > 1 and "SLURM_STEP_NUM_TASKS" in variables:
        size = _number("SLURM_STEP_NUM_TASKS", 1, 2**16)
        rank = _number("SLURM_PROCID", 0, size - 1)
        # Slurm gives each task its own cores.
        local_rank, on_machine = _number("SLURM_LOCALID", 0, size - 1, default=0), 1
    else:
        return None
    if size == 1:
        return None
    if count not in (1, size, on_machine):
        raise CommandError(f"learner.count: is {count}, but {size} ranks were started")
    if not variables.get("MASTER_ADDR"):
        raise CommandError("MASTER_ADDR is not set; it must name rank 0's machine on every rank")
    _number("MASTER_PORT", 1, 65535)
    return Place(rank, size, local_rank, on_machine, spreads_actors=not with_actors)

"""A learner that Python hosts: for a user's network, in place of a LibTorch module, or as a rank.

    python -m rollpack._run.hosted MODEL_TYPE PLACE ARGUMENT ...

MODEL_TYPE names the user's network, and PLACE is a `Place` as JSON. Either may be empty. The
arguments are those of `rollpack-learner`.
"""

import json
import os
import sys

from rollpack._run import programs
from rollpack._run.pytorch import LIBRARY_VARIABLE, require_pytorch

try:
    require_pytorch("this model")
except programs.CommandError as missing:
    sys.exit(f"rollpack: {missing}")

from rollpack import _core
from rollpack._network.host import Host
from rollpack._ranks.group import Group
from rollpack._ranks.place import Place
from rollpack._ranks.watchdog import RankError


def main(network: str, place: str, *arguments: str) -> int:
    """Returns the exit status."""
    # The launcher reads the learner's own lines from stdout, so all other output goes to stderr.
    out = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        group = Group(Place(**json.loads(place))) if place else None
    except RankError as error:
        print(f"rollpack: {error}", file=sys.stderr, flush=True)
        os._exit(programs.FAILED)
    library = os.environ.get(LIBRARY_VARIABLE)
    status = _core.run_learner(
        [os.fsencode(argument) for argument in arguments],
        out,
        Host(network),
        bool(network),
        group,
        os.fsencode(programs.PACKAGE / "bin" / library) if library else None,
    )
    if group is not None:
        group.close(status)
    return status


sys.exit(main(*sys.argv[1:]))

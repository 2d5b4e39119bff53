"""How an environment's failures and warnings reach the launcher."""

import functools
import os
import sys
import traceback

from rollpack._run import pulse
from rollpack._run.programs import TRACEBACK_END, TRACEBACK_START

RESET_RESULT = ("obs", "info")
STEP_RESULT = ("obs", "reward", "terminated", "truncated", "info")
PULSE = pulse.Pulse(os.environ.get(pulse.PATH_VARIABLE))


class UnusableError(Exception):
    """The environment cannot be used as it is configured, so trying again would not help."""


class MisbehavedError(Exception):
    """The environment returned a value that its spaces do not allow."""


def check_result(method: str, result: object, names: tuple[str, ...]) -> None:
    """Raises unless an environment's method returned these values, the last of which is a dict."""
    if (
        isinstance(result, tuple | list)
        and len(result) == len(names)
        and hasattr(result[-1], "get")
    ):
        return
    got = f"{len(result)} values" if isinstance(result, tuple | list) else type(result).__name__
    raise UnusableError(
        f"{method} returned {got}, but must return ({', '.join(names)}), as Gymnasium's does; "
        "the package shimmy converts an environment of the old Gym"
    )


@functools.cache
def warn(text: str) -> None:
    """Has the launcher show a line to the user, once."""
    print(f"\n{pulse.NOTE_PREFIX}{text}", file=sys.stderr, flush=True)
    PULSE.count_note()


def report(error: BaseException) -> tuple[bool, str]:
    """Returns whether the error is a usage error, and a one-line message.

    If the environment's own code raised the error, also logs the traceback.
    python/bindings/service/actor.cc calls this function by name.
    """
    if isinstance(error, UnusableError | MisbehavedError):
        is_usage, line = isinstance(error, UnusableError), str(error)
    else:
        is_usage, line = False, f"the environment raised {type(error).__name__}: {error}"
        trace = "".join(traceback.format_exception(error))
        print(f"\n{TRACEBACK_START}\n{trace}{TRACEBACK_END}", file=sys.stderr)
    return is_usage, " ".join(line.split()).encode(errors="backslashreplace").decode()

"""How an environment's failures reach the launcher."""

import sys
import traceback

from rollpack._programs import TRACEBACK_END, TRACEBACK_START


class UnusableError(Exception):
    """The environment cannot be used as it is configured, so trying again would not help."""


class MisbehavedError(Exception):
    """The environment gave what its spaces do not allow."""


def report(error: BaseException) -> tuple[bool, str]:
    """Logs the traceback, if it says more. Returns whether usage was wrong, and one line."""
    if isinstance(error, UnusableError | MisbehavedError):
        is_usage, line = isinstance(error, UnusableError), str(error)
    else:
        is_usage, line = False, f"the environment raised {type(error).__name__}: {error}"
        trace = "".join(traceback.format_exception(error))
        print(f"\n{TRACEBACK_START}\n{trace}{TRACEBACK_END}", file=sys.stderr)
    return is_usage, " ".join(line.split()).encode(errors="backslashreplace").decode()

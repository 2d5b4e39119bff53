"""The `rollpack` command's entry point. It imports little, so that it handles Ctrl-C early."""

import io
import os
import signal
import sys


def main() -> int:
    """Returns the exit status."""
    # An import may turn KeyboardInterrupt into another error, and nothing needs cleaning up yet.
    handler = signal.signal(signal.SIGINT, lambda *_: os._exit(0))
    from rollpack._cli.commands import run_command  # noqa: PLC0415

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        signal.signal(signal.SIGINT, handler)
        return run_command()
    except KeyboardInterrupt:
        return 0
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)

"""Runs the programs that time peers, each in a process of its own."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollpack._bench.failures import PeerError, process_error


def run_peer(command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> bytes:
    """Runs a command in an empty folder, with `variables` added to its environment.

    Returns the command's stdout. Raises PeerError if the command cannot start, or fails.
    """
    environment = {**os.environ, **(variables or {})}
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command, capture_output=True, check=False, cwd=folder, env=environment
            )
        except OSError as error:
            raise PeerError(f"cannot start {command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        raise process_error(done.returncode, done.stderr)
    return done.stdout


def peer_report(
    command: Sequence[str | Path], keys: Sequence[str], variables: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Runs a command whose last line is a JSON object, and returns that object's `keys`."""
    lines = run_peer(command, variables).decode(errors="replace").strip().splitlines() or [""]
    try:
        report = json.loads(lines[-1])
        return {key: report[key] for key in keys}
    except (KeyError, TypeError, ValueError):
        raise PeerError(f"it printed {lines[-1]!r}, expected JSON with {', '.join(keys)}") from None

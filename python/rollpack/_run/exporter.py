"""Starts the process that offers a folder's metrics to Prometheus."""

import signal
import subprocess
import sys
from pathlib import Path

from rollpack._run import programs
from rollpack._run.programs import CommandError


def start_exporter(address: tuple[str, int], folder: Path) -> str:
    """Returns the exporter's URL once it listens.

    The exporter ends with this process, also after this process has become another program.
    """
    host, port = address
    programs.require("--metrics", "metrics", "prometheus_client")
    process = programs.start(
        Path(sys.executable),
        [
            *programs.module_arguments("rollpack._run.prometheus"),
            host,
            str(port),
            str(folder / "metrics.jsonl"),
        ],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        when_orphaned=signal.SIGKILL,
    )
    assert process.stdout is not None
    with process.stdout:
        answer = programs.printable(process.stdout.readline()).strip()
    shown = f"[{host}]" if ":" in host else host
    if not answer.isdecimal():
        raise CommandError(f"--metrics: cannot listen on {shown}:{port}: {answer or 'it ended'}")
    return f"http://{shown}:{answer}/metrics"

"""Runs an evaluation in a process of its own, for environments that cannot share one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rollpack._envs.errors import PULSE, MisbehavedError, UnusableError
from rollpack._run import programs
from rollpack._run.pulse import EXIT_SECONDS

# How this process was started. An environment may change any of them later.
ARGUMENTS, _FOLDER, _VARIABLES = sys.argv[1:], Path.cwd(), dict(os.environ)


def evaluate(number: int, episodes: int, max_steps: int, is_stopped: Callable[[], bool]) -> None:
    """Raises if the evaluation fails. python/bindings/service/actor.cc calls it by name."""
    request = ["--evaluate", str(number), str(episodes), str(max_steps), ""]
    command = [sys.executable, *programs.module_arguments("rollpack._envs"), *request, *ARGUMENTS]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stderr=log, cwd=_FOLDER, env=_VARIABLES) as child,
    ):
        was_stopped = False
        while child.poll() is None and PULSE.status_of(child.pid) is None:
            if not was_stopped and (was_stopped := is_stopped()):
                child.terminate()
            time.sleep(0.02)
        try:
            child.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
        log.seek(0)
        said = log.read()
    PULSE.evaluation.forget()
    sys.stderr.buffer.write(said)
    if was_stopped or (status := PULSE.status_of(child.pid)) == 0:
        return
    if status is None and child.returncode >= 0:
        raise MisbehavedError(programs.own_exit(PULSE.env_name, child.returncode, said))
    kind = UnusableError if status == programs.WRONG_USAGE else MisbehavedError
    raise kind(programs.failure("its process", status or child.returncode, said))

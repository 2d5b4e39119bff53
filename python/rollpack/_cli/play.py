"""`rollpack play`: a learner that serves a saved policy, and an actor that has the terminal."""

import functools
import os
import signal
import subprocess
import sys
import time

from rollpack._cli.arguments import Parser
from rollpack._cli.evaluate import serve_policy
from rollpack._run import programs
from rollpack._run.signals import POLL_SECONDS, StopRequest


def play(parser: Parser, arguments: list[str]) -> None:
    """Play against the newest policy of a run, in the terminal."""
    parser.add_saved_policy()
    parser.add_overrides("search.simulations=400")
    parsed = parser.parse_intermixed_args(arguments)
    stop = StopRequest()
    with serve_policy(parsed.run, parsed.overrides, stop) as served:
        if stop:
            return
        # Unlike other programs, this one stays in the terminal's process group, to read from it.
        with subprocess.Popen(
            [
                programs.installed("rollpack-actor"),
                sys.executable,
                *served.actor_arguments("person", parsed.overrides),
            ],
            stderr=subprocess.PIPE,
            preexec_fn=functools.partial(programs.follow_parent, os.getpid(), signal.SIGKILL),  # noqa: PLW1509 (no other thread runs)
        ) as actor:
            while actor.poll() is None and served.learner.is_running() and not stop:
                time.sleep(POLL_SECONDS)
            status = actor.poll()
            actor.kill()
            said = actor.communicate()[1]
        if stop:
            print()
        elif status is None:
            raise served.learner.wait() or programs.failure("the learner", programs.FAILED, b"")
        elif status != 0:
            raise programs.failure("the game", status, said)

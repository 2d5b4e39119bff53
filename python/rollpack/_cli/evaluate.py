"""`rollpack eval`: a learner that serves a saved policy, and one actor that scores it."""

import json
import tempfile
import time
from typing import Any

from rollpack import _programs as programs
from rollpack._cli.actors import FOR_EVER, Actors
from rollpack._cli.launch import read_greeting, start_learner
from rollpack._cli.signals import POLL_SECONDS, StopRequest
from rollpack._programs import CommandError
from rollpack._runs import policy_file

_KEYS = ("eval.episodes", "eval.max_steps", "eval.device", "run.seed", "actors.envs", "env.")


def evaluate(run: str, overrides: list[str]) -> Any:
    """The result, or None if it was interrupted."""
    for override in overrides:
        if not override.strip().startswith(_KEYS):
            known = ", ".join(key.replace("env.", "env.KEY") for key in _KEYS)
            raise CommandError(f"{override!r}: an evaluation takes only {known}")
    try:
        policy = policy_file(run)
    except FileNotFoundError as error:
        raise CommandError(str(error)) from None
    stop = StopRequest()
    with (
        programs.private_address() as address,
        tempfile.TemporaryFile() as stderr,
        start_learner(["--eval", str(policy), address, *overrides], stderr) as learner,
    ):
        count = 1 if read_greeting(learner, stop) else 0
        own = [
            override.strip() for override in overrides if override.strip().startswith("env.name")
        ]
        with Actors(count, [address, "secure", FOR_EVER, *own]) as actors:
            while learner.poll() is None and not stop:
                actors.tend(None)
                time.sleep(POLL_SECONDS)
        if stop:
            return None
        if learner.wait() != 0:
            stderr.seek(0)
            raise programs.failure("the learner", learner.returncode, stderr.read())
        assert learner.stdout is not None
        return json.loads(learner.stdout.read())

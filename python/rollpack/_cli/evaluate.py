"""`rollpack eval`: a learner that serves a saved policy, and one actor that scores it."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rollpack._run import programs
from rollpack._run.actors import WAIT_FOR_EVER, run_once
from rollpack._run.learner_process import LearnerProcess
from rollpack._run.programs import FAILED, CommandError
from rollpack._run.pulse import VIDEO_VARIABLE
from rollpack._run.signals import StopRequest
from rollpack._runs import policy_file

_KEYS = (
    "eval.episodes",
    "eval.max_steps",
    "eval.device",
    "eval.deterministic",
    "run.seed",
    "actors.envs",
    "model.type",
    "search.simulations",
    "env.",
)
_ENV_NAMES = ("env.name", "env.wrappers")
OPPONENTS = ("call", "fold", "raise", "random", "mcts")
# Another run gets these overrides too. Its seed differs, or the two would draw the same numbers.
_OPPONENTS_KEYS, _OPPONENTS_SEED = ("eval.device", "eval.deterministic", "model.type"), 2**62
# The built-in environments draw nothing, so a video shows these, which have the same dynamics.
_RENDERED_TWINS = {"cartpole": "gym:CartPole-v1", "pendulum": "gym:Pendulum-v1"}


def saved_policy(run: str) -> Path:
    try:
        return policy_file(run)
    except FileNotFoundError as error:
        raise CommandError(str(error)) from None


def network_in(overrides: list[str]) -> str:
    """The model.type among the overrides, which must name the user's own network. May be empty."""
    pairs = [[word.strip(" \"'") for word in one.split("=", 1)] for one in overrides]
    network = next((pair[-1] for pair in reversed(pairs) if pair[0] == "model.type"), "")
    if network and (not network.startswith("py:") or network.count(":") != 2):
        raise CommandError(f"model.type: got {network!r}, expected py:MODULE:FACTORY")
    return network


def record_video(run: str, overrides: list[str], env_name: str, video: Path) -> None:
    """Plays one more episode, and writes it to `video`."""
    twin = [f"env.name={_RENDERED_TWINS[env_name]}"] if env_name in _RENDERED_TWINS else []
    os.environ[VIDEO_VARIABLE] = str(video.absolute())
    evaluate(run, [*overrides, *twin, "eval.episodes=1", "actors.envs=1"])


def can_render(env_name: str) -> bool:
    return env_name in _RENDERED_TWINS or env_name.startswith(("gym:", "py:", "zoo:"))


class Served(NamedTuple):
    """A learner that answers one evaluation from a saved policy."""

    learner: LearnerProcess
    address: str
    request: list[str]  # Empty if the learner has ended before it listened.

    def actor_arguments(self, opponent: str, overrides: list[str]) -> list[str]:
        names = [one for one in map(str.strip, overrides) if one.startswith(_ENV_NAMES)]
        return [
            "--evaluate",
            *self.request,
            opponent,
            self.address,
            "secure",
            WAIT_FOR_EVER,
            *names,
        ]


@contextlib.contextmanager
def serve_policy(run: str, overrides: list[str], stop: StopRequest) -> Iterator[Served]:
    """Raises the learner's error if it cannot start."""
    for override in overrides:
        if not override.strip().startswith(_KEYS):
            known = ", ".join(key.replace("env.", "env.KEY") for key in _KEYS)
            raise CommandError(f"{override!r}: an evaluation takes only {known}")
    policy = saved_policy(run)
    with (
        programs.private_address() as address,
        LearnerProcess(
            ["--eval", str(policy), address, *overrides], network_in(overrides)
        ) as learner,
    ):
        listening = learner.await_lines(3, stop)
        if not listening and not stop and (failure := learner.wait()):
            raise failure
        yield Served(learner, address, listening[2].split() if listening else [])


def evaluate(run: str, overrides: list[str], against: str = "") -> Any:
    """Returns the evaluation's result, or None if a signal interrupted it.

    `against` is empty, one of OPPONENTS, or another run.
    """
    is_run = against not in ("", *OPPONENTS)
    if is_run and not Path(against).expanduser().exists():
        raise CommandError(
            f"--against: {against!r} is not a run, nor one of {', '.join(OPPONENTS)}"
        )
    stop = StopRequest()
    with contextlib.ExitStack() as stack:
        served = stack.enter_context(serve_policy(run, overrides, stop))
        learners, opponent = [served.learner], against
        if is_run:
            shared = [one for one in overrides if one.strip().startswith(_OPPONENTS_KEYS)]
            other = stack.enter_context(
                serve_policy(against, [*shared, f"run.seed={_OPPONENTS_SEED}"], stop)
            )
            learners, opponent = [*learners, other.learner], other.address

        def all_run() -> bool:
            return all(learner.is_running() for learner in learners)

        # An actor that has lost its session, as after Ctrl-Z, ends without a result.
        while all_run() and not stop:
            run_once(served.actor_arguments(opponent, overrides), stop, goes_on=all_run)
            with contextlib.suppress(subprocess.TimeoutExpired):
                served.learner.process.wait(0 if stop else 3)
        if stop:
            return None
        if served.learner.is_running():
            raise learners[-1].wait() or CommandError("the opponent's learner has ended", FAILED)
        if failure := served.learner.wait():
            raise failure
        result = json.loads(served.learner.take_lines()[-1])
        return result | {"eval_opponent": against} if is_run else result

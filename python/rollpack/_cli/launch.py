"""Runs a learner, and for `rollpack train` its actors, until the run ends."""

import contextlib
import itertools
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rollpack import _programs as programs
from rollpack._cli.actors import FOR_EVER, Actors
from rollpack._cli.configs import find_config, resolve
from rollpack._cli.events import open_events
from rollpack._cli.progress import Display, describe_summary, open_display, say
from rollpack._cli.signals import POLL_SECONDS, StopRequest
from rollpack._programs import CommandError


@dataclass(frozen=True)
class Launch:
    """What the user asked for."""

    config: str
    overrides: list[str]
    out: Path | None
    resume: bool
    listen: str | None
    security: str
    with_actors: bool


@contextlib.contextmanager
def _run_folder(out: Path | None, config: Path) -> Iterator[Path]:
    """The folder that was named, or a new one, which is removed again if it stays empty."""
    if out is not None:
        yield out
        return
    stem = f"{config.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
        if not folder.parent.is_dir():
            raise CommandError("'runs' is not a folder; name a run folder with --out")
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


@contextlib.contextmanager
def start_learner(arguments: list[str], stderr: IO[bytes]) -> Iterator["subprocess.Popen[bytes]"]:
    """A learner, which is stopped and waited for when the block is left."""
    learner = programs.start(
        "learner",
        arguments,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=programs.libtorch_environment(),
        when_orphaned=signal.SIGTERM,
    )
    with learner:
        try:
            yield learner
        finally:
            learner.terminate()


def read_greeting(learner: "subprocess.Popen[bytes]", stop: StopRequest) -> list[str]:
    """The learner's address and device, or nothing if it ends before it listens."""
    assert learner.stdout is not None
    while not select.select([learner.stdout], [], [], POLL_SECONDS)[0]:
        if stop:
            learner.terminate()
    lines = [os.fsdecode(learner.stdout.readline()).rstrip("\n") for _ in range(2)]
    return lines if all(lines) else []


def _supervise(
    learner: "subprocess.Popen[bytes]", actors: Actors, display: Display, stop: StopRequest
) -> CommandError | None:
    """Waits for the learner's end. Returns the actors' error, if that ended the run."""
    fatal = None
    stopping = False
    while learner.poll() is None:
        if stop.insistent:
            learner.kill()
        elif stop and not stopping:
            stopping = True
            learner.send_signal(stop.for_learner)
            display.say("stopping: writing a checkpoint")
        if not stop and not fatal:
            try:
                actors.tend(display.say, display.received)
            except CommandError as error:
                fatal = error
                learner.send_signal(signal.SIGUSR2)
        display.refresh()
        time.sleep(POLL_SECONDS)
    display.refresh()
    return fatal


def launch(request: Launch) -> None:
    """Returns if the run finished or stopped cleanly."""
    if request.resume and request.out is None:
        raise CommandError("--resume needs --out, the run folder to continue")
    path = find_config(request.config)
    config = resolve(path, request.overrides)
    if request.with_actors:
        programs.output_of("actor", [sys.executable, "--check", config.env, config.naming_env])
    stop = StopRequest()

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(_run_folder(request.out, path))
        address = (
            stack.enter_context(programs.private_address())
            if request.listen is None
            else request.listen
        )
        stderr = stack.enter_context(tempfile.TemporaryFile())
        mode = "resume" if request.resume else "fresh"
        arguments = [config.toml, str(folder), mode, address, request.security]
        learner = stack.enter_context(start_learner(arguments, stderr))

        record = stack.enter_context(open_events(folder))
        fatal = None
        if greeting := read_greeting(learner, stop):
            address, device = greeting
            count = config.actors if request.with_actors else 0
            reachable = address.replace("tcp://0.0.0.0:", "tcp://127.0.0.1:")
            with (
                open_display(folder / "metrics.jsonl", record) as display,
                Actors(
                    count,
                    [reachable, request.security, FOR_EVER, config.naming_env],
                    folder / "logs",
                ) as actors,
            ):
                where = "the CPU" if device == "cpu" else device
                waiting = "" if request.with_actors else f", waiting for actors at {address}"
                display.say(f"training on {where}, into {folder}{waiting}")
                fatal = _supervise(learner, actors, display, stop)

        if learner.wait() == 0:
            say(describe_summary(folder))
        elif greeting or not stop:  # Otherwise it was stopped while it loaded.
            stderr.seek(0)
            error = programs.failure("the learner", learner.returncode, stderr.read())
            if fatal is not None and "the actors have failed" in str(error):
                error = fatal
            raise error

"""Runs a learner, and for `rollpack train` its actors, until the run ends."""

import contextlib
import itertools
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rollpack._ranks.place import place_from_variables
from rollpack._run import programs
from rollpack._run.actors import WAIT_FOR_EVER, Actors, run_once
from rollpack._run.configs import Resolved, find_config, resolve
from rollpack._run.exporter import start_exporter
from rollpack._run.local_ranks import LocalRanks, start_ranks
from rollpack._run.programs import CommandError
from rollpack._run.progress import Display, describe_summary, no_display, open_display, say
from rollpack._run.records import open_records
from rollpack._run.signals import POLL_SECONDS, StopRequest
from rollpack._run.strays import Strays


@dataclass(frozen=True)
class Launch:
    """The arguments of `rollpack train` or `rollpack learner`."""

    config: str | None  # None stands for the configuration that the resumed run has.
    overrides: list[str]
    out: Path | None
    resume: bool
    listen: str | None
    security: str
    metrics: tuple[str, int] | None
    with_actors: bool


@contextlib.contextmanager
def run_folder(out: Path | None, config: Path) -> Iterator[Path]:
    """Yields `out`, or else a new folder under runs/, which is removed if it stays empty."""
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


def _supervise(
    learner: LocalRanks, actors: Actors, display: Display, stop: StopRequest
) -> CommandError | None:
    """Waits for the learner to exit. Returns an actor's error, if that error ended the run."""
    fatal = None
    stopping = False
    while True:
        is_running = learner.is_running()
        for line in learner.take_lines():
            display.say(line)
        display.refresh()
        if not is_running:
            return fatal
        if stop.forced:
            learner.send_signal(signal.SIGKILL)
        elif stop and not stopping:
            stopping = True
            learner.send_signal(stop.learner_signal)
            display.say("stopping: writing a checkpoint")
        if not stop and not fatal:
            try:
                actors.restart_failed(display.say, display.received, display.trained)
            except CommandError as error:
                fatal = error
                learner.send_signal(signal.SIGUSR2)
        time.sleep(POLL_SECONDS)


def _config_path(request: Launch) -> Path:
    if request.resume and request.out is None:
        raise CommandError("--resume needs --out, the run folder to continue")
    if request.config is not None:
        return find_config(request.config)
    assert request.out is not None
    if not (request.out / "config.toml").is_file():
        raise CommandError(f"{str(request.out)!r} has no config.toml; name a CONFIG to start a run")
    return request.out / "config.toml"


@contextlib.contextmanager
def _checked_spec(config: Resolved, stop: StopRequest) -> Iterator[str]:
    """Makes one environment, and yields the path of a file that holds its spec."""
    with programs.shared_file(config.env.encode()) as env, programs.shared_file(b"") as spec:
        arguments = ["--check", env, spec, str(config.timeout_seconds), *config.env_overrides]
        run_once(arguments, stop, goes_on=lambda: True)
        yield spec


def launch(request: Launch) -> None:
    """Runs until the run finishes or is stopped cleanly. Raises CommandError if the run fails."""
    path = _config_path(request)
    config = resolve(path, request.overrides)
    for key in config.unused(request.overrides):
        is_for_memory = key in ("model.memory_size", "dqn.sequence", "dqn.burn_in")
        why = (
            "without model.memory"
            if is_for_memory and key.startswith(("model", config.algorithm))
            else f"with learner.algorithm={config.algorithm}"
        )
        say(f"warning: {key} has no effect {why}")
    place = place_from_variables(config.learners, request.with_actors)
    if place is not None and request.out is None:
        raise CommandError("several ranks need --out, the run folder that they share")
    is_first = place is None or place.rank == 0
    stop = StopRequest()

    with contextlib.ExitStack() as stack:
        strays = stack.enter_context(Strays())
        spec = [stack.enter_context(_checked_spec(config, stop))] if request.with_actors else []
        if stop:
            return
        folder = stack.enter_context(run_folder(request.out, path))
        address = (
            stack.enter_context(programs.private_address())
            if request.listen is None
            else request.listen
        )
        toml = stack.enter_context(programs.shared_file(config.toml.encode()))
        mode = "resume" if request.resume else "fresh"
        arguments = [toml, str(folder), mode, address, request.security, *spec]
        if request.metrics and is_first:
            say(f"metrics at {start_exporter(request.metrics, folder)}")
        learner = stack.enter_context(
            start_ranks(arguments, config.network, config.learners, place, not request.with_actors)
        )

        own = folder if place is None or is_first else folder / "ranks" / str(place.rank)
        record = stack.enter_context(open_records(folder, config.toml))
        fatal = None
        if listening := learner.await_listening(stop):
            address, device = listening[0]
            count = config.actors if request.with_actors else 0
            reachable = [one.replace("tcp://0.0.0.0:", "tcp://127.0.0.1:") for one, _ in listening]
            arguments = [request.security, WAIT_FOR_EVER, *config.env_overrides]
            with (
                open_display(own / "metrics.jsonl", record)
                if is_first
                else no_display(own) as display,
                Actors(
                    count, arguments, own / "logs", display.say, stop, strays, reachable
                ) as actors,
            ):
                where = "the CPU" if device == "cpu" else device
                if (ranks := place.size if place else config.learners) > 1:
                    where += f" and {ranks - 1} more rank{'s' * (ranks > 2)}"
                waiting = "" if request.with_actors else f", waiting for actors at {address}"
                if is_first:
                    display.say(f"training on {where}, into {folder}{waiting}")
                fatal = _supervise(learner, actors, display, stop)

        if (error := learner.wait()) is None:
            if is_first:
                say(describe_summary(folder))
        # Otherwise the user stopped the learner while it was loading.
        elif listening or not stop:
            raise fatal if fatal is not None and "the actors have failed" in str(error) else error

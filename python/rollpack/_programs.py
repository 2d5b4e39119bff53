"""Finds and starts the C++ programs that do the work."""

import contextlib
import ctypes
import importlib.util
import os
import re
import runpy
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NoReturn

PACKAGE = Path(__file__).parent
FAILED = 1
WRONG_USAGE = 2
# In an actor's log, the lines between these two are a traceback.
TRACEBACK_START = "--- the environment raised ---"
TRACEBACK_END = "--- end of traceback ---"

_PREFIX = "rollpack: "
_PR_SET_PDEATHSIG = 1

started: "list[subprocess.Popen[bytes]]" = []  # Those that may still run.
_shown: set[tuple[str, ...]] = set()


class CommandError(Exception):
    """Ends the command with one line and an exit status."""

    def __init__(self, message: str, status: int = WRONG_USAGE, traceback: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.traceback = traceback  # Of an environment.


def show_traceback(error: CommandError) -> None:
    """Prints its traceback, unless one through the same lines has been shown."""
    frames = tuple(re.findall(r'^ *File ".*", line \d+', error.traceback, re.MULTILINE))
    if error.traceback and frames not in _shown:
        _shown.add(frames)
        print(error.traceback, file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def installed(name: str) -> Path:
    """A file that the build puts beside the programs."""
    path = PACKAGE / "bin" / name
    if not path.exists():
        raise CommandError("this installation has the replay buffer alone, and no programs", FAILED)
    return path


def libtorch_environment() -> dict[str, str]:
    """An environment in which the learner finds the LibTorch of this Python's PyTorch."""
    needed = installed("torch-version").read_text().strip()
    advice = f"the learner needs PyTorch {needed}, which pip install 'rollpack[train]' adds"
    found = importlib.util.find_spec("torch")
    if found is None or found.origin is None:
        raise CommandError(f"PyTorch is not installed; {advice}", FAILED)
    root = Path(found.origin).parent
    version = runpy.run_path(str(root / "version.py"))["__version__"]  # Importing takes seconds.
    if needed not in (version, version.split("+")[0]):
        raise CommandError(f"PyTorch {version} is installed, but {advice}", FAILED)
    paths = [str(root / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(paths)}


@contextlib.contextmanager
def private_address() -> Iterator[str]:
    """An ipc address that only this user can reach."""
    with tempfile.TemporaryDirectory(prefix="rollpack-") as folder:
        yield f"ipc://{folder}/socket"


def start(
    name: str,
    arguments: list[str],
    *,
    stdout: IO[bytes] | int | None = None,
    stderr: IO[bytes] | int | None = None,
    env: dict[str, str] | None = None,
    when_orphaned: signal.Signals = signal.SIGKILL,
) -> "subprocess.Popen[bytes]":
    """Starts rollpack-NAME, which gets `when_orphaned` if this process dies, however it dies.

    It runs in a process group of its own, so that Ctrl-C reaches this process alone.
    """
    program = installed(f"rollpack-{name}")
    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()

    def follow_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(when_orphaned))
        if os.getppid() != parent:
            os._exit(FAILED)

    process = subprocess.Popen(
        [program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        env=env,
        close_fds=False,  # A configuration may be named /dev/fd/N.
        process_group=0,
        preexec_fn=follow_parent,  # noqa: PLW1509 (no other thread runs while programs start)
    )
    started[:] = [*(earlier for earlier in started if earlier.returncode is None), process]
    return process


def become(name: str, arguments: list[str]) -> NoReturn:
    """Replaces this process with rollpack-NAME."""
    program = installed(f"rollpack-{name}")
    os.execv(program, [str(program), *arguments])


def failure(who: str, returncode: int, stderr: bytes) -> CommandError:
    """The error of a program that has ended badly: in its own words, if it had time for any."""
    text = _printable(stderr.decode(errors="replace"))
    lines = text.splitlines()
    trace = text.partition(f"{TRACEBACK_START}\n")[2].partition(f"\n{TRACEBACK_END}")[0]
    if returncode < 0:
        said = f" after saying: {lines[-1]}" if lines else ""
        how = signal.strsignal(-returncode)
        return CommandError(f"{who} was ended by signal {-returncode} ({how}){said}", FAILED)
    own = [line.removeprefix(_PREFIX) for line in lines if line.startswith(_PREFIX)]
    message = (own or lines or [f"{who} exited with status {returncode}"])[-1]
    return CommandError(message, WRONG_USAGE if returncode == WRONG_USAGE else FAILED, trace)


def output_of(name: str, arguments: list[str], env: dict[str, str] | None = None) -> bytes:
    """Runs rollpack-NAME to its end."""
    process = start(name, arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env)
    stdout, stderr = process.communicate()
    if process.returncode != 0:
        raise failure(f"rollpack-{name}", process.returncode, stderr)
    return stdout

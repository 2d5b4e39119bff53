"""Finds and starts the C++ programs that do the work."""

import contextlib
import ctypes
import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NoReturn

PACKAGE = Path(__file__).parents[1]
FAILED = 1
WRONG_USAGE = 2
# In an actor's log, the lines between these two are a traceback.
TRACEBACK_START = "--- the environment raised ---"
TRACEBACK_END = "--- end of traceback ---"

_PREFIX = "rollpack: "
_RUN_MODULE = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "import runpy; runpy._run_module_as_main(sys.argv.pop(1))"
)
_LIBC, _MFD_CLOEXEC = ctypes.CDLL(None, use_errno=True), 1
_PRCTL, _PR_SET_PDEATHSIG = _LIBC.prctl, 1
_LONGEST_SOCKET_FOLDER = 70  # A socket's whole path holds 107 bytes, with any suffix of a rank.

started: "list[subprocess.Popen[bytes]]" = []  # The child processes that may still be running.
_shown: set[tuple[str, ...]] = set()


class CommandError(Exception):
    """Ends the command with one line and an exit status."""

    def __init__(self, message: str, status: int = WRONG_USAGE, traceback: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.traceback = traceback  # The environment's traceback, if the environment raised.


def show_traceback(error: CommandError) -> None:
    """Prints the error's traceback, unless a traceback through the same lines has been printed."""
    frames = tuple(re.findall(r'^ *File ".*", line \d+', error.traceback, re.MULTILINE))
    if error.traceback and frames not in _shown:
        _shown.add(frames)
        print(error.traceback, file=sys.stderr, flush=True)


def printable(output: bytes) -> str:
    """A program's output as text, with control characters escaped."""
    text = output.decode(errors="replace")
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def installed(name: str) -> Path:
    """The path of a program in the package's bin/ folder."""
    path = PACKAGE / "bin" / name
    if not path.exists():
        remedy = "run scripts/setup, or install rollpack without ROLLPACK_REPLAY_ONLY"
        raise CommandError(f"this installation has no {name}; {remedy}", FAILED)
    return path


def module_arguments(module: str) -> list[str]:
    """The arguments with which a Python runs a module, and imports nothing from the working folder.

    schema/include/rollpack/schema/python_process.h has the same. Python 3.10 has no -P.
    """
    return ["-u", "-c", _RUN_MODULE, module]


@contextlib.contextmanager
def private_address() -> Iterator[str]:
    """An ipc address that only this user can reach."""
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_SOCKET_FOLDER:
        parent = "/tmp"
    with tempfile.TemporaryDirectory(prefix="rollpack-", dir=parent) as folder:
        yield f"ipc://{folder}/socket"


@contextlib.contextmanager
def shared_file(content: bytes) -> Iterator[str]:
    """The path of a file in memory, which child processes may read and write.

    It carries what an argument cannot: text of any length, in any locale.
    """
    # conda's Pythons lack os.memfd_create.
    if (descriptor := _LIBC.memfd_create(b"rollpack", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        yield f"{Path('/proc/self').resolve()}/fd/{file.fileno()}"


def follow_parent(parent: int, when_orphaned: signal.Signals) -> None:
    """Has this process get a signal when `parent` dies. Exits if that has happened already."""
    _PRCTL(_PR_SET_PDEATHSIG, ctypes.c_ulong(when_orphaned))
    if os.getppid() != parent:
        os._exit(FAILED)


def start(
    name: str | Path,
    arguments: list[str],
    *,
    stdout: IO[bytes] | int | None = None,
    stderr: IO[bytes] | int | None = None,
    env: dict[str, str] | None = None,
    when_orphaned: signal.Signals = signal.SIGKILL,
) -> "subprocess.Popen[bytes]":
    """Starts rollpack-NAME, or the program at a path.

    The program gets the signal `when_orphaned` however this process dies. It
    has its own process group, so that Ctrl-C reaches only this process.
    """
    program = name if isinstance(name, Path) else installed(f"rollpack-{name}")
    parent = os.getpid()

    def set_apart() -> None:
        os.setpgid(0, 0)
        follow_parent(parent, when_orphaned)

    process = subprocess.Popen(
        [program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        env=env,
        close_fds=False,  # A configuration may be named /dev/fd/N.
        preexec_fn=set_apart,  # noqa: PLW1509 (no other thread runs while programs start)
    )
    started[:] = [*(earlier for earlier in started if earlier.returncode is None), process]
    return process


def require(feature: str, extra: str, *modules: str) -> None:
    """Raises unless the optional modules are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            message = f"{feature} needs {module}, which pip install 'rollpack[{extra}]' adds"
            raise CommandError(message, FAILED)


def exec_program(name: str, arguments: list[str]) -> NoReturn:
    """Replaces this process with rollpack-NAME."""
    program = installed(f"rollpack-{name}")
    os.execv(program, [str(program), *arguments])


def failure(who: str, returncode: int, stderr: bytes) -> CommandError:
    """Builds the error for a program that failed, from the program's last message if it has one."""
    text = printable(stderr)
    lines = text.splitlines()
    trace = text.partition(f"{TRACEBACK_START}\n")[2].partition(f"\n{TRACEBACK_END}")[0]
    if returncode < 0:
        said = f" after saying: {lines[-1]}" if lines else ""
        how = signal.strsignal(-returncode)
        return CommandError(f"{who} was ended by signal {-returncode} ({how}){said}", FAILED)
    own = [line.removeprefix(_PREFIX) for line in lines if line.startswith(_PREFIX)]
    message = (own or lines or [f"{who} exited with status {returncode}"])[-1]
    return CommandError(message, WRONG_USAGE if returncode == WRONG_USAGE else FAILED, trace)


def explain_kill(returncode: int | None) -> str:
    """What to add to the message of a program that has ended for good."""
    is_killed = returncode == -signal.SIGKILL
    return "; the machine or the container may be out of memory" if is_killed else ""


def own_exit(env_name: str, returncode: int, output: bytes) -> CommandError:
    """Builds the error for an environment that has ended the process that it ran in."""
    lines = printable(output).splitlines()
    said = f" after saying: {lines[-1]}" if lines else ""
    message = f"the environment {env_name} exited with status {returncode}{said}"
    return CommandError(message, FAILED)


def output_of(name: str, arguments: list[str], env: dict[str, str] | None = None) -> bytes:
    """Runs rollpack-NAME and returns its stdout. Raises CommandError if the program fails."""
    process = start(name, arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env)
    stdout, stderr = process.communicate()
    if process.returncode != 0:
        raise failure(f"rollpack-{name}", process.returncode, stderr)
    return stdout

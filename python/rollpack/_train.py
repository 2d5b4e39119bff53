"""`rollpack.train`: a run, started from Python."""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import cloudpickle
import numpy as np

from rollpack import _factories
from rollpack._run import programs
from rollpack._run.configs import find_config
from rollpack._run.launch import run_folder
from rollpack._run.signals import POLL_SECONDS
from rollpack._runs import load_policy

Callback = Callable[[dict[str, Any]], Any]


@dataclass(frozen=True)
class Run:
    """A run that has ended. `path` is its folder, and `summary` is its summary.json."""

    path: Path
    summary: dict[str, Any] = field(repr=False)
    _model: Callable[..., Any] | None = field(default=None, repr=False)

    def policy(self, model: Callable[..., Any] | None = None) -> Any:
        """The final policy, as `load_policy` returns it. `model` defaults to that of `train`."""
        return load_policy(self.path, model or self._model)


def _toml(key: str, value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, bool | int | float):
        return repr(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(_toml(key, inner) for inner in value)}]"
    if isinstance(value, Mapping):
        pairs = (f"{_toml(key, str(name))} = {_toml(key, inner)}" for name, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    raise TypeError(f"{key}: got {value!r}, expected a number, a boolean, text, a list or a dict")


def _assignments(overrides: Mapping[str, Any]) -> Iterator[str]:
    """A dict for a whole section changes only the keys that it has."""
    for key, value in overrides.items():
        if isinstance(value, Mapping) and "." not in key:
            yield from _assignments({f"{key}.{name}": inner for name, inner in value.items()})
        else:
            yield os.fsdecode(f"{key}={_toml(key, value)}".encode())


def _pickled(factories: dict[str, Any]) -> bytes:
    each = {}
    for name, factory in factories.items():
        if not callable(factory):
            raise TypeError(
                f"{name}: got {type(factory).__name__}, expected a function that makes one"
            )
        try:
            each[name] = cloudpickle.dumps(factory)
        except (pickle.PicklingError, TypeError) as error:
            raise TypeError(
                f"{name}: the factory cannot be sent to another process: {error}"
            ) from None
    return pickle.dumps(([str(Path(folder).absolute()) for folder in sys.path], each))


class _Lines:
    """The lines that are added to a file from now on. The file need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = path.read_bytes().rfind(b"\n") + 1 if path.is_file() else 0

    def take(self) -> list[bytes]:
        if not self._path.is_file():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            *lines, _ = file.read().split(b"\n")
        self._offset += sum(len(line) + 1 for line in lines)
        return lines


def _follow(
    process: "subprocess.Popen[bytes]", metrics: _Lines, output: _Lines, callback: Callback | None
) -> None:
    """Returns, or raises, only once the process has ended. The run always stops cleanly."""

    def show() -> None:
        for line in output.take():
            print(line.decode(errors="replace"), flush=True)

    try:
        is_running = True
        while is_running:
            is_running = process.poll() is None
            show()
            if callback and any(callback(json.loads(line)) for line in metrics.take()):
                break
            time.sleep(POLL_SECONDS)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()
        show()


def _error(status: int, stderr: IO[bytes]) -> Exception:
    stderr.seek(0)
    said = stderr.read()
    failure = programs.failure("the run", status, said)
    error = (ValueError if failure.status == programs.WRONG_USAGE else RuntimeError)(str(failure))
    if before := programs.printable(said).rpartition("rollpack: ")[0].strip():
        # Such as an environment's traceback. Python 3.10 has no add_note, and prints no notes.
        vars(error)["__notes__"] = [before]
    return error


def train(
    config: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    env: Callable[..., Any] | None = None,
    model: Callable[..., Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> Run:
    """Does what `rollpack train` does, in processes of its own, and returns the run.

    Args:
        config: A TOML file, or a preset such as "cartpole".
        overrides: Values by key, such as `{"run.steps": 1e6}`.
        env: An environment's factory, in place of `env.name`. It may be defined anywhere.
        model: The factory of your own network, in place of `model.type`.
        out: The run folder. The default is a new one under runs/.
        callback: Gets each line of metrics.jsonl as a dict, while training goes on. If it returns
            True or raises, the run stops cleanly, as it does on KeyboardInterrupt.
        resume: Continues the run in `out`.
        quiet: Prints nothing.

    Raises ValueError for a wrong configuration, and RuntimeError if the run fails.
    """
    if not isinstance(overrides := {} if overrides is None else overrides, Mapping):
        raise TypeError(f"overrides: got {type(overrides).__name__}, expected a dict by key")
    if resume and out is None:
        raise ValueError("resume: needs out, the run folder to continue")
    factories = {name: one for name, one in (("env", env), ("model", model)) if one is not None}
    named = {_factories.KEYS[name]: f"py:{_factories.__name__}:{name}" for name in factories}
    keys = [*_assignments(overrides), *_assignments(named)]
    with contextlib.ExitStack() as stack:
        variables = {
            _factories.VARIABLE: stack.enter_context(programs.shared_file(_pickled(factories)))
        }
        try:
            path = find_config(os.fspath(config))
            folder = stack.enter_context(
                run_folder(None if out is None else Path(out).expanduser(), path)
            )
        except programs.CommandError as error:
            raise ValueError(str(error)) from None
        stdout, stderr = (stack.enter_context(tempfile.NamedTemporaryFile()) for _ in range(2))
        metrics, output = _Lines(folder / "metrics.jsonl"), _Lines(Path(stdout.name))
        command = [
            sys.executable,
            *programs.module_arguments("rollpack._run.called"),
            str(os.getpid()),
            "train",
        ]
        process = subprocess.Popen(
            [*command, str(path.absolute()), *keys, f"--out={folder}", *["--resume"] * resume],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if quiet else stdout,
            stderr=stderr,
            env=os.environ | variables,
            start_new_session=True,
        )
        _follow(process, metrics, output, callback)
        if process.returncode != 0 or not (folder / "summary.json").exists():
            raise _error(process.returncode, stderr)
        return Run(folder.absolute(), json.loads((folder / "summary.json").read_bytes()), model)

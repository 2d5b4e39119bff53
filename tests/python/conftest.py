import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomllib

ROLLPACK = [sys.executable, "-m", "rollpack"]
ROOT = Path(__file__).parent.parent.parent
# A short run may learn or fail by the timing of its threads. So a test of what a short run has
# learned gives this key, unless it is about the overlap of acting and training.
REPEATABLE = "run.deterministic=true"


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="fault tests at full size, and Slurm")


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


@pytest.fixture(autouse=True)
def _find_probe_envs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


def output_of(*command, cwd=None):
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def alone(*kinds):
    """The start of a command that runs in new namespaces, such as "net"."""
    command = ["unshare", "--map-root-user", *(f"--{kind}" for kind in kinds)]
    if subprocess.run([*command, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine allows no namespaces")
    return command


def usage(pid):
    """A process's resident megabytes, threads and descriptors."""
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return int(status["VmRSS"].split()[0]) / 1000, int(status["Threads"]), descriptors


def wait_until(condition, seconds=90, pause=0.02):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(pause)
    return value


def children(process):
    """The process ids of the programs that a `rollpack` command runs, by name."""
    found = {}
    for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            name = b"actor" if b"rollpack._envs" in words else words[0].rsplit(b"-")[-1]
            found.setdefault(name.decode(), []).append(int(pid))
    return found


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except OSError:
        return "Z"


def alive(pid):
    return state(pid) != "Z"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def metrics(run):
    path = run / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def events(folder, key):
    """The events with this key that the environments of unruly_envs have recorded."""
    path = folder / "events.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if key in event]


def unruly(name, **kwargs):
    """The overrides for a short run on an environment of unruly_envs."""
    given = (f"env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env.name=py:unruly_envs:{name}", *given, "actors.envs=4", "run.steps=256"


def lab(name, steps, *overrides):
    """A short training of a small network on an environment of lab_envs."""
    return (
        "train",
        "cartpole",
        f"env.name={name if ':' in name else 'py:lab_envs:' + name}",
        f"run.steps={steps}",
        "actors.envs=16",
        "model.hidden=[16]",
        "learner.rollout=8",
        "learner.batch_size=64",
        "learner.learning_rate=0.01",
        "eval.episodes=64",
        "eval.deterministic=true",
        REPEATABLE,
        *overrides,
    )


def summary(run):
    """A run's summary, whose books must balance."""
    result = json.loads((run / "summary.json").read_text())
    ledger = result["ledger"]
    assert ledger["received"] == ledger["stored"] + sum(ledger["discarded"].values())
    assert ledger["stored"] == (
        ledger["trained"] + ledger["pending"] + sum(ledger["dropped"].values())
    )
    # Replay on a GPU may be resident, where new rows cost one more copy.
    algorithm = tomllib.loads((run / "config.toml").read_text())["learner"]["algorithm"]
    most = 2 if result["device"] != "cpu" and algorithm in ("dqn", "sac", "search") else 1
    assert result["batches"] <= result["batch_transfers"] <= most * result["batches"]
    return result


class Commands:
    """Runs `rollpack` in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        process = subprocess.Popen(
            [*ROLLPACK, *map(str, arguments)], cwd=self.folder, text=True, **options
        )
        self.started.append(process)
        return process

    def finish(self, process, status=0):
        """Returns the output of a success, or the one line of a failure."""
        # A training that takes seconds on a CPU takes minutes on the stand-in.
        stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == status, stderr
        assert len(stderr.splitlines()) == (1 if status else 0), stderr
        return stderr if status else stdout

    def __call__(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def start_endless(self, run, *overrides):
        """Starts a run, and returns once it has trained."""
        known = len(metrics(run))
        process = self.start("train", "cartpole", "run.steps=1e12", *overrides, "--out", run)
        wait_until(lambda: any(line["steps"] for line in metrics(run)[known:]))
        return process

    def start_listening(self, command, config, *arguments, out, listen="tcp://127.0.0.1:0"):
        """Starts `learner` or `serve`, and returns it with its address."""
        (out / "address").unlink(missing_ok=True)
        process = self.start(command, config, *arguments, "--listen", listen, "--out", out)
        wait_until(lambda: (out / "address").exists() or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        return process, (out / "address").read_text().strip()


@pytest.fixture
def rollpack(tmp_path):
    commands = Commands(tmp_path)
    yield commands
    for process in commands.started:
        if process.poll() is None:
            process.send_signal(signal.SIGKILL)
        process.__exit__(None, None, None)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "my run é"


@pytest.fixture(scope="session")
def has_gpu():
    probe = [sys.executable, "-c", "from rollpack import _core; _core.Device('cuda')"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


@pytest.fixture
def gpu(has_gpu):
    if not has_gpu and "ROLLPACK_REQUIRE_GPU" not in os.environ:
        pytest.skip("no GPU; scripts/test runs it on the stand-in, if the build has CUDA")
    return "cuda"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


def keep_busy(seconds=0.2):
    """Gives the current stream work for about this long."""
    sys.modules["torch"].cuda._sleep(int(seconds * 2e9))


class StandIn:
    """The controls of the stand-in for the CUDA runtime, if this process runs on it."""

    library = ctypes.CDLL(None)

    def count(self, key):
        self.library.StandInCount.restype = ctypes.c_int64
        return self.library.StandInCount(key.encode())

    @contextlib.contextmanager
    def counting(self):
        """Gives a dict that has the block's counts once it has ended."""
        counts = {key: self.count(key) for key in ("h2d_copies", "d2h_copies", "host_waits")}
        yield counts
        counts.update({key: self.count(key) - before for key, before in counts.items()})

    @contextlib.contextmanager
    def free_memory(self, size):
        free, total = sys.modules["torch"].cuda.mem_get_info()
        self.library.StandInSetMemory(ctypes.c_int64(total - free + size))
        try:
            yield
        finally:
            self.library.StandInSetMemory(ctypes.c_int64(total))


@pytest.fixture
def stand_in():
    return StandIn()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.fixturenames:
            item.add_marker("gpu")
        if item.get_closest_marker("stand_in") and not hasattr(StandIn.library, "StandInCount"):
            item.add_marker(pytest.mark.skip("needs scripts/stand-in, as scripts/test uses it"))

"""scripts/gpu-check, in a tree whose build and programs are mocks."""

import json
import os
import shutil
import subprocess
import sys

from conftest import ROOT

MOCKS = {
    "bin/cmake": 'echo "$1" >>cmake-calls',
    "build/bin/replay_test": "echo a kernel is wrong; exit 1",
    "build/bin/bench_test": "sleep 60",
    "build/bin/learner_torch_test": "true",
}
ROLLPACK = """
import pathlib, sys
path = pathlib.Path(sys.argv[-1] + ("/summary.json" if sys.argv[1] == "train" else ""))
path.parent.mkdir(exist_ok=True)
path.write_text('{"figure": 7}')
"""


def test_steps_go_in_order_end_in_time_survive_failures_and_share_one_build(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    rooms = ("cmake", "schema", "games", "replay", "service", "actors", "learner", "bench", "tests")
    files = {f"{room}/a.cc": "" for room in (*rooms, "python/bindings")}
    files |= dict.fromkeys(["pyproject.toml", "CMakeLists.txt", "python/CMakeLists.txt"], "")
    files |= {name: f"#!/bin/sh\n{text}\n" for name, text in MOCKS.items()}
    files["bin/python"] = f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n'
    for name, text in (files | {"python/rollpack.py": ROLLPACK}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    env = {"PATH": path, "PYTHON": "python", "ROLLPACK_CHECK_SECONDS": "2"}
    out = tmp_path / "my results"

    def check(*steps):
        command = [tmp_path / "scripts/gpu-check", out, *steps]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    done = check("learner", "transfer-holdem", "train-cartpole$", "test-replay", "test-bench")
    assert done.returncode == 1
    assert done.stderr.endswith("these steps failed: test-replay test-bench\n")
    steps = json.loads((out / "gpu-check.json").read_text())["steps"]
    assert [(name, step["status"]) for name, step in steps.items()] == [
        *(("build", 0), ("test-replay", 1), ("test-bench", 124)),
        *(("train-cartpole", 0), ("transfer-holdem", 0), ("learner", 0)),
    ]
    assert steps["train-cartpole"]["figures"] == steps["learner"]["figures"] == {"figure": 7}
    assert (out / "test-replay.log").read_text() == "a kernel is wrong\n"

    (tmp_path / "replay/a.cc").touch()
    assert check("test-learner").returncode == 0
    assert (tmp_path / "cmake-calls").read_text().count("--build") == 1
    (tmp_path / "replay/a.cc").write_text("changed")
    assert "no step's name" in check("tset").stderr
    assert (tmp_path / "cmake-calls").read_text().count("--build") == 2

"""What a new user meets first: the doctor, the version, and the scripts' choices."""

import importlib.metadata
import json
import shutil
import subprocess
import sys

import pytest
from conftest import ROLLPACK, ROOT, output_of


def test_the_version_is_the_same_everywhere(rollpack):
    version = importlib.metadata.version("rollpack")
    assert rollpack("--version") == f"rollpack {version}\n"
    assert (
        f"CMAKE_PROJECT_VERSION:STATIC={version}\n" in (ROOT / "build/CMakeCache.txt").read_text()
    )


def test_the_command_starts_without_numpy():
    script = "import sys, rollpack._cli.commands; print('numpy' in sys.modules)"
    assert output_of(sys.executable, "-c", script) == "False\n"


def test_the_doctor_gives_a_remedy_for_each_problem(tmp_path):
    (tmp_path / "old/torch").mkdir(parents=True)
    (tmp_path / "old/torch/__init__.py").touch()
    (tmp_path / "old/torch/version.py").write_text("__version__ = '1.13.1'")
    variables = [f"PYTHONPATH={tmp_path / 'old'}", "CUDA_VISIBLE_DEVICES="]
    doctor = [*ROLLPACK, "doctor", "--json", tmp_path / "found.json"]
    said = output_of("env", *variables, "prlimit", "--nofile=100:200", *doctor)
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["programs"] == {"value": "they start", "remedy": ""}
    assert found["descriptors"]["value"] == "100, and up to 200 for a server"
    assert "PyTorch 1.13.1 is installed, but" in found["pytorch"]["value"]
    assert "no GPU" in found["gpu"]["value"]
    for name in ("descriptors", "pytorch", "gpu"):
        assert found[name]["remedy"]
        assert f"-> {found[name]['remedy']}" in said


def test_the_doctor_lists_the_gpus(rollpack, gpu):
    assert "\ngpu           cuda:0" in rollpack("doctor")


def test_missing_libraries_are_named_with_the_command_that_installs_them(tmp_path):
    lacking = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("absl", "ZeroMQ")]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *lacking], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert "apt-get install libabsl-dev libzmq3-dev cppzmq-dev\n" in done.stderr
    assert "cxx-compiler libabseil cppzmq\n" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "is_plain"),
    [
        ([], True),
        (["holdem", "run.seconds=5", "actors.envs=8", "--out", "x"], True),
        (["cartpole", "env.name=gym:Acrobot-v1"], False),
        (["cartpole", "model.type=nature"], False),
        (["cartpole", "learner.count=2"], False),
        (["atari"], False),
        (["tic-tac-toe"], False),
        (["my.toml"], False),
        (["--resume", "--out", "x"], False),
    ],
)
def test_train_sets_up_only_what_its_run_needs(tmp_path, arguments, is_plain):
    for folder in ("scripts", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for mock in (tmp_path / "scripts/setup", tmp_path / ".venv/bin/rollpack"):
        mock.write_text('#!/bin/sh\necho "$@"\n')
        mock.chmod(0o755)
    setup, train = output_of(tmp_path / "scripts/train", *arguments, cwd=tmp_path).splitlines()
    assert setup == ("--training" if is_plain else "")
    assert train.split() == ["train", *(arguments or ["cartpole"])]

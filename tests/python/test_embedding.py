"""The examples and the manual's snippets, as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


def output_of(*command, cwd=None):
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_outside_project_links_the_installed_buffer_alone(tmp_path):
    output_of("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "prefix")
    prefix = f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}"
    output_of("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path / "build", prefix)
    output_of("cmake", "--build", tmp_path / "build")
    values = re.findall(r"= (\S+)", output_of(tmp_path / "build/replay"))
    assert values == ["1.00", "2.00", "4.00", "8.00", "16.00"]
    assert not re.search(
        "torch|zmq", output_of("ldd", tmp_path / "build/replay").replace(str(tmp_path), "")
    )


def test_the_dqn_example_learns(device):
    pytest.importorskip("gymnasium")
    output = output_of(sys.executable, ROOT / "examples/dqn.py", "--goal=150", f"--device={device}")
    assert float(output.split()[-1]) >= 150


def test_the_python_in_the_docs_runs(tmp_path):
    for page in ("README.md", "docs/replay.md"):
        snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        assert snippets
        output_of(sys.executable, "-c", "".join(snippets), cwd=tmp_path)

"""The examples and the manual's snippets, as a user runs them."""

import re
import subprocess
import sys

import pytest
from conftest import REPEATABLE, ROOT, output_of, summary


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The C++ examples, as an outside project that finds the installed package."""
    folder = tmp_path_factory.mktemp("outside")
    output_of("cmake", "--install", ROOT / "build", "--prefix", folder / "prefix")
    prefix = f"-DCMAKE_PREFIX_PATH={folder / 'prefix'}"
    output_of("cmake", "-S", ROOT / "examples/cpp", "-B", folder / "build", prefix)
    output_of("cmake", "--build", folder / "build", "--parallel", "2")
    return folder / "build"


def test_an_outside_project_links_the_buffer_alone(built):
    values = re.findall(r"= (\S+)", output_of(built / "replay"))
    assert values == ["1.00", "2.00", "4.00", "8.00", "16.00"]
    assert not re.search("libtorch|libzmq", output_of("ldd", built / "replay"))


def test_an_outside_projects_own_environment_is_learned(built, rollpack, run):
    assert not re.search("libtorch|libcud|libtoml", output_of("ldd", built / "actor"))
    overrides = ("env.name=target", "run.steps=5e4")
    learner, address = rollpack.start_listening("learner", "cartpole", *overrides, out=run)
    output_of(built / "actor", "--connect", address)
    rollpack.finish(learner)
    assert summary(run)["eval_return"] > -4.5
    wrong = subprocess.run([built / "actor", "--conect", address], capture_output=True, check=False)
    assert (wrong.returncode, b'"--conect": expected --connect' in wrong.stderr) == (2, True)


@pytest.mark.parametrize(
    ("lacking", "targets"),
    [("-DCMAKE_DISABLE_FIND_PACKAGE_ZeroMQ=ON", "replay"), ("-DxxHash_INCLUDE_DIR=OFF", "actor")],
)
def test_as_a_subdirectory_each_library_is_there_without_what_the_other_needs(
    tmp_path, lacking, targets
):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(outside CXX)
        add_subdirectory("{ROOT}" rollpack)
        foreach(part replay actor learner)
          if(TARGET rollpack::${{part}})
            message(STATUS "has ${{part}}")
          endif()
        endforeach()""")
    said = output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", lacking)
    assert re.findall(r"-- has (\w+)", said) == [targets]


def test_the_maze_example_is_learned(rollpack, run):
    command = re.search("rollpack (train .*)", (ROOT / "examples/maze.py").read_text())[1]
    rollpack.folder = ROOT
    rollpack(*command.split(), REPEATABLE, "--out", run)
    assert summary(run)["eval_return"] > 0.8  # The shortest ways give 0.9.


def test_the_recurrent_example_learns_to_remember(device):
    output = output_of(sys.executable, ROOT / "examples/recurrent_learner.py", f"--device={device}")
    assert float(output.split()[-1]) > 0.9


def test_the_tree_search_example_finds_the_winning_moves():
    right, total = re.findall(r"\d+", output_of(sys.executable, ROOT / "examples/tree_search.py"))
    assert int(right) >= int(total) - 2  # A random move finds a third.


def test_the_dqn_example_learns(device):
    pytest.importorskip("gymnasium")
    output = output_of(sys.executable, ROOT / "examples/dqn.py", "--goal=150", f"--device={device}")
    assert float(output.split()[-1]) >= 150


def test_the_python_in_the_docs_runs(tmp_path):
    pages = ("replay", "service", "coming-from", "search")
    for page in ("README.md", *(f"docs/{name}.md" for name in pages)):
        snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        assert snippets
        output_of(sys.executable, "-c", "".join(snippets), cwd=tmp_path)

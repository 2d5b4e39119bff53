"""_core.pyi against the compiled module. mypy's stubtest cannot read nanobind's functions."""

import ast
import re

from conftest import ROOT
from rollpack import _core


def takes(function, count):
    """Whether an overload has this many parameters."""
    # A parameter's type may hold commas, within brackets.
    texts = [re.search(r"\((.*)\)", text)[1] for text, *_ in function.__nb_signature__]
    for _ in range(4):
        texts = [re.sub(r"\[[^][]*\]", "", text) for text in texts]
    lists = [[one for one in text.split(", ") if one not in ("", "/", "*")] for text in texts]
    return any(len(names) == count or "**kwargs" in names for names in lists)


def differences(body, runtime):
    stubs = {}
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            stubs[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            stubs[node.target.id] = node
    public = {name for name in vars(runtime) if not name.startswith("_")}
    yield from (f"{runtime.__name__}.{name} has no stub" for name in public - set(stubs))
    for name, node in stubs.items():
        if not hasattr(runtime, name):
            if not name.startswith("_") or name.startswith("__"):
                yield f"{runtime.__name__}.{name} does not exist"
        elif isinstance(node, ast.ClassDef):
            yield from differences(node.body, getattr(runtime, name))
        elif isinstance(node, ast.FunctionDef) and not isinstance(getattr(runtime, name), property):
            count = len(node.args.posonlyargs + node.args.args + node.args.kwonlyargs)
            if not takes(getattr(runtime, name), count):
                yield f"{runtime.__name__}.{name} does not take {count} arguments"


def test_the_stubs_have_the_modules_names_and_numbers_of_arguments():
    stubs = (ROOT / "python/rollpack/_core.pyi").read_text()
    assert list(differences(ast.parse(stubs).body, _core)) == []

    wrong = stubs.replace("def memory_bytes(self", "def memory_bytes(self, extra")
    wrong = wrong.replace("def run_actor(", "def run_actors(")
    assert len(list(differences(ast.parse(wrong).body, _core))) == 3

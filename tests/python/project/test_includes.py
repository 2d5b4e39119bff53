"""scripts/check_includes.py, in a small tree of empty headers."""

import subprocess
import sys

import pytest
from conftest import ROOT

HEADERS = (
    "replay/store/store.h",
    "replay/include/rollpack/block.h",
    "replay/include/rollpack/replay/polling.h",
    "service/include/rollpack/service/client.h",
    "service/include/rollpack/service/server.h",
)


@pytest.mark.parametrize(
    ("source", "include", "fault"),
    [
        ("service/server/a.cc", '"rollpack/replay/polling.h"', None),
        ("actors/loop/a.cc", '"rollpack/service/client.h"', None),
        ("learner/network/torch/a.cc", "<ATen/ATen.h>", None),
        ("tests/service/a.cc", '"replay/store/store.h"', None),
        ("service/server/a.cc", '"replay/store/store.h"', "private to replay/"),
        ("service/server/a.cc", "<replay/store/store.h>", "private to replay/"),
        ("service/server/a.cc", '"../../replay/store/store.h"', "its path from the root"),
        ("replay/feed/a.cc", '"rollpack/service/server.h"', "replay/ may not use service/"),
        ("replay/include/rollpack/replay/a.h", '"replay/store/store.h"', "more widely"),
        ("replay/include/rollpack/a.h", '"rollpack/replay/polling.h"', "more widely"),
        ("service/client/a.cc", '"rollpack/block.h"', "may not use the server or the buffer"),
        ("actors/loop/a.cc", '"rollpack/service/server.h"', "may not use the server"),
        ("learner/run/a.cc", "<ATen/ATen.h>", "LibTorch may be used only"),
        ("replay/store/a.cc", "<cuda_runtime.h>", "CUDA may be used only"),
        ("toys/a.cc", "<vector>", "not listed"),
    ],
)
def test_an_include_is_allowed_or_its_fault_is_named(tmp_path, source, include, fault):
    for path, text in {**dict.fromkeys(HEADERS, ""), source: f"#include {include}\n"}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    command = [sys.executable, ROOT / "scripts/check_includes.py", source]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == (1 if fault else 0), done.stderr
    assert (fault or "") in done.stderr

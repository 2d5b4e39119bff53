"""Checks the direction of every C++ include, as docs/architecture.md gives it.

Usage, from the repository's root: check_includes.py FILE ...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# For each component, the others that it may include. bench/ and tests/ may include anything.
MAY_USE = {
    "schema": (),
    "replay": ("schema",),
    "service": ("schema", "replay"),
    "games": ("schema",),
    "actors": ("schema", "games", "service"),
    "learner": ("schema", "games", "replay", "service"),
    "python": ("schema", "replay", "service", "actors", "learner"),
    "examples": ("schema", "replay", "actors"),
}

# An actor links no buffer. So it may use only this side of service/, which may not use replay/.
CLIENT_SIDE = re.compile(
    r"service/(client/|shards/|transport/"
    r"|include/rollpack/service/"
    r"(buffer_connection|client|pending_write|policy_session|remote_buffer|security)\.h)"
)

# The headers of each library, and the only places that may include them.
LIBRARIES = {
    "LibTorch": (
        r"(ATen|c10|torch)/|rollpack/torch\.h",
        ("learner/network/torch/", "replay/include/rollpack/torch.h"),
    ),
    "CUDA": (
        r"cuda|rollpack/replay/cuda_status\.h",
        (
            "replay/cuda/",
            "replay/kernels/",
            "replay/include/rollpack/replay/cuda_status.h",
            "learner/compute/cuda/",
            "learner/network/torch/cuda/",
        ),
    ),
    "ZeroMQ": (r"zmq", ("service/",)),
}


def component_of(path: str) -> str:
    return path.split("/", maxsplit=1)[0]


def audience_of(path: str) -> int:
    """Who may include a file: 0 for its own component, 1 for the others, and 2 for users."""
    if re.fullmatch(r"\w+/include/rollpack/[^/]+", path) or component_of(path) == "examples":
        return 2
    return 1 if re.match(r"\w+/include/", path) else 0


def resolve(name: str) -> str | None:
    """The path from the root of one of the project's headers."""
    candidates = [name, *(f"{component}/include/{name}" for component in MAY_USE)]
    return next((path for path in candidates if ".." not in path and Path(path).is_file()), None)


def fault_of(source: str, name: str, is_quoted: bool) -> str | None:
    """Why `source` may not include `name`, if it may not."""
    for library, (pattern, places) in LIBRARIES.items():
        if re.match(pattern, name) and not source.startswith(places):
            return f"{library} may be used only in {', '.join(places)}"
    header = resolve(name)
    if header is None:
        is_generated = name.endswith("_generated.h") and component_of(source) == "schema"
        return None if is_generated or not is_quoted else "give its path from the root"
    own, other = component_of(source), component_of(header)
    if other != own and other not in MAY_USE[own]:
        return f"{own}/ may not use {other}/"
    if other != own and audience_of(header) == 0:
        return f"it is private to {other}/"
    if audience_of(header) < audience_of(source):
        return "this file is shared more widely than that header"
    is_client = own == "actors" or CLIENT_SIDE.match(source)
    if is_client and other in ("replay", "service") and not CLIENT_SIDE.match(header):
        return "an actor or a client may not use the server or the buffer"
    return None


def faults_in(source: str) -> Iterator[str]:
    for number, line in enumerate(Path(source).read_text().splitlines(), start=1):
        include = re.match(r'\s*#\s*include\s*([<"])(.+?)[>"]', line)
        if include and (fault := fault_of(source, include[2], is_quoted=include[1] == '"')):
            yield f"{source}:{number}: {include[2]}: {fault}"


def main(sources: list[str]) -> int:
    faults: list[str] = []
    for source in sources:
        if component_of(source) in MAY_USE:
            faults.extend(faults_in(source))
        elif component_of(source) not in ("bench", "tests"):
            faults.append(f"{source}: its component is not listed in MAY_USE")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

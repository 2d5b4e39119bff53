"""Makes Python import rollpack's extension module as it was relinked against the stand-in.

The build copies this file beside that module, and scripts/stand-in puts them on PYTHONPATH.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class RelinkedCore:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name != "rollpack._core":
            return None
        return PathFinder.find_spec(name, [str(Path(__file__).parent)])


sys.meta_path.insert(0, RelinkedCore)

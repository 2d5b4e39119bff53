"""The release's number. pyproject.toml and CMakeLists.txt read it from here."""

__version__ = "0.2.0"

"""Nested mappings, whose entries are fields with names such as "obs.image"."""

from collections.abc import Iterator, Mapping
from typing import Any


def joined(key: Any) -> Any:
    """The field name for a key, which may be a tuple such as ("next", "reward")."""
    is_path = isinstance(key, tuple) and all(isinstance(part, str) for part in key)
    return ".".join(key) if is_path else key


def _leaves(nest: Any, prefix: str) -> Iterator[tuple[Any, Any]]:
    for key, value in nest.items():
        name = joined(key)
        if not isinstance(name, str):
            yield name, value  # The caller refuses it.
        elif hasattr(value, "keys"):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def flatten(nest: Any) -> dict[Any, Any]:
    """Returns the leaves of nested mappings, by field name."""
    flat = {}
    for name, value in _leaves(nest, ""):
        if name in flat:
            raise ValueError(f'field "{name}": appears twice, nested and by its whole name')
        flat[name] = value
    return flat


def unflatten(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Returns nested dicts. A name stays whole where its first part is a field as well."""
    nest: dict[str, Any] = {}
    groups: dict[str, dict[str, Any]] = {}
    for name, value in flat.items():
        first, dot, rest = name.partition(".")
        if dot and first not in flat:
            groups.setdefault(first, {})[rest] = value
        else:
            nest[name] = value
    return nest | {first: unflatten(group) for first, group in groups.items()}

"""Reads the curves of runs, and groups the runs that differ only in their seed."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollpack import _toml
from rollpack._arrays.convert import Array
from rollpack._run.programs import CommandError
from rollpack._run.progress import Metrics

_SEED = "run.seed"


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _read(run: Path) -> list[Metrics]:
    path = run / "metrics.jsonl"
    if not path.is_file():
        raise CommandError(f"{str(run)!r} is not a run folder: it has no metrics.jsonl")
    lines: list[Metrics] = []
    for text in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, KeyError):  # A kill may have cut a line short.
            line = json.loads(text)
            steps = line["steps"]
            # Drop the lines that a killed run wrote after the checkpoint that it resumed from.
            while lines and lines[-1]["steps"] > steps:
                lines.pop()
            lines.append(dict(_flatten(line)))
    if not lines:
        raise CommandError(f"{str(run)!r} has no metrics of a training yet")
    return lines


class Run(NamedTuple):
    """The keys of its metrics and of its settings are dotted paths, such as info.success."""

    path: Path
    lines: list[Metrics]
    settings: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Run":
        lines = _read(path)
        try:
            settings = _toml.loads((path / "config.toml").read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise CommandError(f"cannot read the config.toml of {str(path)!r}: {error}") from None
        return cls(path, lines, dict(_flatten(settings)))

    def series(self, metric: str, by_time: bool) -> tuple[Array, Array]:
        is_evaluation = metric.startswith(("eval_", "lbr_")) or metric == "exploitability"
        x = "seconds" if by_time else "eval_steps" if is_evaluation else "steps"
        known = [line for line in self.lines if line.get(metric) is not None]
        return np.array([line[x] for line in known]), np.array([line[metric] for line in known])


def differing_keys(runs: list[Run]) -> list[str]:
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    return [k for k in keys if any(r.settings.get(k) != runs[0].settings.get(k) for r in runs)]


def group_by_seed(runs: list[Run]) -> list[list[Run]]:
    """Runs with the same settings and different seeds form a group."""
    keys = [key for key in differing_keys(runs) if key != _SEED]
    groups: list[list[Run]] = []
    for run in runs:
        for group in groups:
            is_alike = all(run.settings.get(key) == group[0].settings.get(key) for key in keys)
            if is_alike and all(run.settings[_SEED] != other.settings[_SEED] for other in group):
                group.append(run)
                break
        else:
            groups.append([run])
    return groups


def band(group: list[Run], metric: str, by_time: bool) -> tuple[Array, Array]:
    """Returns a shared axis, as far as every run has come, and a row of values for each run."""
    curves = [(x, y) for x, y in (run.series(metric, by_time) for run in group) if len(x)]
    if not curves:
        return np.empty(0), np.empty((1, 0))
    axis = min((x for x, _ in curves), key=lambda x: x[-1])
    return axis, np.array([np.interp(axis, x, y) for x, y in curves])

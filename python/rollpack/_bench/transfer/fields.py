"""The rows that `rollpack bench transfer` moves: a preset, or the user's own fields."""

import re

from rollpack._bench.workloads import WORKLOADS
from rollpack._options import Field
from rollpack._run.programs import CommandError

SYNTAX = "NAME:DTYPE[:SHAPE][:bits][:stack], such as obs:uint8:4x84x84:stack"
_FIELD = re.compile(r"([^:]+):(\w+)(?::([0-9]{1,12}(?:[x,][0-9]{1,12})*))?((?::bits|:stack)*)")


def parse_fields(words: list[str]) -> dict[str, Field]:
    """The fields that a command line names."""
    if len(words) == 1 and words[0] in WORKLOADS:
        return WORKLOADS[words[0]].all_fields()
    fields = {}
    for word in words:
        if not (found := _FIELD.fullmatch(word)):
            presets = ", ".join(WORKLOADS)
            raise CommandError(f"--fields: got {word!r}, expected one of {presets}, or {SYNTAX}")
        name, dtype, extents, flags = found.groups()
        shape = [int(extent) for extent in re.findall("[0-9]+", extents or "")]
        if name in fields:
            raise CommandError(f"--fields: {name!r} is named twice")
        if "stack" in flags and not shape:
            raise CommandError(f"--fields: {word!r} needs a shape, whose first axis is its frames")
        try:
            fields[name] = Field(shape, dtype, "bits" in flags, shape[0] if "stack" in flags else 0)
        except (TypeError, ValueError) as error:
            raise CommandError(f"--fields: {word!r}: {error}") from None
    return fields

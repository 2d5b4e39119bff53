"""Joins batches in host memory into one block, which reaches a device in one copy."""

from collections.abc import Mapping, Sequence

import numpy as np

from rollpack._arrays import ragged
from rollpack._arrays.convert import Array
from rollpack._arrays.packed import ReceivedBlock, new_block, view
from rollpack._arrays.target import Target
from rollpack._options import Field


def _without_padding(part: Mapping[str, Array], names: list[str]) -> dict[str, Array]:
    values = {
        name: ragged.values_and_offsets(part[name], part[name + ragged.LENGTH])[0] for name in names
    }
    return {**part, **values}


def join(
    fields: dict[str, Field],
    parts: Sequence[Mapping[str, Array]],
    target: Target,
    *,
    as_offsets: bool,
) -> ReceivedBlock:
    """Each part has an array for each field. `as_offsets` drops the padding of varying fields."""
    varying = [name for name in fields if as_offsets and name + ragged.LENGTH in fields]
    parts = [_without_padding(part, varying) for part in parts]
    pieces, fields = {name: [part[name] for part in parts] for name in fields}, dict(fields)
    for name in varying:
        ends = np.concatenate(pieces[name + ragged.LENGTH]).cumsum()
        pieces[name + ragged.OFFSETS] = [np.zeros(1, np.int64), ends]
        fields[name + ragged.OFFSETS] = Field((), "int64")
        fields[name] = Field(pieces[name][0].shape[1:], fields[name].dtype)

    rows = [sum(map(len, own)) for own in pieces.values()]
    packed, starts = new_block(
        [sum(piece.nbytes for piece in own) for own in pieces.values()], target
    )
    host = np.asarray(packed)
    for name, start, count in zip(fields, starts, rows, strict=False):
        np.concatenate(pieces[name], out=view(host, start, count, fields[name]))
    return ReceivedBlock(fields, rows, starts, packed, target)

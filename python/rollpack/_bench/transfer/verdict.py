"""Says in words what the transfer benchmark's figures show."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

Time = dict[str, float]

# To win, a method's median must be better by this factor, and its 90th percentile must be no worse
# than the other method's median.
_MIN_SPEEDUP = 1.1
_PER_FIELD = ("per_field_pageable", "per_field_pinned", "stream_per_field", "batch_call")

# For each comparison: the subject, the baseline, the report's section, the subject's methods and
# the baseline's methods. Each side is represented by its fastest method.
_COMPARISONS = (
    ("Being born packed", "the best per-field way", "uploads", ["born_packed"], _PER_FIELD),
    ("Packing afterwards", "pageable copies", "uploads", ["packed_afterwards"], _PER_FIELD[:1]),
    ("Sending bits", "born packed", "uploads", ["packed_bits"], ["born_packed"]),
    ("Sending indices", "bits", "uploads", ["sparse_indices"], ["packed_bits"]),
    ("A packed host store", "one per field", "from_store", ["staged", "mapped"], ["per_field"]),
    ("A resident store", "a host store", "from_store", ["resident"], ["staged", "mapped"]),
    ("One download", "three", "replies", ["one_packed"], ["three_blocking"]),
)


def _best(times: dict[str, Time], methods: Sequence[str]) -> Time | None:
    measured = [times[name] for name in methods if name in times]
    return min(measured, key=lambda time: time["median_us"], default=None)


def _span(values: Sequence[str], between: str) -> str:
    return values[0] if values[0] == values[-1] else f"{values[0]}{between}{values[-1]}"


def _outcome(own: Time, other: Time) -> str:
    for faster, slower, word in ((own, other, "pays"), (other, own, "loses")):
        if slower["median_us"] >= max(_MIN_SPEEDUP * faster["median_us"], faster["p90_us"]):
            return word
    return "does not pay"


def _clauses(pairs: list[tuple[int, Time, Time]]) -> Iterator[str]:
    for outcome, run in itertools.groupby(pairs, lambda pair: _outcome(*pair[1:])):
        gains = [(size, other["median_us"] / own["median_us"]) for size, own, other in run]
        sizes, ratios = zip(*gains, strict=True)
        rows = _span([f"{size:,}" for size in sizes], " to ")
        times = _span([f"{ratio:.2f}" for ratio in sorted(ratios)], "-")
        yield f"{outcome} at {rows} {'row' if rows == '1' else 'rows'} ({times}x)"


def verdict(report: dict[str, Any]) -> list[str]:
    """A sentence for each comparison that was measured."""
    lines = []
    if not report["crossed_a_link"]:
        lines.append("No GPU was used: this is the host's side alone, and nothing crossed a link.")
    for subject, baseline, section, ours, theirs in _COMPARISONS:
        pairs = []
        for batch in report["batches"]:
            own, other = _best(batch[section], ours), _best(batch[section], theirs)
            if own and other:
                pairs.append((batch["rows"], own, other))
        if pairs:
            lines.append(f"{subject}, against {baseline}: {'; '.join(_clauses(pairs))}.")
    overlap = report["overlap"]
    (clause,) = _clauses([(overlap["rows"], overlap["overlapped"], overlap["copy_then_train"])])
    slowdown = overlap["overlapped"]["median_us"] / overlap["compute_alone"]["median_us"]
    lines.append(
        f"Overlap, against copy-then-train: {clause}. "
        f"The step then takes {slowdown:.2f} times its compute alone."
    )
    return lines

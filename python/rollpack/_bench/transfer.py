"""`rollpack bench transfer`: a table from the measurements of bench/transfer.cc."""

import json
from typing import Any

from rollpack._bench.table import format_table
from rollpack._cli import programs

_METHODS = {
    "per_field_pageable": "per field, pageable",
    "per_field_pinned": "per field, pinned",
    "packed_afterwards": "packed afterwards",
    "born_packed": "born packed",
}


def _cells(batch: dict[str, Any]) -> list[str]:
    times = [batch[method] for method in _METHODS]
    per_field = min(batch[name]["median_us"] for name in _METHODS if name.startswith("per_field"))
    return [
        f"{batch['rows']:,}",
        *(f"{t['median_us']:.2f} ({t['p10_us']:.2f}-{t['p90_us']:.2f})" for t in times),
        f"{per_field / batch['born_packed']['median_us']:.2f}x",
    ]


def bench_transfer(device: str, sizes: list[int]) -> Any:
    """Measures, prints the table, and returns the figures."""
    report = json.loads(programs.output_of("bench-transfer", [device, *map(str, sizes)]))
    rows = [["rows", *_METHODS.values(), "gain"], *map(_cells, report["batches"])]
    print(
        f"{len(report['fields'])} hold'em fields, {report['row_bytes']:,} bytes a row, "
        f"to {report['device']}. Microseconds a batch: median (10th-90th percentile)."
    )
    print(format_table(rows))
    print("gain: the faster per-field way's time over born packed's.")
    if not report["crossed_a_link"]:
        print("No GPU was used: these are copies within host memory, and nothing crossed a link.")
    return report

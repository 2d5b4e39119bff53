"""`rollpack bench transfer`: tables from the measurements of bench/transfer/transfer_bench.h."""

import json
from dataclasses import asdict
from typing import Any

from rollpack._bench.table import format_table
from rollpack._bench.transfer.methods import SECTIONS
from rollpack._bench.transfer.verdict import verdict
from rollpack._options import Field
from rollpack._run import programs


def _number(us: float) -> str:
    return f"{us:,.{2 if us < 10 else 1 if us < 100 else 0}f}"


def _cell(time: dict[str, Any]) -> str:
    spread = (time["p90_us"] - time["p10_us"]) / 2 / time["median_us"]
    share = f" [{time['link_share']:.0%}]" if "link_share" in time else ""
    return f"{_number(time['median_us'])} ~{spread:.0%}{share}"


def _print_tables(report: dict[str, Any]) -> None:
    batches = report["batches"]
    print(", ".join(f"{name} {kind}" for name, kind in report["fields"].items()))
    print(f"{report['row_bytes']:,} bytes a row, to {report['device']}.")
    print("Microseconds a batch: the median, and ~half the range from the 10th to 90th percentile.")
    if report["crossed_a_link"]:
        print(f"In brackets: the share of the link's {report['link_gb_per_s']:.1f} GB/s in use.")
    rows = []
    for section, title, methods in SECTIONS:
        rows += [[""] * (len(batches) + 1), [title, *(f"{batch['rows']:,}" for batch in batches)]]
        rows += [
            [label, *(_cell(batch[section][method]) for batch in batches)]
            for method, label in methods.items()
            if method in batches[0][section]
        ]
    print(format_table(rows))
    print(
        f"\nThe store has {report['store_rows']:,} rows, and up to {report['gather_threads']} "
        "threads gather on either side. Its batches run back to back."
    )
    overlap = report["overlap"]
    print(
        f"Training as long as {overlap['rows']:,} {overlap['route']} rows take: "
        f"{_cell(overlap['compute_alone'])} alone, {_cell(overlap['copy_then_train'])} after the "
        f"copy, {_cell(overlap['overlapped'])} overlapped.\n"
    )


def bench_transfer(
    device: str, fields: dict[str, Field], sizes: list[int], density: float, quick: bool
) -> Any:
    """Measures, prints the tables and the verdict, and returns the figures."""
    request = {
        "fields": [{"name": name, **asdict(field)} for name, field in fields.items()],
        "rows": sorted(set(sizes)),
        "density": density,
        "store_bytes": 2**20 if quick else 2**31,
        "seconds": 0 if quick else 0.15,
    }
    report = json.loads(programs.output_of("bench-transfer", [device, json.dumps(request)]))
    for batch in report["batches"] if report["crossed_a_link"] else ():
        for section, _, _ in SECTIONS:
            for time in batch[section].values():
                time["link_share"] = (
                    time["bytes"] / time["median_us"] / report["link_gb_per_s"] / 1e3
                )
    report["verdict"] = verdict(report)
    _print_tables(report)
    print(*report["verdict"], sep="\n")
    return report

"""`rollpack bench learner`: a table from the measurements of bench/learner_main.cc."""

import json
from typing import Any

from rollpack import _programs as programs
from rollpack._bench.table import format_table

_LABELS = {
    "step": "A training step of 1,024 rows, as a mean of 16",
    "eager_step": "The same in eager LibTorch, with its Adam",
    "round_trip_idle": "An actor's round trip for 256 rows, over ipc",
    "round_trip_training": "The same while it trains",
}


def bench_learner(device: str, seconds: float) -> Any:
    """Measures, prints the table, and returns the figures."""
    with programs.private_address() as address:
        arguments = [device, address, str(seconds)]
        output = programs.output_of("bench-learner", arguments, programs.libtorch_environment())
    report = json.loads(output)
    table = [[f"MLP 128-256-256-16 on {report['device']}", "p50 us", "p99 us"]]
    for key, label in _LABELS.items():
        table.append([label, *(f"{report[key][time]:,.0f}" for time in ("p50_us", "p99_us"))])
    print(format_table(table))
    gain = report["eager_step"]["p50_us"] / report["step"]["p50_us"]
    print(f"The step is {gain:.1f} times as fast as the eager one.")
    return report

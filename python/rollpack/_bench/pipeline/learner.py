"""`rollpack bench learner`: a table from the measurements of bench/learner/main.cc."""

import json
from typing import Any

from rollpack._bench.table import format_table
from rollpack._run import programs
from rollpack._run.pytorch import learner_environment

_LABELS = {
    "step": "A training step of 1,024 rows, as a mean of 16",
    "eager_step": "The same in eager LibTorch, with its Adam",
    "small_step": "A training step of an MLP 4-64-64-2",
    "small_eager_step": "That small step in eager LibTorch",
    "round_trip_idle": "An actor's round trip for 256 rows, over ipc",
    "round_trip_training": "The same while it trains",
}


def bench_learner(device: str, seconds: float) -> Any:
    """Measures, prints the table, and returns the figures."""
    with programs.private_address() as address:
        arguments = [device, address, str(seconds)]
        output = programs.output_of("bench-learner", arguments, learner_environment())
    report = json.loads(output)
    table = [[f"MLP 128-256-256-16 on {report['device']}", "p50 us", "p99 us"]]
    for key, label in _LABELS.items():
        table.append([label, *(f"{report[key][time]:,.0f}" for time in ("p50_us", "p99_us"))])
    print(format_table(table))
    gain = report["eager_step"]["p50_us"] / report["step"]["p50_us"]
    small_gain = report["small_eager_step"]["p50_us"] / report["small_step"]["p50_us"]
    print(
        f"The step is {gain:.1f} times as fast as the eager one; the small step, {small_gain:.1f}."
    )
    return report

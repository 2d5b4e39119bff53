"""`rollpack bench embedding`."""

import importlib.util
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from rollpack._bench.embedding import bit_flipping, in_loops, stores
from rollpack._bench.table import format_table


class Sizes(NamedTuple):
    quick: bool
    games: list[str]
    mapped_bytes: int


def _loop(library: str, steps: int, sizes: Sizes) -> Any:
    report = in_loops.time_in_loop(library, *((1, 200) if sizes.quick else (3, steps)))
    seconds = {key: statistics.median(one["seconds"]) for key, one in report.items()}
    rows = [
        [
            key,
            f"{seconds[key]:.3f}",
            f"{seconds[key] / seconds['own']:.2f}",
            " ".join(f"{score:.0f}" for score in one["returns"]),
        ]
        for key, one in report.items()
    ]
    print(format_table([[f"buffer in {library}", "seconds", "share", "returns"], *rows]))
    return report


def _add(sizes: Sizes) -> Any:
    times = in_loops.time_single_add(0.001 if sizes.quick else 0.1)
    ours, theirs = times["rollpack"], times["cpprb"]
    print(f"Adding one row: {ours:.2f} us, and {theirs:.2f} us in cpprb ({theirs / ours:.1f}x)")
    return times


def _compress(sizes: Sizes) -> Any:
    capacity, seconds = (400, 0.001) if sizes.quick else (1_000_000, 0.1)
    report = {game: stores.measure_compression(game, capacity, seconds) for game in sizes.games}
    times = ("add_us_a_row", "sample_32_us", "sample_512_us")
    rows = [
        [
            game,
            kind,
            f"{one['rows']:,}",
            f"{one['resident_bytes'] / 1e9:.2f}",
            *(f"{one[key]:,.1f}" for key in times),
        ]
        for game, kinds in report.items()
        for kind, one in kinds.items()
    ]
    head = ["game", "store", "rows", "GB", "add, us a row", "sample 32, us", "sample 512, us"]
    print(format_table([head, *rows]))
    return report


def _mapped(sizes: Sizes) -> Any:
    one = stores.measure_mapped_store(*((1, 2) if sizes.quick else (sizes.mapped_bytes, 200)))
    print(
        f"A mapped store of {one['bytes'] / 1e9:.2f} GB, which would "
        f"{'also' if one['fits_in_memory'] else 'not'} fit in memory: filled in "
        f"{one['fill_seconds']:.1f} s, {one['sample_32_us']:,.0f} us for 32 rows of 16 KiB, "
        f"{one['wrong_rows']} rows wrong"
    )
    return one


def _hindsight(sizes: Sizes) -> Any:
    cycles, seeds = (2, 1) if sizes.quick else (60, 3)
    with in_loops.one_torch_thread():
        report = {
            name: [bit_flipping.success_rate(10, cycles, is_on, seed) for seed in range(seeds)]
            for name, is_on in (("with", True), ("without", False))
        }
    for name, rates in report.items():
        print(f"Flipping 10 bits {name} Hindsight:", *(f"{rate:.1%}" for rate in rates))
    return report


# Each part, and the module that it needs.
PARTS: dict[str, tuple[str, Callable[[Sizes], Any]]] = {
    "sb3": ("stable_baselines3", lambda sizes: _loop("stable_baselines3", 6000, sizes)),
    "torchrl": ("torchrl", lambda sizes: _loop("torchrl", 8000, sizes)),
    "add": ("cpprb", _add),
    "compress": ("ale_py", _compress),
    "mapped": ("numpy", _mapped),
    "hindsight": ("torch", _hindsight),
}


def bench_embedding(parts: list[str], sizes: Sizes) -> dict[str, Any]:
    """Prints the figures of each part, and returns them."""
    report = {}
    for part in parts:
        module, measure = PARTS[part]
        if importlib.util.find_spec(module) is None:
            print(f"Skipping {part}, which needs {module}")
        else:
            report[part] = measure(sizes)
        print(flush=True)
    return report

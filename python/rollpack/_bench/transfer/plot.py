"""Draws the transfer benchmark's figures."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rollpack._bench.transfer.methods import SECTIONS


def plot_transfers(report: dict[str, Any], path: Path) -> None:
    """Time against batch size: medians as lines, and the 10th to 90th percentile as bands."""
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    sizes = [batch["rows"] for batch in report["batches"]]
    panels = figure.subplots(1, len(SECTIONS))
    for axes, (section, title, methods) in zip(panels, SECTIONS, strict=True):
        for number, (method, label) in enumerate(methods.items()):
            times = [batch[section].get(method) for batch in report["batches"]]
            if None in times:
                continue
            low, median, high = (
                [t[f"{key}_us"] for t in times] for key in ("p10", "median", "p90")
            )
            line = "o-" if "packed" in label else "s--"
            axes.plot(sizes, median, line, color=f"C{number}", label=label, markersize=4)
            axes.fill_between(sizes, low, high, color=f"C{number}", alpha=0.15, linewidth=0)
        axes.set(title=title, xscale="log", yscale="log", xlabel="rows a batch")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    panels[0].set_ylabel("microseconds a batch")
    where = (
        f"to {report['device']}, whose link carries {report['link_gb_per_s']:.1f} GB/s"
        if report["crossed_a_link"]
        else "within host memory: nothing crossed a link"
    )
    figure.suptitle(f"Rows of {report['row_bytes']:,} bytes, {where}")
    figure.savefig(path, dpi=120)

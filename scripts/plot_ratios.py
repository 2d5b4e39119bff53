"""Draws docs/ratios.png from the README's table of speeds. Run it in the repository's root."""

import re
from pathlib import Path

from matplotlib.figure import Figure

rows = re.findall(r"^\| (.+) \| (.+) \| ([\d.]+)x \|$", Path("README.md").read_text(), re.MULTILINE)
figure = Figure(figsize=(9, 0.34 * len(rows) + 0.8), layout="constrained")
axes = figure.subplots()
bars = axes.barh([work for work, _, _ in rows], [float(ratio) for _, _, ratio in rows])
axes.bar_label(bars, [f"{ratio}x {peer}" for _, peer, ratio in rows], padding=4)
axes.axvline(1, color="black", linewidth=0.8)
axes.invert_yaxis()
axes.set(
    xlabel="Speed relative to the fastest peer, on two CPU cores", xlim=(0, 1.9 * axes.dataLim.x1)
)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig("docs/ratios.png", dpi=100)

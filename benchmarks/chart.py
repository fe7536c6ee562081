"""Draw the README's chart from the whole jobs, the first table of docs/benchmarks.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"

table = re.search(r"(^\|.*\n)+", (DOCS / "benchmarks.md").read_text(), re.MULTILINE)[0]
rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
places = np.arange(len(rows))

figure = Figure((7.5, 3.6), layout="constrained")
axis = figure.add_subplot()
for label, column, shift, colour in [
    ("against the fastest other way", 3, -0.2, "#2a6f97"),
    ("against the usual way", 5, 0.2, "#b8c7d1"),
]:
    ratios = [float(row[column]) for row in rows]
    bars = axis.barh(places + shift, ratios, 0.38, color=colour, label=label)
    axis.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios], padding=3)
axis.set_yticks(places, [row[0] for row in rows])
axis.axvline(1, color="black", linewidth=0.8, zorder=0)
axis.set_xlabel("From raw data to a trained model: tffeed's speed as a multiple")
axis.invert_yaxis()
axis.legend(frameon=False, loc="lower right")
axis.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "speed.png", dpi=110)

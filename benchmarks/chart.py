"""Draw the README's chart from the first table of docs/benchmarks.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
SHOWN = [
    "32 floats, batch 32",
    "64 floats, batch 512",
    "32×32×3 images",
    "224×224×3 images",
    "frame of 40 columns, by column",
    "memmap",
    "stream of array rows",
    "Parquet, 33 columns",
    "compressed HDF5",
    "padded rows",
    "fit, small MLP",
]

rows = [line.split("|")[1:] for line in (DOCS / "benchmarks.md").read_text().splitlines()]
measured = {cells[0].strip(): cells[3] for cells in reversed(rows) if len(cells) > 5}
ratios = [float(measured[name]) for name in SHOWN]

figure = Figure((7.5, 4), layout="constrained")
axis = figure.add_subplot()
bars = axis.barh(SHOWN, ratios, color=["#2a6f97" if ratio >= 1 else "#999" for ratio in ratios])
axis.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios], padding=3)
axis.axvline(1, color="black", linewidth=0.8)
axis.set_xlabel("tffeed's speed, as a multiple of the peer's")
axis.invert_yaxis()
axis.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "speed.png", dpi=110)

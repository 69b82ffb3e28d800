"""Draws the core operations' ratios."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.operations import mean_of


def draw(ratios: Mapping[str, Mapping[str, float]], path: Path) -> None:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.subplots()
    labels = [f"{operation}  {mean_of(operation, row):.1f}x" for operation, row in ratios.items()]
    means = [mean_of(operation, row) for operation, row in ratios.items()]
    axes.barh(labels, [mean - 1 for mean in means], left=1, color="#d5dee8", label="geometric mean")
    for marker, tree in zip("os^Dvp", next(iter(ratios.values())), strict=True):
        axes.plot([row[tree] for row in ratios.values()], labels, marker, markersize=5, label=tree)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1x", "2x", "5x", "10x", "20x", "50x"])
    axes.set_xlim(left=1)
    axes.set_xlabel("freetree's speed over the faster of JAX and optree")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "freetree"}):
        figure.savefig(path, metadata={"Date": None})

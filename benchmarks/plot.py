"""Draws the comparison."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.comparison import Result


def draw(results: Sequence[Result], path: Path) -> None:
    panels = {
        "CPU per turn, ms": [each.plain.cpu_ms for each in results],
        "With 200 messages of history, ms": [each.long.cpu_ms for each in results],
        "500 sessions: median turn, s (ideal 2)": [each.crowd.median_seconds for each in results],
    }
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    colours = ["#0b7285", *["#adb5bd"] * (len(results) - 2), "#dee2e6"]
    for axes, (title, values) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        axes.bar_label(
            axes.barh([each.name for each in results], values, color=colours), fmt="%.1f", padding=3
        )
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(xticks=[], xlim=(0, max(values) * 1.15), ylim=(len(results) - 0.5, -0.5))
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=130)

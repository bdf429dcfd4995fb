"""Charts of speed relative to XLA, with one panel for each machine."""

import hashlib
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from PIL import Image

from harness.raw import WHOLE_PROGRAMS, Machines, Rows, rows_of, stem_of
from reports import ratios
from reports.tables import COLUMNS, PEERS

Panels = dict[str, Rows]  # A chart's rows for each machine.

# The suites in each chart, and its text for readers who cannot see it.
CHARTS = {
    "programs": (
        WHOLE_PROGRAMS,
        "Speed of each whole program under accelerate, relative to plain JAX",
    ),
    "loops": (("loops",), "Speed of each round trip relative to XLA"),
    "operations": (
        ("fft", "dct", "convolution", "movement"),
        "Speed of each single operation relative to XLA",
    ),
}
WIN, LOSS = "#4c8fc7", "#d9604c"
MARKERS = dict(zip(PEERS, "XosD^vP", strict=True))
COLOURS = dict(zip(PEERS, ("C1", "C2", "C4", "C5", "C8", "C9", "black"), strict=True))


def panels_of(machines: Machines, chart: str) -> Panels:
    panels = {
        label: {
            case: row
            for suite in CHARTS[chart][0]
            for case, row in rows_of(machines.get(stem_of(stem, suite)), suite).items()
        }
        for stem, label in COLUMNS.items()
    }
    return {machine: rows for machine, rows in panels.items() if rows}


def _digest(panels: Panels) -> str:
    return hashlib.sha256(json.dumps(panels).encode()).hexdigest()


def is_current(path: Path, panels: Panels) -> bool:
    """Returns whether a chart shows these data.

    Pixels differ between versions of matplotlib, so a chart carries a digest of its data.
    """
    if not panels or not path.exists():
        return not panels and not path.exists()
    with Image.open(path) as image:
        return image.info.get("Source") == _digest(panels)


def _draw_panel(axes: Any, rows: Rows) -> list[float]:
    """Draws one machine's bars and its peers' markers, and returns the speeds that they show."""
    speeds = ratios.speedups(rows)
    # Bars start at XLA's speed on a log scale, so that a loss shows as plainly as a win.
    colours = [WIN if speed >= 1 else LOSS for speed in speeds]
    axes.barh(list(rows), [speed - 1 for speed in speeds], left=1, color=colours)
    for i, speed in enumerate(speeds):
        axes.text(
            1.02, i, f"{speed:.2f}", va="center", size=8, transform=axes.get_yaxis_transform()
        )
    for peer in PEERS:
        points = {case: s for case, row in rows.items() if (s := ratios.speedup(row, of=peer))}
        if points:
            style = {"marker": MARKERS[peer], "color": COLOURS[peer], "label": peer}
            axes.scatter(list(points.values()), list(points), s=14, zorder=3, **style)
            speeds += points.values()
    axes.axvline(1, color="black", linewidth=1)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    return speeds


def draw(path: Path, panels: Panels) -> None:
    height = 1.2 + 0.19 * max(map(len, panels.values()))
    figure = Figure(figsize=(5.5 * len(panels), height), layout="constrained")
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    speeds = [1.0]
    for axes, (machine, rows) in zip(grid, panels.items(), strict=True):
        speeds += _draw_panel(axes, rows)
        axes.set_title(machine, size=10)
        axes.set_xlabel("speed relative to XLA (bars: jaxops)", size=9)

    low, high = min(speeds) / 1.15, max(speeds) * 1.15
    wide = high / low > 8
    marks = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if wide else (0.2, 0.5, 0.75, 1, 1.5, 2, 3, 5)
    for axes in grid:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(marks, [f"{mark:g}x" for mark in marks])
        axes.set_xlim(low, high)
        axes.set_axisbelow(True)
        axes.grid(axis="x", color="0.9")
    legend = {n: h for axes in grid for h, n in zip(*axes.get_legend_handles_labels(), strict=True)}
    if legend:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=6, fontsize=8)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100, metadata={"Source": _digest(panels)})

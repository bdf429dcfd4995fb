"""Turns timings into a Markdown table and a chart."""

import math
import statistics
from collections.abc import Callable
from pathlib import Path

Timings = dict[str, dict[str, float]]  # Milliseconds, by case and contender.

CONTENDERS = ("jaxops", "XLA", "copy", "PyTorch", "SciPy", "ducc0", "oaconvolve")
_RATIOS = {
    "XLA": ("XLA",),
    "a copy": ("copy",),
    "the faster of XLA and PyTorch": ("XLA", "PyTorch"),
    "the best of SciPy and ducc0": ("SciPy", "ducc0", "oaconvolve"),
}


def speedups(timings: Timings, rivals: tuple[str, ...]) -> list[float]:
    """jaxops's speed over that of the fastest of `rivals`, for each case that has one."""
    return [
        min(row[name] for name in rivals if name in row) / row["jaxops"]
        for row in timings.values()
        if any(name in row for name in rivals)
    ]


def table(timings: Timings) -> str:
    present = [name for name in CONTENDERS if any(name in row for row in timings.values())]
    lines = [
        f"| case | {' | '.join(present)} | XLA / jaxops |",
        f"|---|{'--:|' * (len(present) + 1)}",
    ]
    for case, row in timings.items():
        cells = " | ".join(f"{row[name]:.3g}" if name in row else "-" for name in present)
        cells = cells.replace("inf", "wrong")
        lines.append(f"| {case} | {cells} | {row['XLA'] / row['jaxops']:.2f} |")
    lines.append("")
    for label, rivals in _RATIOS.items():
        if set(rivals) & set(present) - ({"XLA"} if len(rivals) > 1 else set()):
            ratios = speedups(timings, rivals)
            lines.append(
                f"- Speed against {label}: {statistics.geometric_mean(ratios):.2f}x "
                f"(geometric mean), {min(ratios):.2f}x at worst."
            )
    extra = max(row["jaxops first call"] - row["XLA first call"] for row in timings.values())
    lines.append(f"- First call, less XLA's: {extra:+.0f} ms at worst.")
    return "\n".join(lines)


def chart(timings: Timings, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.2 * len(timings)), layout="constrained")
    axes = figure.subplots()

    def speed(name: str) -> Callable[[dict[str, float]], float]:
        return lambda row: row["XLA"] / row.get(name, math.inf) or math.nan

    axes.barh(list(timings), list(map(speed("jaxops"), timings.values())), label="jaxops")
    for name, marker in zip(CONTENDERS[3:], "osD^", strict=True):
        if any(name in row for row in timings.values()):
            values = list(map(speed(name), timings.values()))
            axes.plot(
                values,
                list(timings),
                marker,
                color=f"C{CONTENDERS.index(name) - 2}",
                markersize=4,
                label=name,
            )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="speed relative to XLA (higher is better)", ylim=(len(timings) - 0.4, -0.6))
    axes.tick_params(axis="y", labelsize=8)
    axes.legend(loc="best", fontsize=8)
    figure.suptitle(title, fontsize=10)
    figure.savefig(path, dpi=90)

"""Markdown tables of one suite's results."""

import statistics
from collections.abc import Callable, Iterable, Sequence

from harness.raw import Record, Row, Rows
from reports import ratios

PEERS = ("jax.scipy", "PyTorch", "SciPy", "ducc0", "oaconvolve", "FFTW", "MKL")
# The raw files that have a column in the summaries, and the headings of those columns.
COLUMNS = {"cpu": "CPU", "h100": "H100"}
MISSING = "Not measured."


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """Formats a table. The first `labels` columns are aligned left, and the others right."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    rule = f"|{'---|' * labels}{'--:|' * (len(header) - labels)}"
    return "\n".join([lines[0], rule, *lines[1:]]) if len(lines) > 1 else MISSING


def figure(row: Row, name: str, scale: float = 1) -> str:
    """Formats one entry of a row to three significant digits."""
    if name not in row:
        return "-"
    value = row[name]
    return "wrong" if value is None else f"{float(f'{scale * value:.3g}'):g}"


def ratio(value: float | None, suffix: str = "") -> str:
    return "-" if value is None else f"{value:.2f}{suffix}"


def mean_and_worst(values: Sequence[float], suffix: str = "") -> str:
    mean = ratios.mean(values)
    return "-" if mean is None else f"{ratio(mean, suffix)} ({ratio(min(values), suffix)})"


def timings(rows: Rows, scale: float = 1) -> str:
    contenders = ("jaxops", "XLA", "by hand", "copy", *PEERS)
    names = [n for n in contenders if any(n in r for r in rows.values())]
    table = markdown(
        ["Case", *names, "XLA / jaxops"],
        (
            [case, *(figure(row, name, scale) for name in names), ratio(ratios.speedup(row))]
            for case, row in rows.items()
        ),
    )
    values = ratios.speedups(rows)
    if (mean := ratios.mean(values)) is None:
        return table
    return (
        f"{table}\n\nAgainst XLA: {mean:.2f}x in the geometric mean, {min(values):.2f}x at worst."
    )


def skipped(record: Record) -> str:
    """Names the cases that a missing library kept from running, in paragraphs to follow a table."""
    return "".join(
        f"\n\n`{case}` was skipped: {why}." for case, why in record.get("skipped", {}).items()
    )


def solves(rows: Rows) -> str:
    names, rivals = ("jaxops", "copy", "XLA", "SciPy"), ("XLA", "SciPy")
    table = markdown(
        ["Case", *names, "best rival / jaxops"],
        (
            [case, *(figure(row, name) for name in names), ratio(ratios.speedup(row, rivals))]
            for case, row in rows.items()
        ),
    )
    summary = mean_and_worst(ratios.speedups(rows, rivals), "x")
    return (
        table if summary == "-" else f"{table}\n\nIn the geometric mean (and at worst): {summary}."
    )


def filters(rows: Rows) -> str:
    """Tabulates a filter's time against its peer's, and its gradient's against its own."""
    peers = [name for name in ("SciPy", "CuPy") if any(name in row for row in rows.values())]
    names = ["jaxops", *peers, "with the gradient"]
    return markdown(
        ["Case", *names, "speed-up", "gradient / value"],
        (
            [
                case,
                *(figure(row, name) for name in names),
                ratio(ratios.speedup(row, peers)),
                ratio(ratios.speedup(row, ["with the gradient"])),
            ]
            for case, row in rows.items()
        ),
    )


def columns(rows: Rows, cell: Callable[[Row, str], str] = lambda row, n: ratio(row.get(n))) -> str:
    """Tabulates figures that are not times, such as memory, with a column for each key."""
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    return markdown(
        ["Case", *names],
        ([case, *(cell(row, n) for n in names)] for case, row in rows.items()),
    )


def sharded(rows: Rows) -> str:
    """Tabulates times on several devices, and what they keep of the speed-up on one."""
    lines, shares = [], []
    for case, row in rows.items():
        alone = ratios.speedup({name: row.get(f"{name}, one device") for name in ("jaxops", "XLA")})
        share = alone and (ratios.speedup(row) or 0) / alone
        shares += [share] if share else []
        cells = figure(row, "jaxops"), figure(row, "XLA"), ratio(ratios.speedup(row)), ratio(alone)
        lines.append([case, *cells, f"{share:.0%}" if share else "-"])
    mean = (
        [["geometric mean", *"----", f"{statistics.geometric_mean(shares):.0%}"]] if shares else []
    )
    return markdown(["Case", "jaxops", "XLA", "speed-up", "on one device", "kept"], lines + mean)


def variants(rows: Rows) -> str:
    """Tabulates the keys "jaxops, <variant>" and "XLA, <variant>", with XLA's in brackets."""
    keys = dict.fromkeys(key for row in rows.values() for key in row)
    names = [key.removeprefix("jaxops, ") for key in keys if key.startswith("jaxops, ")]
    return markdown(
        ["Case", *names],
        (
            [case, *(f"{figure(row, f'jaxops, {n}')} ({figure(row, f'XLA, {n}')})" for n in names)]
            for case, row in rows.items()
        ),
    )

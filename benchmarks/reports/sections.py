"""The generated parts of the documentation, each made from the raw results of all machines."""

import functools
import statistics
from collections.abc import Callable, Sequence

from harness.raw import Machines, Rows, rows_of
from reports import ratios, tables
from reports.tables import MISSING, figure, markdown, mean_and_worst, ratio

HEADLINES = {
    "loops": "FFT and inverse in a loop, everyday sizes",
    "fft": "large FFTs",
    "dct": "DCTs",
    "convolution": "convolutions",
    "stft": "STFTs and their inverses",
    "movement": "band part, transposes, diagonals",
}
DESCRIPTIONS = {
    "programs": "whole programs, under `accelerate`",
    "placement": "data movement and direct convolutions among other steps, likewise",
    "loops": "round trips in a loop",
    "fft": "large transforms over any axes",
    "random-fft": "random shapes and axes, with primes",
    "fft-gradient": "`value_and_grad` of transform, multiply, inverse",
    "dct": "`dctn` and `idctn`",
    "convolution": "`fftconvolve`, 1-D to 3-D",
    "convolution-gradient": "causal convolution with both gradients",
    "stft": "`stft` and `istft`, beside sliced frames in `jax.numpy`",
    "signal": "programs on `jaxops.signal`, beside the same in `jax.numpy`",
    "movement": "band part, transposes, order switches, diagonals",
    "permutations": "random ones of rank 2 to 10; 40 MB, or 500 MB on a GPU",
    "float-permutations": "random ones of float32, rank 2 to 6 and 200 MB",
    "awkward": "tiny axes and matrices, odd strides",
    "cached-movement": "`movement` at 1 to 8 MB",
    "cached-permutations": "`permutations` at 1 to 8 MB",
    "tiny": "calls that are all overhead",
}
FFTW_AND_MKL = ("FFTW", "MKL", "PyTorch")  # On x86, PyTorch's FFT is MKL's.
YARDSTICKS = {
    "a copy": (("copy",), ("movement", "permutations", "float-permutations", "awkward")),
    "PyTorch": (("PyTorch",), ("fft", "random-fft", "movement")),
    "the faster of FFTW and MKL": (FFTW_AND_MKL, ("loops", "fft", "random-fft")),
    "the best of `jax.numpy`, `jax.scipy` and PyTorch": (
        ("XLA", "jax.scipy", "PyTorch"),
        ("stft",),
    ),
    "the best of SciPy and ducc0": (
        ("SciPy", "ducc0", "oaconvolve"),
        ("fft", "random-fft", "dct", "convolution"),
    ),
}
LOSS = 0.97  # Anything closer to XLA is within the noise of the quietest machine.


def _means(
    machines: Machines, suite: str, rivals: Sequence[str] = ("XLA",), suffix: str = ""
) -> list[str]:
    return [
        mean_and_worst(ratios.speedups(rows_of(results, suite), rivals), suffix)
        for results in machines.values()
    ]


def _measured(rows: Sequence[Sequence[str]], labels: int) -> list[Sequence[str]]:
    return [row for row in rows if set(row[labels:]) != {"-"}]


def _page_faults(machines: Machines, suites: Sequence[str]) -> str:
    records = [results[s] for results in machines.values() for s in suites if s in results]
    fresh = any(record.get("allocator") == "default" for record in records)
    return "\n\nThe CPU's figures include page faults on fresh memory." if fresh else ""


def setups(machines: Machines) -> str:
    suites: dict[tuple[str, str, str], list[str]] = {}
    versions: dict[tuple[str, str, str], dict[str, str]] = {}
    for results in machines.values():
        for suite, record in results.items():
            # Suites share a row unless they disagree about a version.
            for variant in map(str, range(len(results) + 1)):
                key = (record["hardware"], record.get("allocator", "-"), variant)
                known = versions.setdefault(key, {})
                if all(known.get(name, v) == v for name, v in record["versions"].items()):
                    known |= record["versions"]
                    suites.setdefault(key, []).append(f"`{suite}`")
                    break
    rows = (
        [key[0], ", ".join(f"{n} {v}" for n, v in versions[key].items()), key[1], ", ".join(names)]
        for key, names in suites.items()
    )
    return markdown(["Hardware", "Software", "Allocator", "Suites"], rows, labels=4)


def programs_headline(machines: Machines) -> str:
    row = ["whole programs", *_means(machines, "programs", suffix="x")]
    table = markdown(["Speed-up: mean (worst)", *machines], _measured([row], 1))
    return table + _page_faults(machines, ["programs"])


def operations_headline(machines: Machines) -> str:
    rows = [[label, *_means(machines, suite, suffix="x")] for suite, label in HEADLINES.items()]
    table = markdown(["Speed-up: mean (worst)", *machines], _measured(rows, 1))
    return table + _page_faults(machines, list(HEADLINES))


def summary(machines: Machines) -> str:
    def count(suite: str) -> str:
        counts = (len(rows_of(results, suite)) for results in machines.values())
        return " / ".join(map(str, dict.fromkeys(filter(None, counts))))

    rows = [[f"`{s}`", text, count(s), *_means(machines, s)] for s, text in DESCRIPTIONS.items()]
    return markdown(["Suite", "What it times", "Cases", *machines], _measured(rows, 3), labels=2)


def yardsticks(machines: Machines) -> str:
    # On a GPU, PyTorch's FFT is not MKL's.
    cpu_only = {name: results if name == "CPU" else {} for name, results in machines.items()}
    rows = [
        [label, f"`{suite}`", *_means(cpu_only if "MKL" in rivals else machines, suite, rivals)]
        for label, (rivals, suites) in YARDSTICKS.items()
        for suite in suites
    ]
    return markdown(["Against", "Suite", *machines], _measured(rows, 2), labels=2)


def instruction_sets(machines: Machines) -> str:
    rivals = {"XLA": ("XLA",), "FFTW": ("FFTW",), "MKL": FFTW_AND_MKL[1:], "faster": FFTW_AND_MKL}
    rows = [
        [
            record["hardware"],
            suite.rsplit("-", 1)[1],
            *(mean_and_worst(ratios.speedups(record["cases"], names)) for names in rivals.values()),
        ]
        for suite, record in machines["CPU"].items()
        if suite.startswith("loops-")
    ]
    return markdown(["Hardware", "Held to", *rivals], rows, labels=2)


def losses(machines: Machines) -> str:
    rows = [
        [machine, f"`{suite}`", case, ratio(speedup)]
        for machine, results in machines.items()
        for suite in DESCRIPTIONS
        for case, row in rows_of(results, suite).items()
        if (speedup := ratios.speedup(row)) and speedup < LOSS
    ]
    if not rows:
        return f"No measured case is below {LOSS} of XLA's speed."
    table = markdown(["Machine", "Suite", "Case", "XLA / jaxops"], rows, labels=3)
    return f"Every case below {LOSS} of XLA's speed:\n\n{table}"


def first_calls(machines: Machines) -> str:
    def cell(rows: Rows, name: str) -> str:
        times = [time / 1e3 for row in rows.values() if (time := row.get(f"{name} first call"))]
        if len(times) < ratios.FEWEST_CASES:
            return "-"
        return f"{statistics.median(times):.2f} ({max(times):.2f})"

    names = ("jaxops", "XLA")
    rows = [
        [
            f"`{suite}`",
            *(cell(rows_of(r, suite), name) for r in machines.values() for name in names),
        ]
        for suite in ("programs", *HEADLINES)
    ]
    header = ["Suite", *(f"{machine}, {name}" for machine in machines for name in names)]
    return markdown(header, _measured(rows, 1))


def _across_machines(machines: Machines, suite: str, title: str, ours: str, theirs: str) -> str:
    """For a suite whose cases differ between machines only in the sizes after their labels."""
    by_machine = [
        {case.rsplit(" ", 2)[0]: row for case, row in rows_of(results, suite).items()}
        for results in machines.values()
    ]
    header, rows = [title], {label: [f"`{label}`"] for cases in by_machine for label in cases}
    for machine, cases in zip(machines, by_machine, strict=True):
        header += [f"{machine}, {ours}", theirs, "speed-up"]
        for label, cells in rows.items():
            row = cases.get(label, {})
            cells += [figure(row, "jaxops"), figure(row, "XLA"), ratio(ratios.speedup(row))]
    return markdown(header, rows.values())


def _for_each_machine(machines: Machines, suite: str, table: Callable[[Rows], str]) -> str:
    parts = [
        f"On the {machine if machine == 'CPU' else results[suite]['hardware']}:\n\n{table(rows)}"
        for machine, results in machines.items()
        if (rows := rows_of(results, suite))
    ]
    return "\n\n".join(parts) or MISSING


def _growth(rows: Rows) -> str:
    """The suite lists each case, and then the same at ten times the size."""
    cases = list(rows.items())
    return markdown(
        ["Smaller case", "jaxops", "XLA"],
        (
            [case, *(f"{(large[n] or 0) / (small[n] or 1):.1f}" for n in ("jaxops", "XLA"))]
            for (case, small), (_, large) in zip(cases[::2], cases[1::2], strict=False)
        ),
    )


def _cpu_only(machines: Machines, suite: str, table: Callable[[Rows], str]) -> str:
    return table(rows_of(machines["CPU"], suite))


Section = Callable[[Machines], str]


def _each(suite: str, table: Callable[[Rows], str] = tables.timings) -> Section:
    return lambda machines: _for_each_machine(machines, suite, table)


SECTIONS: dict[str, Section] = {
    "programs-headline": programs_headline,
    "operations-headline": operations_headline,
    "setups": setups,
    "summary": summary,
    "yardsticks": yardsticks,
    "instruction-sets": instruction_sets,
    "losses": losses,
    "first-calls": first_calls,
    "programs": lambda m: _across_machines(m, "programs", "Program", "accelerated", "plain"),
    "placement": lambda m: _across_machines(m, "placement", "Program", "accelerated", "plain"),
    "loops": _each("loops", functools.partial(tables.timings, scale=1e3)),
    **{suite: _each(suite) for suite in ("fft", "dct", "convolution", "stft", "movement")},
    "signal": lambda m: _across_machines(m, "signal", "Program", "jaxops", "plain"),
    **{suite: _each(suite, tables.solves) for suite in ("banded", "banded-definite")},
    "banded-gradient": _each("banded-gradient", tables.columns),
    "scaling": _each("scaling", _growth),
    "memory": _each("memory", tables.columns),
    "program-memory": _each(
        "program-memory", functools.partial(tables.columns, cell=tables.figure)
    ),
    "rewriting": lambda m: _cpu_only(m, "rewriting", tables.columns),
    "threads": lambda m: _cpu_only(m, "threads", tables.variants),
    "fresh-pages": lambda m: _cpu_only(m, "fresh-pages", tables.variants),
    "distributed-memory": lambda m: _cpu_only(m, "distributed-memory", tables.columns),
}

"""The generated parts of the documentation, each made from the raw results of all machines."""

import functools
import statistics
from collections.abc import Callable, Sequence

from harness.raw import OF_THE_COMPILER, WHOLE_PROGRAMS, Machines, Rows, rows_of, stem_of
from reports import ratios, tables
from reports.tables import COLUMNS, MISSING, figure, markdown, mean_and_worst, ratio

HEADLINES = {
    "loops": "FFT and inverse in a loop, everyday sizes",
    "fft": "large FFTs",
    "dct": "DCTs",
    "convolution": "convolutions",
    "stft": "STFTs and their inverses",
    "movement": "band part, transposes, diagonals",
}
PROGRAM_HEADLINES = {
    "jobs on third-party libraries": ("libraries",),
    "the benchmarks' own FFT programs": ("programs", "field-programs", "idioms"),
    "textbook programs with bands and diagonals": ("matrix-programs",),
}
DESCRIPTIONS = {
    "libraries": "jobs on third-party libraries, under `accelerate`",
    "programs": "whole programs of transforms and elementwise steps",
    "field-programs": "whole programs with sums, contractions, gathers and awkward lengths",
    "idioms": "whole programs in the habits of a dozen more fields",
    "matrix-programs": "textbook programs with diagonal and banded matrices",
    "generated": "[generated programs](benchmark-cases.md#generated-programs)",
    "planes": "`ifft2(k * fft2(u))` on many planes of up to 128 x 128",
    "lengths": "the same, and its real form, with sides drawn from 17 to 3000",
    "placement": "data movement and direct convolutions among other steps, under `accelerate`",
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
    "the best of SciPy and XLA's tridiagonal solve": (("XLA", "SciPy"), ("banded",)),
    "SciPy, or on a GPU CuPy": (("SciPy", "CuPy"), ("filters",)),
    "the best of SciPy and ducc0": (
        ("SciPy", "ducc0", "oaconvolve"),
        ("fft", "random-fft", "dct", "convolution"),
    ),
}
# The rivals in each suite whose losses are listed.
RIVALS = dict.fromkeys(DESCRIPTIONS, ("XLA",)) | dict.fromkeys(
    ("banded", "banded-definite"), ("XLA", "SciPy")
)
PERCENTILES = {"Worst": 0, "5%": 0.05, "25%": 0.25, "Median": 0.5, "75%": 0.75, "Best": 1}
LOSS = 0.97  # Anything closer to XLA is within the noise of the quietest machine.


def _rows(machines: Machines, machine: str, suite: str) -> Rows:
    return rows_of(machines.get(stem_of(machine, suite)), suite)


def _columns(machines: Machines, suite: str) -> dict[str, Rows]:
    """Returns a suite's rows for each column of the summaries."""
    return {label: _rows(machines, stem, suite) for stem, label in COLUMNS.items()}


def _means(
    machines: Machines, suite: str, rivals: Sequence[str] = ("XLA",), suffix: str = ""
) -> list[str]:
    columns = _columns(machines, suite).values()
    return [mean_and_worst(ratios.speedups(rows, rivals), suffix) for rows in columns]


def _measured(rows: Sequence[Sequence[str]], labels: int) -> list[Sequence[str]]:
    return [row for row in rows if set(row[labels:]) != {"-"}]


def _caveats(machines: Machines, suites: Sequence[str]) -> str:
    """Returns paragraphs that say where a table's figures were not taken in the usual way."""
    text = ""
    for machine, label in COLUMNS.items():
        stem = stem_of(machine, suites[0])
        held = machines[stem]["suites"] if stem in machines else {}
        records = [held[suite] for suite in suites if suite in held]
        if any(record.get("allocator") == "default" for record in records):
            text += f"\n\nThe {label}'s figures include page faults on fresh memory."
        if skipped := [f"`{case}`" for record in records for case in record.get("skipped", {})]:
            text += (
                f"\n\nThe {label}'s figures leave out {', '.join(skipped)}, for want of a library."
            )
    return text


def setups(machines: Machines) -> str:
    rows = []
    for stem, results in machines.items():
        origin = results["origin"]
        others = [record.get("versions", {}) for record in results["suites"].values()]
        software = dict.fromkeys(
            f"{n} {v}" for named in (origin["versions"], *others) for n, v in named.items()
        )
        rows.append([f"`{stem}.json`", origin["hardware"], origin["commit"], ", ".join(software)])
    return markdown(["Raw file", "Hardware", "Commit", "Software"], rows, labels=4)


def programs_headline(machines: Machines) -> str:
    def cell(stem: str, suites: Sequence[str]) -> str:
        speedups = [ratios.speedups(_rows(machines, stem, suite)) for suite in suites]
        # A mean that lacked one of its suites would claim more than was measured.
        joined = [speedup for part in speedups for speedup in part] if all(speedups) else []
        return mean_and_worst(joined, "x")

    rows = [
        [label, *(cell(stem, suites) for stem in COLUMNS)]
        for label, suites in PROGRAM_HEADLINES.items()
    ]
    table = markdown(["Speed-up: mean (worst)", *COLUMNS.values()], rows)
    return table + _caveats(machines, [s for suites in PROGRAM_HEADLINES.values() for s in suites])


def operations_headline(machines: Machines) -> str:
    rows = [[label, *_means(machines, suite, suffix="x")] for suite, label in HEADLINES.items()]
    table = markdown(["Speed-up: mean (worst)", *COLUMNS.values()], _measured(rows, 1))
    return table + _caveats(machines, list(HEADLINES))


def summary(machines: Machines, of_the_compiler: bool) -> str:
    def count(suite: str) -> str:
        counts = map(len, _columns(machines, suite).values())
        return " / ".join(map(str, dict.fromkeys(filter(None, counts))))

    rows = [
        [f"`{suite}`", text, count(suite), *_means(machines, suite)]
        for suite, text in DESCRIPTIONS.items()
        if (suite in OF_THE_COMPILER) == of_the_compiler
    ]
    header = ["Suite", "What it times", "Cases", *COLUMNS.values()]
    return markdown(header, _measured(rows, 3), labels=2)


def yardsticks(machines: Machines) -> str:
    # On a GPU, PyTorch's FFT is not MKL's.
    cpu_only = {stem: results for stem, results in machines.items() if stem == "cpu"}
    rows = [
        [label, f"`{suite}`", *_means(cpu_only if "MKL" in rivals else machines, suite, rivals)]
        for label, (rivals, suites) in YARDSTICKS.items()
        for suite in suites
    ]
    return markdown(["Against", "Suite", *COLUMNS.values()], _measured(rows, 2), labels=2)


def instruction_sets(machines: Machines) -> str:
    rivals = {"XLA": ("XLA",), "FFTW": ("FFTW",), "MKL": FFTW_AND_MKL[1:], "faster": FFTW_AND_MKL}
    rows = [
        [
            results["origin"]["hardware"],
            suite.removeprefix("loops-"),
            *(mean_and_worst(ratios.speedups(record["cases"], names)) for names in rivals.values()),
        ]
        for results in machines.values()
        for suite, record in results["suites"].items()
        if suite.startswith("loops-")
    ]
    return markdown(["Hardware", "Held to", *rivals], rows, labels=2)


def losses(machines: Machines) -> str:
    rows = []
    # A machine without a column of its own may still have timed the generated programs.
    others = {
        stem.removesuffix("-programs"): results["origin"]["hardware"]
        for stem, results in machines.items()
        if rows_of(results, "generated") and stem.removesuffix("-programs") not in COLUMNS
    }
    for stem, label in (COLUMNS | others).items():
        for suite, rivals in RIVALS.items():
            slower = sorted(
                (speedup, case)
                for case, row in _rows(machines, stem, suite).items()
                if (speedup := ratios.speedup(row, rivals)) and speedup < LOSS
            )
            if slower:
                cases = "; ".join(f"{case} **{ratio(speedup)}**" for speedup, case in slower)
                rows.append([label, f"`{suite}`", cases])
    if not rows:
        return f"No measured case is below {LOSS} of XLA's speed."
    table = markdown(["Machine", "Suite", "Cases, each with its speed-up"], rows, labels=3)
    return f"Every case below {LOSS} of XLA's speed, or for a banded solve of SciPy's:\n\n{table}"


def first_calls(machines: Machines) -> str:
    """Summarises the study of first calls, whose cases are named "<group>: <case>"."""

    def cell(rows: Rows, group: str, name: str) -> str:
        times = [
            t for case, row in rows.items() if case.startswith(f"{group}:") and (t := row[name])
        ]
        if len(times) < ratios.FEWEST_CASES:
            return "-"
        return f"{statistics.median(times):.2f} ({max(times):.2f})"

    columns, names = _columns(machines, "first-calls"), ("jaxops", "XLA")
    groups = dict.fromkeys(case.partition(":")[0] for rows in columns.values() for case in rows)
    rows = [
        [group, *(cell(cases, group, name) for cases in columns.values() for name in names)]
        for group in groups
    ]
    header = ["Cases", *(f"{label}, {name}" for label in columns for name in names)]
    return markdown(header, _measured(rows, 1))


def distribution(machines: Machines) -> str:
    """Tabulates the speed-ups of the generated programs by percentile."""
    rows = []
    for results in machines.values():
        speedups = sorted(ratios.speedups(rows_of(results, "generated")))
        if len(speedups) >= ratios.FEWEST_CASES:
            at = [speedups[round(share * (len(speedups) - 1))] for share in PERCENTILES.values()]
            rows.append([results["origin"]["hardware"], str(len(speedups)), *map(ratio, at)])
    return markdown(["Hardware", "Programs", *PERCENTILES], rows)


def distributed_summary(machines: Machines) -> str:
    rows = rows_of(machines.get("simulated"), "distributed-memory").values()
    if not rows:
        return MISSING
    ours, theirs = (max(row[name] or 0 for row in rows) for name in ("jaxops", "jnp.fft"))
    return (
        f"From 8 to 512 devices, a distributed transform or Poisson solve takes temporaries of at\n"
        f"most {ours:.1f} input shards on each device, where plain JAX takes up to {theirs:.0f}."
    )


def _across_machines(machines: Machines, suite: str, ours: str = "accelerated") -> str:
    """Tabulates a suite whose cases differ between machines only in the sizes after their names."""
    columns = {
        label: {case.rsplit(" ", 2)[0]: row for case, row in rows.items()}
        for label, rows in _columns(machines, suite).items()
    }
    header, rows = (
        ["Program"],
        {name: [f"`{name}`"] for cases in columns.values() for name in cases},
    )
    for label, cases in columns.items():
        header += [f"{label}, {ours}", "plain", "speed-up"]
        for name, cells in rows.items():
            row = cases.get(name, {})
            cells += [figure(row, "jaxops"), figure(row, "XLA"), ratio(ratios.speedup(row))]
    return markdown(header, rows.values()) + _caveats(machines, [suite])


def _for_each_machine(machines: Machines, suite: str, table: Callable[[Rows], str]) -> str:
    parts = [
        f"{results['origin']['hardware']}:\n\n{table(rows)}"
        for results in machines.values()
        if (rows := rows_of(results, suite))
    ]
    return "\n\n".join(parts) or MISSING


def _growth(rows: Rows) -> str:
    """Tabulates the `scaling` suite, which lists each case and then the same ten times as large."""
    cases = list(rows.items())
    return markdown(
        ["Smaller case", "jaxops", "XLA"],
        (
            [case, *(f"{(large[n] or 0) / (small[n] or 1):.1f}" for n in ("jaxops", "XLA"))]
            for (case, small), (_, large) in zip(cases[::2], cases[1::2], strict=False)
        ),
    )


Section = Callable[[Machines], str]


def _each(suite: str, table: Callable[[Rows], str] = tables.timings) -> Section:
    return lambda machines: _for_each_machine(machines, suite, table)


SECTIONS: dict[str, Section] = {
    "programs-headline": programs_headline,
    "operations-headline": operations_headline,
    "setups": setups,
    "programs-summary": functools.partial(summary, of_the_compiler=True),
    "operations-summary": functools.partial(summary, of_the_compiler=False),
    "yardsticks": yardsticks,
    "instruction-sets": instruction_sets,
    "losses": losses,
    "first-calls": first_calls,
    "generated": distribution,
    "distributed-summary": distributed_summary,
    **{
        suite: functools.partial(_across_machines, suite=suite)
        for suite in (*WHOLE_PROGRAMS, "idioms", "planes", "placement")
    },
    "matrix-programs": _each("matrix-programs"),
    "lengths": _each("lengths"),
    "loops": _each("loops", functools.partial(tables.timings, scale=1e3)),
    **{suite: _each(suite) for suite in ("fft", "dct", "convolution", "stft", "movement")},
    "signal": lambda m: _across_machines(m, "signal", "jaxops"),
    **{suite: _each(suite, tables.solves) for suite in ("banded", "banded-definite")},
    "banded-gradient": _each("banded-gradient", tables.columns),
    "filters": _each("filters", tables.filters),
    "scaling": _each("scaling", _growth),
    "memory": _each("memory", tables.columns),
    "program-memory": _each(
        "program-memory", functools.partial(tables.columns, cell=tables.figure)
    ),
    "rewriting": _each("rewriting", tables.columns),
    "threads": _each("threads", tables.variants),
    "fresh-pages": _each("fresh-pages", tables.variants),
    "sharded": _each("sharded", tables.sharded),
    "distributed-memory": _each("distributed-memory", tables.columns),
}

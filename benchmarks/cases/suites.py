"""The lists of cases. Each suite takes whether it runs on a GPU, where the arrays are larger."""

import importlib.metadata
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cases import (
    field_programs,
    generated,
    idioms,
    library_jobs,
    loops,
    matrix_programs,
    operations,
    placement,
    programs,
    signals,
)
from cases.operations import band, fft, transpose
from cases.shapes import random_shape, with_random_factors
from harness.case import Case, OptionalCase

TO_NCHW, TO_NHWC, SWAP = (0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1)
QUBITS = (
    *(7, 19, 24, 2, 14, 21, 0, 25, 11, 5, 17, 9, 22),
    *(3, 20, 13, 1, 16, 8, 23, 18, 4, 12, 6, 15, 10),
)


def _qubits(count: int) -> Case:
    return transpose("T qubits", (2,) * count, "complex64", tuple(q for q in QUBITS if q < count))


def _movement(size: int) -> list[Case]:
    """Lists the data movement cases, sized for the cache (0), main memory (1) or a GPU (2)."""

    def pick(*choices: Any) -> Any:
        return choices[size]

    return [
        band("tril", pick((4, 512, 512), (64, 512, 512), (512, 512, 512)), "float32", -1, 0),
        band("+-8", pick((1024, 1024), (4096, 4096), (16384, 16384)), "float32", 8, 8),
        *([band("tril", (64, 2047, 2047), "bfloat16", -1, 0)] if size == 2 else []),
        band("triu", (pick(4096, 65536, 524288), 16, 16), "float32", 0, -1),
        transpose("T", pick((1024, 1024), (4096, 4096), (8192, 16384)), "float32", (1, 0)),
        transpose("T", pick((751, 503), (3001, 2003), (9001, 7003)), "float64", (1, 0)),
        transpose("T", pick((2048, 2048), (8192, 8192), (16384, 16384)), "uint8", (1, 0)),
        transpose("T (2,0,1)", (pick(64, 256, 512),) * 3, "float32", (2, 0, 1)),
        transpose(
            "T heads",
            pick((4, 256, 16, 64), (16, 1024, 16, 64), (32, 4096, 32, 64)),
            "bfloat16",
            (0, 2, 1, 3),
        ),
        *([transpose("T", (1 << 22, 5, 7), "float32", SWAP)] if size == 2 else []),
        transpose(
            "T reverse",
            pick((10, 9) * 3, (16, 15) * 3, (24, 23, 22, 21, 20, 19)),
            "float32",
            (5, 4, 3, 2, 1, 0),
        ),
        _qubits(pick(19, 22, 26)),
        transpose("H", (pick(2, 32, 256), 512, 512), "complex64", SWAP, conjugate=True),
        transpose("nhwc>nchw", (pick(4, 32, 1024), 224, 224, 3), "float32", TO_NCHW),
        transpose("nhwc>nchw", (pick(1, 8, 64), 1080, 1920, 3), "uint8", TO_NCHW),
        transpose("nchw>nhwc", (pick(2, 32, 256), 256, 56, 56), "float16", TO_NHWC),
        operations.diag(pick(1024, 4096, 16384), "float32"),
    ]


def _permutation(seed: int, rank: int, dtype: str, megabytes: float) -> Case:
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, rank, megabytes * 1e6 / np.dtype(dtype).itemsize)
    axes = identity = tuple(range(rank))
    while axes == identity:
        axes = tuple(rng.permutation(rank).tolist())
    return transpose(f"T ({''.join(map(str, axes))})", shape, dtype, axes)


def _permutations(megabytes: Callable[[int], float]) -> list[Case]:
    dtypes = ("uint8", "float16", "float32", "complex64", "complex128")
    return [_permutation(i, 2 + i % 9, dtypes[i % 5], megabytes(i)) for i in range(40)]


def float_permutations(gpu: bool) -> list[Case]:
    """Transposes at the sizes and ranks at which tensor transposition libraries are compared."""
    chosen = transpose("T (13042)", (28, 28, 48, 28, 48), "float32", (1, 3, 0, 4, 2))
    return [chosen, *(_permutation(100 + i, 2 + i % 5, "float32", 200) for i in range(19))]


def awkward(gpu: bool) -> list[Case]:
    """Data movement on the kinds of shape that each need a code path of their own."""
    size = 400_000_000 if gpu else 40_000_000
    return [
        *(transpose("T", (8, size // 8 // c, c), "uint8", SWAP) for c in (2, 4, 7, 8)),
        *(transpose("T", (8, c, size // 8 // c), "uint8", SWAP) for c in (2, 3, 8)),
        transpose("T", (8, size // 8 // 10, 5), "float16", SWAP),
        transpose("T", (8, 6, size // 8 // 24), "float32", SWAP),
        transpose("T", (size // 9, 3, 3), "uint8", SWAP),
        transpose("T", (size // 64, 4, 4), "float32", SWAP),
        transpose("T", (size // 4096, 32, 32), "float32", SWAP),
        transpose("T", (size // 10007, 10007), "uint8", (1, 0)),
        transpose("T (1,0,2)", (size // 9000, 3000, 3), "uint8", (1, 0, 2)),
        transpose("T (1,0,2)", (size // 500500, 500, 1001), "uint8", (1, 0, 2)),
        band("tril", (size // 9, 3, 3), "uint8", -1, 0),
        band("+-1", (size // 40804, 101, 101), "float32", 1, 1),
        operations.matrix_diag((size // 256, 8), "float32"),
        operations.matrix_set_diag((size // 40000, 100, 100), "float32"),
    ]


def tiny(gpu: bool) -> list[Case]:
    """Calls whose time is all overhead."""
    return [
        band("tril", (8, 8), "float32", -1, 0),
        transpose("T", (8, 8), "float32", (1, 0)),
        operations.diag(8, "float32"),
        operations.diag_part((8, 8), "float32"),
        fft("fft", "fftn", (8, 8), "complex64", (1,)),
        operations.diag_part((128 if gpu else 64,) * 4, "float32"),
    ]


def ffts(gpu: bool) -> list[Case]:
    if gpu:
        return [
            fft("fft", "fftn", (65536, 1024), "complex64", (1,)),
            fft("ifft", "ifftn", (65536, 1024), "complex64", (1,)),
            fft("fft axis0", "fftn", (1024, 65536), "complex64", (0,)),
            fft("fft mid", "fftn", (64, 1024, 1024), "complex64", (1,)),
            fft("ifft2", "ifftn", (8192, 8192), "complex64", (0, 1)),
            fft("rfft", "rfftn", (131072, 1024), "float32", (1,)),
            fft("irfft", "irfftn", (131072, 513), "complex64", (1,)),
            fft("rfft2 nhwc", "rfftn", (32, 256, 256, 64), "float32", (1, 2)),
            fft("irfft2 nhwc", "irfftn", (32, 256, 129, 64), "complex64", (1, 2)),
            fft("rfftn", "rfftn", (512, 512, 512), "float32", (0, 1, 2)),
            fft("irfftn", "irfftn", (512, 512, 257), "complex64", (0, 1, 2)),
            fft("fftn", "fftn", (96,) * 4, "complex64", (0, 1, 2, 3)),
        ]
    return [
        fft("fft", "fftn", (4096, 1024), "complex64", (1,)),
        fft("fft axis0", "fftn", (1024, 4096), "complex64", (0,)),
        fft("fft", "fftn", (1 << 22,), "complex64", (0,)),
        fft("fft prime", "fftn", (1024, 1009), "complex128", (1,)),
        fft("ifft2", "ifftn", (2048, 2048), "complex64", (0, 1)),
        fft("rfft", "rfftn", (8192, 1024), "float32", (1,)),
        fft("rfft2 nhwc", "rfftn", (16, 128, 128, 32), "float32", (1, 2)),
        fft("irfft2 nhwc", "irfftn", (16, 128, 65, 32), "complex64", (1, 2)),
        fft("rfftn", "rfftn", (192, 192, 192), "float64", (0, 1, 2)),
        fft("fftn", "fftn", (48,) * 4, "complex64", (0, 1, 2, 3)),
    ]


def random_ffts(gpu: bool) -> list[Case]:
    """FFTs of random shapes. A third of the lengths are prime, and a third are 2-3-5-smooth."""
    result = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        function, rank = ("fftn", "ifftn", "rfftn", "irfftn")[seed % 4], 1 + (seed + 2) // 3 % 4
        drawn = random_shape(rng, rank, (3e7 if gpu else 2e6) * rng.uniform(0.5, 1.5))
        axes = tuple(sorted(rng.permutation(rank)[: rng.integers(1, rank + 1)].tolist()))
        shape = list(with_random_factors(rng, drawn, axes))
        if function == "irfftn":
            shape[axes[-1]] = shape[axes[-1]] // 2 + 1
        real, complex_ = ("float64", "complex128") if seed % 5 == 4 else ("float32", "complex64")
        label = f"{function} ({''.join(map(str, axes))})"
        result.append(
            fft(label, function, tuple(shape), real if function == "rfftn" else complex_, axes)
        )
    return result


def convolutions(gpu: bool) -> list[Case]:
    return [
        operations.convolution((256 if gpu else 16, 256, 1024), (1, 256, 1024), (2,)),
        operations.convolution((128 if gpu else 8, 500000), (1, 257), (1,)),
        operations.convolution((64 if gpu else 8, 1000, 1000), (1, 32, 32), (1, 2)),
        operations.convolution((256 if gpu else 8, 48000), (1, 12000), (1,)),
        operations.convolution((64 if gpu else 4, 100000), (1, 1001), (1,), "float64"),
        operations.convolution((32 if gpu else 2, 360, 640, 3), (1, 15, 15, 1), (1, 2)),
        operations.convolution((256 if gpu else 80,) * 3, (9, 9, 9), (0, 1, 2)),
    ]


def dcts(gpu: bool) -> list[Case]:
    n = 16 if gpu else 1
    return [
        operations.dct((32, 2048, 2048), (1, 2)) if gpu else operations.dct((2048, 2048), (0, 1)),
        operations.dct((n, 1000, 1000), (1, 2), label="idctn"),
        operations.dct((2048 * n, 1024), (1,), label="dctn rows"),
        operations.dct((512 * n, 1009), (1,), label="dctn prime rows"),
        operations.dct((16384 * n, 8, 8), (1, 2), label="dctn blocks"),
        operations.dct((n, 360, 640, 3), (1, 2), label="idctn nhwc"),
        operations.dct((256 if gpu else 96,) * 3, (0, 1, 2), "float64"),
    ]


def fft_gradients(gpu: bool) -> list[Case]:
    n = 16 if gpu else 1
    return [
        operations.spectral_layer((32, 256, 256, 64) if gpu else (16, 128, 128, 32)),
        operations.spectral_layer((2 * n, 96, 96, 20)),
        operations.filtered_loss((256 * n, 4096), "float32", 1),
        operations.filtered_loss((512 * n, 1000), "complex64", 1),
        operations.filtered_loss((4 * n, 384, 384), "complex64", 2),
        operations.filtered_loss((n, 96, 96, 96), "float64", 3),
    ]


def convolution_gradients(gpu: bool) -> list[Case]:
    n = 16 if gpu else 1
    shapes = [
        (4 * n, 256, 1024),
        (4 * n, 256, 4096),
        (8 * n, 256, 256),
        (2 * n, 128, 3000),
        (n, 64, 16384),
        (n, 8, 131072),
    ]
    return [operations.causal_gradient(shape) for shape in shapes]


def around_32_mib(gpu: bool) -> list[Case]:
    """Cases with results just under and over the size from which glibc maps every block afresh."""
    families: list[Callable[[int], Case]] = [
        lambda n: band("tril", (n // 256, 512, 512), "float32", -1, 0),
        lambda n: transpose("T", (n, 1024), "float32", (1, 0)),
        lambda n: fft("fft", "fftn", (n // 2, 1024), "complex64", (1,)),
        lambda n: fft("rfft", "rfftn", (n, 1024), "float32", (1,)),
    ]
    return [] if gpu else [family(n) for family in families for n in (8000, 8192)]


def scaling(gpu: bool) -> list[Case]:
    """One case of each family, at a benchmark's size and at ten times that."""
    sizes = (8, 80) if gpu else (1, 10)
    families: list[Callable[[int], Case]] = [
        lambda n: band("tril", (64 * n, 512, 512), "float32", -1, 0),
        lambda n: transpose("T", (4096 * n, 4096), "float32", (1, 0)),
        lambda n: operations.matrix_diag((16 * n, 1024), "float32"),
        lambda n: fft("fft mid", "fftn", (4 * n, 1024, 1024), "complex64", (1,)),
        lambda n: fft("fft", "fftn", (n << 22,), "complex64", (0,)),
        lambda n: fft("irfft2 nhwc", "irfftn", (16 * n, 128, 65, 32), "complex64", (1, 2)),
        lambda n: operations.dct((n, 2048, 2048), (1, 2)),
        lambda n: operations.convolution((8, 500000 * n), (1, 257), (1,)),
    ]
    # Only jaxops and XLA are reported, and at these sizes the others would take minutes.
    return [replace(family(n), peers={}, read_share=None) for family in families for n in sizes]


SUITES: dict[str, Callable[[bool], Sequence[Case | OptionalCase]]] = {
    "libraries": library_jobs.suite,
    "programs": programs.suite,
    "field-programs": field_programs.suite,
    "idioms": idioms.suite,
    "matrix-programs": matrix_programs.suite,
    "placement": placement.suite,
    "planes": generated.planes,
    "lengths": generated.lengths,
    "generated": generated.suite,
    "loops": loops.suite,
    "fft": ffts,
    "random-fft": random_ffts,
    "fft-gradient": fft_gradients,
    "dct": dcts,
    "convolution": convolutions,
    "convolution-gradient": convolution_gradients,
    "stft": signals.stfts,
    "signal": signals.suite,
    "movement": lambda gpu: _movement(2 if gpu else 1),
    "permutations": lambda gpu: _permutations(lambda seed: 500 if gpu else 40),
    "float-permutations": float_permutations,
    "awkward": awkward,
    # At these sizes a GPU would time only the launch, which `tiny` covers.
    "cached-movement": lambda gpu: [] if gpu else _movement(0),
    "cached-permutations": lambda gpu: [] if gpu else _permutations(lambda seed: 1 + seed % 8),
    "tiny": tiny,
    "scaling": scaling,
    "around-32-mib": around_32_mib,
}
# The study of fresh pages runs the first once for each allocator. The second takes long to compile.
ON_REQUEST = ("around-32-mib", "generated")


class Selection(NamedTuple):
    cases: list[Case]
    versions: dict[str, str]  # The versions of the third-party libraries that the cases call.
    skipped: dict[str, str]  # The missing library of each case that cannot run.
    failed: dict[str, str]  # The error of each case whose library could not set it up.


def select(suite: str, gpu: bool, match: str = "") -> Selection:
    """Returns the cases of a suite whose names match an expression, ready to compile."""
    selection = Selection([], {}, {}, {})
    for case in SUITES[suite](gpu):
        if not re.search(match, case.name):
            continue
        if isinstance(case, Case):
            selection.cases.append(case)
            continue
        try:
            selection.versions[case.package] = importlib.metadata.version(case.package)
            selection.cases.append(case.build())
        except ImportError as error:
            selection.skipped[case.name] = f"{case.package} cannot be imported ({error})"[:300]
        except Exception as error:
            traceback.print_exc()
            selection.failed[case.name] = f"{type(error).__name__}: {error}"[:300]
    return selection

"""Draws random calls of each family of operations, with NumPy's or SciPy's results for them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
import scipy.signal

import jaxops
import support
from support import (
    DTYPES,
    assert_close,
    assert_same_bits,
    bands,
    filters,
    random_bits,
    random_values,
    stfts,
    widened,
)

INEXACT = ["f4", "f4", "f8", "c8", "c8", "c16"]
NORMS = [None, "ortho", "forward"]


class Draw(NamedTuple):
    function: Callable
    inputs: list
    expected: np.ndarray
    compare: Callable = assert_same_bits


def pick(rng, options):
    return options[rng.integers(len(options))]


def log_uniform(rng, low, high):
    return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))


def any_bits(rng, shape, dtype=None):
    dtype = dtype or pick(rng, pick(rng, [DTYPES, support.ONE_DTYPE_PER_SIZE]))
    return random_bits(shape, dtype, rng.integers(1000))


def matrices(rng):
    batch = [log_uniform(rng, 1, 12) for _ in range(rng.integers(3))]
    return any_bits(rng, (*batch, log_uniform(rng, 1, 200), log_uniform(rng, 1, 200)))


def band(rng):
    x = matrices(rng)
    lower, upper = (log_uniform(rng, 1, 300) - 2 for _ in range(2))
    if rng.random() < 0.25:
        name, k = pick(rng, ["tril", "triu"]), lower - upper
        return Draw(partial(getattr(jaxops, name), k=k), [x], support.triangle(name, x, k))
    bound = pick(rng, [int, jnp.int32, jnp.int64])
    function = partial(jaxops.band_part, num_lower=bound(lower), num_upper=upper)
    return Draw(function, [x], support.band_part(x, lower, upper))


def transpose(rng):
    if rng.random() < 0.03:
        # This matrix overflows the caches, and the rows of input and output are whole cache lines.
        shape, axes = (pick(rng, [4096, 4160]), 64 * rng.integers(65, 70)), (1, 0)
        x = any_bits(rng, shape, "f4")
    else:
        rank = pick(rng, [0, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 14])
        sizes = np.exp(rng.dirichlet(np.ones(rank)) * rng.uniform(4, 13))
        shape = 2 ** np.log2(sizes).round() if rng.random() < 0.3 else sizes.round()
        x, axes = any_bits(rng, tuple(shape.astype(int))), rng.permutation(rank).tolist()
    conjugate = rng.random() < 0.5
    expected = support.conjugated(x) if conjugate and x.dtype.kind == "c" else x
    function = partial(jaxops.transpose, axes=axes, conjugate=conjugate)
    return Draw(function, [x], expected.transpose(axes))


def diagonals(rng):
    name = pick(rng, ["matrix_diag", "matrix_diag_part", "matrix_set_diag", "tensor"])
    if name == "tensor":
        name = pick(rng, ["tensor_diag", "tensor_diag_part"])
        shape = [log_uniform(rng, 1, 9) for _ in range(rng.integers(1, 4))]
        x = any_bits(rng, shape * (2 if name == "tensor_diag_part" else 1))
        return Draw(getattr(jaxops, name), [x], getattr(support, name)(x))
    x = matrices(rng)
    rows, columns = x.shape[-2:]
    lowest = int(rng.integers(1 - rows, columns))
    options = {
        "k": (lowest, min(lowest + log_uniform(rng, 1, 100) - 1, columns - 1)),
        "align": pick(rng, support.ALIGNMENTS),
    }
    packed = any_bits(rng, support.matrix_diag_part(x, **options).shape, x.dtype)
    padding = {"padding_value": pick(rng, [0, 1])}
    inputs, more = {
        "matrix_diag": ([packed], {"num_rows": rows, "num_cols": columns, **padding}),
        "matrix_diag_part": ([x], padding),
        "matrix_set_diag": ([x, packed], {}),
    }[name]
    options |= more
    return Draw(
        partial(getattr(jaxops, name), **options),
        inputs,
        getattr(support, name)(*inputs, **options),
    )


def length_up_to(rng, most):
    """Draws a length that is a power of two, a product of small primes, or any number."""
    n = log_uniform(rng, 2, max(most, 2))
    return pick(rng, [1 << n.bit_length() - 1, scipy.fft.next_fast_len(n, real=True), n])


def transform_arguments(rng):
    if rng.random() < 0.25:
        # These shapes have one long axis, or a few planes that each fit in cache.
        n = pick(rng, [8192, 12288, 20001, 30375])
        shape, axes = pick(rng, [([n], [0]), ([2, n, 5], [1]), ([8, n // 64, 128], [1, 2])])
        return shape, {"s": [shape[axis] for axis in axes], "axes": axes, "norm": pick(rng, NORMS)}
    rank, shape = pick(rng, [1, 2, 2, 2, 3, 3, 4, 5]), []
    for _ in range(rank):
        shape.append(length_up_to(rng, min(2000, 100_000 / np.prod(shape))))
    shape = rng.permutation(shape).tolist()
    axes = rng.permutation(rank)[: log_uniform(rng, 1, rank)].tolist()
    s = [length_up_to(rng, 2 * shape[axis]) if rng.random() < 0.3 else shape[axis] for axis in axes]
    return shape, {"s": s, "axes": axes, "norm": pick(rng, NORMS)}


def fft(rng, arguments=transform_arguments):
    name = pick(rng, ["fftn", "ifftn", "rfftn", "irfftn"])
    shape, options = arguments(rng)
    x = random_values(shape, pick(rng, INEXACT), rng.integers(1000))
    x = x.real.copy() if name == "rfftn" else x
    expected = getattr(np.fft, name)(widened(x), **options)
    return Draw(partial(getattr(jaxops.fft, name), **options), [x], expected, assert_close)


def chain(rng):
    """Draws a transform of planes, in a batch that is made on the device and overflows its L2."""
    name = pick(rng, ["fftn", "rfftn", "irfftn", "ifftn", "rfftn", "irfftn"])
    channels = pick(rng, [1, 1, 1, 3, 8, 16, 32, 96])
    s = [2048, 2048]
    while s[0] * s[1] * min(channels, 32) > 2**20:
        s = [2 ** int(rng.integers(6, 11)), 2 ** int(rng.integers(6, 11) + ("r" in name))]
    extents = [s[0], s[1] // 2 + 1 if name == "irfftn" else s[1]]
    extents = [n + pick(rng, [0, 0, 0, 0, -9, 5]) for n in extents]
    shape, axes = [extents[0], pick(rng, [1, 1, 1, 2]), extents[1], channels], [-4, -2]
    if rng.random() < 0.2:
        shape, s, axes = [3, *shape], [4, *s], [-5, *axes]
    options = {"s": s, "axes": axes, "norm": pick(rng, NORMS)}
    x = random_values(shape, "f4" if name == "rfftn" else pick(rng, ["f4", "c8", "c8"]))
    factors, weights = rng.uniform(1, 2, (2, 2**24 // x.size + int(rng.integers(1, 9))))

    def function(x):
        batch = factors.astype("f4").reshape(-1, *[1] * x.ndim) * x
        y = getattr(jaxops.fft, name)(batch, **options)
        mean = (weights / (weights @ factors)).reshape(-1, *[1] * x.ndim)
        return (mean * y).sum(0).astype(y.dtype)

    return Draw(jax.jit(function), [x], getattr(np.fft, name)(widened(x), **options), assert_close)


def dct(rng, arguments=transform_arguments):
    name = pick(rng, ["dctn", "idctn", "dstn", "idstn"])
    shape, options = arguments(rng)
    options |= {"type": pick(rng, [1, 2, 2, 3, 4]), "orthogonalize": pick(rng, [None, True, False])}
    x = random_values(shape, pick(rng, ["f4", "f4", *INEXACT]), rng.integers(1000))
    # SciPy ignores `orthogonalize` for complex input.
    real, imaginary = (getattr(scipy.fft, name)(widened(v), **options) for v in (x.real, x.imag))
    expected = real + 1j * imaginary if x.dtype.kind == "c" else real
    return Draw(partial(getattr(jaxops.fft, name), **options), [x], expected, assert_close)


def layouts(rng):
    """Draws a layout that the CPU treats specially: lines with a large prime, planes or volumes."""
    rows = [pick(rng, [2, 33]), pick(rng, [257, 113 * 16, 127 * 32])], [1]
    stack = [pick(rng, [16, 32]), pick(rng, [96, 128]), pick(rng, [128, 130])]
    shape, axes = pick(rng, [rows, (stack, [1, 2]), (stack, [0, 1, 2])])
    return pick(rng, [fft, dct])(rng, lambda _: (shape, {"axes": axes}))


def slice_blocks(rng):
    """Draws a transform of many slices, which the CPU moves in slice blocks.

    The lines are very short or only a few lie side by side, and they may be padded or cropped.
    """
    columns = pick(rng, [1, 1, 2, 3, log_uniform(rng, 2, 40)])
    extent = log_uniform(rng, 2, 16 if columns == 1 else 500 / columns)
    shape = [log_uniform(rng, 24, 100_000 / (extent * columns)), extent, columns]
    length = pick(rng, [extent, extent, log_uniform(rng, 2, 2 * extent)])
    options = {"s": [length], "axes": [1], "norm": pick(rng, NORMS)}
    return pick(rng, [fft, fft, dct])(rng, lambda _: (shape, options))


def packed_rows(rng):
    """Draws a transform of whole short rows, perhaps with other axes before or after them."""
    length = pick(rng, [2 ** int(rng.integers(3, 10)), 4 * log_uniform(rng, 2, 200), 256, 512])
    shape = [log_uniform(rng, 1, 6), log_uniform(rng, 1, 200), length + pick(rng, [0, 0, 1])]
    options = {"axes": pick(rng, [[2], [2], [1, 2], [2, 1], [0, 2]]), "norm": pick(rng, NORMS)}
    return fft(rng, lambda _: (shape, options))


def convolve(rng):
    mode, rank = pick(rng, support.MODES), rng.integers(1, 5)
    axes = tuple(rng.permutation(rank)[: log_uniform(rng, 1, min(rank, 3))].tolist())
    sizes = np.sort(np.exp(rng.uniform(0, 8.5 / len(axes), (2, rank))).astype(int), axis=0)[::-1]
    for axis in set(range(rank)) - set(axes):
        sizes[:, axis] = np.where(rng.random(2) < 0.3, 1, log_uniform(rng, 2, 60 / rank))
    if mode != "circular" and rng.random() < 0.3:
        sizes = sizes[::-1]
    dtype = pick(rng, INEXACT)
    a, b = (random_values(shape, dtype, rng.integers(1000)) for shape in sizes)
    expected, slack = support.convolution_and_slack(a, b, mode, axes)
    function = partial(jaxops.fftconvolve, mode=mode, axes=axes)
    return Draw(function, [a, b], expected, partial(assert_close, slack=slack))


def stft(rng):
    n_fft = pick(
        rng, [log_uniform(rng, 1, 300), 2 ** int(rng.integers(2, 15)), pick(rng, [45, 400, 1155])]
    )
    hop, frames = (
        max(log_uniform(rng, 1, 60) * n_fft // 40, 1),
        log_uniform(rng, 1, 1e6 / (n_fft + 2000)),
    )
    options = {
        "n_fft": n_fft,
        "hop_length": hop,
        "window": "hamming",
        "center": pick(rng, [False, True]),
    }
    batch, dtype = (
        [log_uniform(rng, 1, 6) for _ in range(rng.integers(3))],
        pick(rng, ["f4", "f4", "f8"]),
    )
    samples = n_fft + int(rng.integers((frames - 1) * hop, frames * hop))
    if rng.random() < 0.5:
        y = random_values((*batch, samples), dtype, rng.integers(1000))
        return Draw(
            partial(jaxops.signal.stft, **options),
            [y],
            stfts.stft(widened(y), **options),
            assert_close,
        )
    z = random_values(
        (*batch, n_fft // 2 + 1, frames), np.result_type(dtype, "c8"), rng.integers(1000)
    )
    options["length"] = pick(rng, [None, samples, samples // 2 + 1, 2 * samples])
    return Draw(
        partial(jaxops.signal.istft, **options),
        [z],
        stfts.istft(widened(z), **options),
        assert_close,
    )


def banded(rng):
    name = pick(rng, ["solve", "solve", "matmul", "solveh", "solve_triangular"])
    widths = pick(
        rng,
        [
            [1, 1],
            [2, 2],
            [log_uniform(rng, 1, 30) - 1 for _ in range(2)],
            [int(rng.integers(9)), 190],
        ],
    )
    size, dtype, is_lower = (
        log_uniform(rng, 1, 60) + 200 * int(rng.random() < 0.5),
        pick(rng, INEXACT),
        pick(rng, [False, True]),
    )
    batch = [log_uniform(rng, 1, 7 if max(widths) < 99 else 1) for _ in range(rng.integers(3))]
    function = getattr(jaxops.linalg, f"{name}_banded")
    if name in ("solve", "matmul"):
        function = partial(function, tuple(widths))
    else:
        widths, function = (
            [widths[1], 0] if is_lower else [0, widths[1]],
            partial(function, lower=is_lower),
        )
    ab = bands.dominant(
        [pick(rng, [1, n, n]) for n in batch], *widths, size, dtype, rng.integers(1000)
    )
    a = bands.hermitian(ab, is_lower) if name == "solveh" else bands.dense(ab, *widths)
    b = random_values((*batch, size, pick(rng, [1, 1, 2, 19])), dtype, rng.integers(1000))
    return Draw(
        partial(function, ab),
        [b],
        a @ b if name == "matmul" else np.linalg.solve(a, b),
        assert_close,
    )


def trees(rng):
    size = log_uniform(rng, 16, 20_000)
    count, dtype = log_uniform(rng, 1, 9) + 70_000 // size * (size < 200), pick(rng, INEXACT)
    ab = bands.dominant((count,), 1, 1, size, dtype, rng.integers(1000))
    x = random_values((count, size, 1), dtype, rng.integers(1000))
    b = bands.product(ab, 1, 1, x).astype(dtype)
    return Draw(partial(jaxops.linalg.solve_banded, (1, 1), ab), [b], x, assert_close)


def recursive_filter(rng):
    dtype, seed = pick(rng, INEXACT), int(rng.integers(1000))
    length = pick(rng, [log_uniform(rng, 1, 300), log_uniform(rng, 3000, 90_000)])
    shape = [log_uniform(rng, 1, 40 if length <= 300 else 3) for _ in range(rng.integers(3))]
    shape.insert(axis := int(rng.integers(len(shape) + 1)), length)
    x, kind = random_values(shape, dtype, seed), rng.random()
    if kind < 0.5:
        name, coefficients = "sosfilt", [filters.stable_sections(rng.integers(1, 10), dtype, seed)]
    elif kind < 0.9 or length <= 300:
        order = log_uniform(rng, 1, 14) if kind < 0.85 or length > 300 else 700
        name, coefficients = "lfilter", filters.stable_polynomials(order + 1, order, dtype, seed)
    else:
        # This filter grows by a factor of e^100 along the signal.
        name, coefficients = "lfilter", [np.ones(2), np.array([1, -1 - 100 / length])]
        x = x.astype(np.result_type(x, "f8"))
    expected = getattr(scipy.signal, name)(*coefficients, widened(x), axis)

    def function(change, x):
        # The change is small enough not to make the filter any less stable.
        changed = [own + change / (20 * max(own.size, length)) for own in coefficients]
        return getattr(jaxops.signal, name)(*changed, x, axis)

    inputs = [np.zeros_like(coefficients[-1]), x]
    return Draw(
        function, inputs, expected, partial(assert_close, slack=10 if 0.15 <= kind < 0.9 else 100)
    )

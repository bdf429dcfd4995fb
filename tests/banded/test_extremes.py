"""Tests matrices and right-hand sides near either end of the range, and singular matrices."""

from functools import partial

import jax
import numpy as np
import pytest
import scipy.linalg
from support import IMPLEMENTATIONS, assert_close, assert_same_bits, bands, random_values

from jaxops import linalg
from jaxops._banded import partitions
from jaxops._banded.band import Band
from jaxops._banded.solve import solve

both_implementations = pytest.mark.parametrize("implementation", IMPLEMENTATIONS)


def times_power_of_two(x, exponent):
    """Returns x * 2**exponent. Unlike a product, this is exact for complex x and any exponent."""
    result = np.empty(np.broadcast_shapes(x.shape, np.shape(exponent)), x.dtype)
    result.real = np.ldexp(x.real, exponent)
    if x.dtype.kind == "c":
        result.imag = np.ldexp(x.imag, exponent)
    return result


def exponents(dtype):
    """Returns the exponents that scale each system's matrix, and those of its right-hand side.

    The first system is left unscaled.
    """
    top, bottom = np.finfo(dtype).maxexp, np.finfo(dtype).minexp
    pairs = [
        (0, 0),
        (top, top - 2),
        (top, 8),
        (top // 2, top // 2),
        (bottom + 4, bottom + 4),
        (bottom - 6, bottom - 6),  # Every entry is subnormal.
        (bottom, -8),
        (0, bottom + 2),
        (top - 2, 0),  # Many of the unknowns are subnormal.
    ]
    return np.array(pairs).T[..., None, None]


def unit_system(lower, upper, size, columns, dtype):
    """Returns a matrix and right-hand sides with real and imaginary parts of size about 1 or less.

    The entries have so few bits that they stay exact when they are scaled to be subnormal.
    """
    ab = bands.dominant((), lower, upper, size, dtype)
    if ab.dtype.kind == "c" and lower and upper:
        ab *= 1 + 1j  # The sum of a pivot's real and imaginary parts can then overflow.
    ab /= 1.05 * np.nanmax([abs(ab.real), abs(ab.imag)])
    return [np.round(x * 2**14) / 2**14 for x in (ab, random_values((size, columns), dtype) / 5)]


def assert_close_at(exponent, actual, expected):
    """Compares with a tolerance that grows as subnormal entries, and SciPy's results, lose bits."""
    lost_bits = max(np.finfo(actual.dtype).minexp + 2 - exponent.item(), 0)
    assert_close(actual, expected, f"for entries near 2**{exponent.item()}", 3 * 2**lost_bits)


def assert_solves_at_every_scale(solver, ab, b, expected):
    of_matrix, of_side = exponents(ab.dtype)
    x = np.asarray(solver(times_power_of_two(ab, of_matrix), times_power_of_two(b, of_side)))
    for exponent, member in zip(of_matrix, times_power_of_two(x, of_matrix - of_side), strict=True):
        assert_close_at(exponent, member, expected)


@both_implementations
@pytest.mark.parametrize(
    ("lower", "upper", "size", "columns", "dtype"),
    [
        *((1, 1, size, 1, dtype) for size, dtype in [(9, "f4"), (9, "c16"), (150, "f8")]),
        # On a GPU, this size needs two levels of reduction trees.
        *((1, 1, 2500, 1, dtype) for dtype in ("f4", "c8")),
        (0, 0, 9, 1, "c8"),
        (1, 1, 20, 3, "f4"),
        (2, 2, 20, 1, "c8"),
        (2, 2, 20, 2, "f8"),
        (2, 2, 5000, 1, "f4"),  # A GPU partitions this system.
        (2, 1, 5000, 2, "c16"),
        (3, 5, 30, 1, "f4"),
        (30, 20, 60, 2, "c16"),
    ],
)
def test_general(lower, upper, size, columns, dtype, implementation, every_kernel_set):
    ab, b = unit_system(lower, upper, size, columns, dtype)
    wide = np.result_type(dtype, "f8")
    expected = scipy.linalg.solve_banded((lower, upper), np.nan_to_num(ab).astype(wide), b)
    solver = partial(linalg.solve_banded, (lower, upper), implementation=implementation)
    for _ in every_kernel_set():
        assert_solves_at_every_scale(solver, ab, b, expected)


@both_implementations
@pytest.mark.parametrize(("width", "dtype"), [(1, "f4"), (3, "c16")])
def test_the_backward_pass(width, dtype, implementation):
    def transposed(ab, b):
        solver = partial(linalg.solve_banded, (width, 1), ab, implementation=implementation)
        return jax.vjp(solver, b)[1](b)[0]

    ab, b = unit_system(width, 1, 20, 1, dtype)
    assert_solves_at_every_scale(transposed, ab, b, np.linalg.solve(bands.dense(ab, width, 1).T, b))


@both_implementations
@pytest.mark.parametrize(
    ("width", "size", "dtype", "lower"),
    [
        (1, 20, "f4", True),
        (2, 20, "c8", False),
        (5, 20, "f8", False),
        (4, 20, "c16", True),
        (2, 5000, "f4", True),  # A GPU partitions this system.
    ],
)
def test_triangles(width, size, dtype, lower, implementation):
    widths, options = (width, 0) if lower else (0, width), {"implementation": implementation}
    ab, b = unit_system(*widths, size, 1, dtype)
    wide = np.nan_to_num(ab).astype(np.result_type(dtype, "f8"))
    triangular = partial(linalg.solve_triangular_banded, lower=lower, **options)
    assert_solves_at_every_scale(triangular, ab, b, scipy.linalg.solve_banded(widths, wide, b))

    definite = partial(linalg.solveh_banded, lower=lower, **options)
    assert_solves_at_every_scale(definite, ab, b, scipy.linalg.solveh_banded(wide, b, lower=lower))
    even = exponents(dtype)[0]
    factors = linalg.cholesky_banded(times_power_of_two(ab, even), lower=lower, **options)
    for exponent, factor in zip(even, np.asarray(factors), strict=True):
        expected = scipy.linalg.cholesky_banded(wide, lower=lower)
        assert_close_at(exponent, times_power_of_two(factor, -exponent // 2), expected)


@both_implementations
@pytest.mark.parametrize(("width", "size"), [(1, 12), (1, 300), (2, 12), (4, 12)])
@pytest.mark.parametrize(("dtype", "penalty"), [("f4", 3e38), ("c16", 1.7e308)])
def test_a_boundary_condition_by_penalty(width, size, dtype, penalty, implementation):
    """The multipliers below the penalty are subnormal, and carry the boundary's value inwards."""
    ab, b = unit_system(width, width, size, 1, dtype)[0], np.zeros(size, dtype)
    ab[width, 0], b[0] = penalty, penalty / 2
    x = linalg.solve_banded((width, width), ab, b, implementation=implementation)
    a = bands.dense(ab, width, width)
    assert_close(x[1:], np.linalg.solve(a[1:, 1:], -a[1:, 0] / 2), slack=30)


@both_implementations
@pytest.mark.parametrize(("width", "size"), [(1, 12), (1, 150), (2, 12), (4, 12)])
@pytest.mark.parametrize("exponent", [125, -120])
def test_one_extreme_column_of_a_matrix_that_needs_pivots(width, size, exponent, implementation):
    """An entry of the extreme column, divided by its row's pivot, may overflow or underflow."""
    ab = np.tanh(random_values((40, 2 * width + 1, size), "f4"))
    x, scales = np.tanh(random_values((40, size, 1), "f4", seed=1)) / 4, np.zeros(size, int)
    b, scales[7] = bands.product(ab, width, width, x).astype("f4"), exponent
    scaled = times_power_of_two(ab, scales)
    result = linalg.solve_banded((width, width), scaled, b, implementation=implementation)
    unscaled = times_power_of_two(np.asarray(result), scales[:, None])
    assert bands.backward_error(ab, width, width, unscaled, b) < 50


@pytest.mark.parametrize("dtype", ["f4", "c8", "c16"])
def test_partitions_near_the_top(dtype):
    ab, b = unit_system(2, 1, 100, 1, dtype)
    top = np.finfo(dtype).maxexp
    partitioned = partial(
        partitions.solve_partitioned, band=Band(2, 1), definite=False, length=32, solve=solve
    )
    x = jax.jit(partitioned)(times_power_of_two(ab, top), times_power_of_two(b, top))
    assert_close(x, np.linalg.solve(bands.dense(ab, 2, 1), b), slack=3)


@pytest.mark.parametrize("width", [1, 3])
def test_an_extreme_member_leaves_the_others_their_bits(width, kernels):
    ab, b = bands.dominant((20,), width, width, 99, "f4"), np.eye(99, 1, dtype="f4")
    before = linalg.solve_banded((width, width), ab, b)
    ab[4] *= 1e37
    after = linalg.solve_banded((width, width), ab, b)
    assert_same_bits(np.delete(after, 4, 0), np.delete(before, 4, 0))


@both_implementations
@pytest.mark.parametrize(("width", "size"), [(1, 20), (1, 2500), (2, 20), (3, 20), (2, 5000)])
def test_a_row_of_zeros_gives_no_finite_solution(width, size, implementation):
    ab = bands.dominant((), width, width, size, "f4")
    ab[np.arange(2 * width + 1), 9 + width - np.arange(2 * width + 1)] = 0
    x = linalg.solve_banded((width, width), ab, np.ones(size, "f4"), implementation=implementation)
    assert not np.isfinite(x).all()

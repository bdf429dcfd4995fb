"""Tests the partitioned solves and sweeps of a GPU's long systems. They run on any device."""

import functools

import jax
import numpy as np
import pytest
from support import assert_close, bands, random_values

import jaxops
from jaxops._banded import kernels, partitions, planning, recurrences
from jaxops._banded.band import Band
from jaxops._banded.solve import solve


@jax.numpy_rank_promotion("raise")
@jax.numpy_dtype_promotion("strict")
def partitioned(ab, b, band, definite, length):
    return jax.jit(
        functools.partial(
            partitions.solve_partitioned, band=band, definite=definite, length=length, solve=solve
        )
    )(ab, b)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("lower", "upper", "definite", "dtype"),
    [
        (1, 1, False, "f4"),
        (0, 1, False, "f8"),
        (3, 1, False, "c16"),
        (2, 0, False, "c8"),
        (1, 0, True, "f4"),
        (0, 2, True, "c16"),
        (3, 0, True, "c16"),
    ],
)
@pytest.mark.parametrize("size", [96, 101])
def test_values(size, lower, upper, definite, dtype, transposed):
    ab, b = (
        bands.dominant((2, 1), lower, upper, size, dtype),
        random_values((2, 3 - size % 2 * 2, size, 1), dtype),
    )
    a = bands.hermitian(ab, bool(lower)) if definite else bands.dense(ab, lower, upper)
    expected = np.linalg.solve(a.swapaxes(-1, -2) if transposed else a, b)
    assert_close(partitioned(ab, b, Band(lower, upper, transposed), definite, 32), expected)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("length", [32, 256])
def test_reflections_are_stable(width, length):
    b = random_values((20_000, 1), "f8", seed=1)
    for name, ab in bands.hard_matrices(width, len(b), "f8").items():
        x = partitioned(ab, b, Band(width, width), False, length)
        assert bands.backward_error(ab, width, width, x, b) < 20, name


@pytest.mark.parametrize("position", [5, 31, 32, 99])
def test_an_indefinite_matrix_is_noticed_anywhere(position):
    ab = bands.dominant((), 2, 0, 100, "f8")
    ab[0, position] = -1
    assert np.isnan(partitioned(ab, np.ones((100, 1)), Band(2, 0), True, 32)).any()


def test_only_few_and_long_systems_are_partitioned():
    def partition_length(systems, size):
        return planning.for_solve(size, systems, 1, Band(2, 2), False).length

    assert partition_length(1, 10**6) > 0
    assert partition_length(1, 100) == partition_length(8192, 1000) == 0
    for plan in (planning.for_substitution, planning.for_checked_factor, planning.for_tangent):
        assert plan(10**5, 1, 2).length > 0
        assert plan(100, 1, 2).length == plan(1000, 8192, 2).length == 0


@pytest.fixture
def without_a_single_sweep(monkeypatch):
    """Makes results NaN if they fail their check."""
    refined = recurrences._refined
    monkeypatch.setattr(recurrences, "_refined", lambda *xs: refined(*xs[:3], lambda: np.nan))


@jax.numpy_rank_promotion("raise")
@jax.numpy_dtype_promotion("strict")
def cut_and_whole(name, band, *operands, length=32):
    cut = jax.jit(functools.partial(getattr(recurrences, name), band=band, length=length))
    whole = getattr(kernels, name)(*operands, band=band, whole=True, implementation="native")
    return cut(*operands), whole


def smoothing_matrix(band, size, dtype, weight=300):
    """Returns a positive definite matrix whose factor forgets a state only slowly."""
    differences = np.diff(np.eye(size), band.width, 0)
    phases = np.exp(1j * np.arange(size) ** 2) if "c" in dtype else 1 + np.arange(size) % 3
    a = (np.eye(size) + weight * differences.T @ differences) * np.outer(phases, phases.conj())
    return jaxops.matrix_diag_part(a, (-band.lower, band.upper), np.nan, "RIGHT_LEFT").astype(dtype)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("lower", "upper", "size", "dtype"),
    [(1, 0, 96, "f8"), (0, 2, 161, "c16"), (3, 0, 131, "c16"), (0, 4, 126, "f8")],
)
def test_sweeps_are_right_without_corrections(lower, upper, size, dtype, transposed, monkeypatch):
    def uncorrected(start, correction, checked, in_one_sweep):
        x, residual, _ = start
        return jax.numpy.where((x == 0).all(), correction(x, residual), x)

    monkeypatch.setattr(recurrences, "_refined", uncorrected)
    plain, band = Band(lower, upper), Band(lower, upper, transposed)
    got, factor = cut_and_whole("cholesky", plain, smoothing_matrix(plain, size, dtype)[None])
    assert_close(got, factor, slack=1e4)
    for name, shape in [("triangular", (2, size, 3)), ("cholesky_tangent", (2, *factor.shape[1:]))]:
        assert_close(*cut_and_whole(name, band, factor, random_values(shape, dtype)), slack=1e4)


@pytest.mark.parametrize(
    ("width", "weight", "dtype"), [(1, 1e5, "f4"), (2, 1e3, "f4"), (2, 1e8, "c16")]
)
def test_corrections_reach_the_backward_error_of_one_sweep(
    width, weight, dtype, without_a_single_sweep
):
    band = Band(width, 0)
    ab = smoothing_matrix(band, 1500, dtype, weight)
    factor, _ = cut_and_whole("cholesky", band, ab)
    dense, eps = bands.dense(np.asarray(factor, "c16"), width, 0), np.finfo(dtype).eps
    error = abs(dense @ dense.conj().T - bands.hermitian(np.asarray(ab), True))
    assert (error <= 20 * eps * (abs(dense) @ abs(dense).T)).all()
    b = random_values((1500, 2), dtype)
    for used, a in [(band, dense), (band.flipped(), dense.T)]:
        x = np.asarray(cut_and_whole("triangular", used, factor, b)[0])
        assert (abs(a @ x - b) <= 8 * eps * (abs(a) @ abs(x))).all()
        got, wanted = cut_and_whole(
            "cholesky_tangent", used, factor, random_values(ab.shape, dtype)
        )
        assert_close(got, wanted, slack=weight)


def test_a_result_that_dies_away_passes_its_check_and_a_tiny_one_does_not(without_a_single_sweep):
    ab, b = np.ones((3, 2, 3000), "f4"), np.zeros((3, 3000, 1), "f4")
    ab[:, 1], b[0, 0], b[2] = 0.7, 1, 1e-28
    got, wanted = cut_and_whole("triangular", Band(1, 0), ab, b)
    assert_close(got[:2], wanted[:2])
    assert np.isnan(got[2]).all()


def test_a_system_that_fails_its_check_gets_the_result_of_one_sweep():
    """The second matrix overflows its transitions, and the third has a NaN."""
    ab, b = np.ones((3, 2, 400), "f4"), np.zeros((3, 400, 1), "f4")
    ab[0, 1], ab[1, 1], ab[2, 1, 200], b[:, -5] = 0.5, 100, np.nan, 1
    got, wanted = cut_and_whole("triangular", Band(1, 0, unit_diagonal=True), ab, b)
    np.testing.assert_array_equal(got, wanted)
    ab[:, 0], ab[1, 1, :300] = 4, 1
    got, wanted = cut_and_whole("cholesky", Band(1, 0), ab)
    np.testing.assert_allclose(got, wanted, rtol=1e-6)


def test_a_reduced_system_is_cut_again_inside_shard_map(without_a_single_sweep):
    ab, band = bands.dominant((2,), 3, 0, 40_000, "f8"), Band(3, 0)
    assert planning.for_factor(40_000 // 32 * 3, 1, 5).length

    @jax.shard_map(
        mesh=jax.sharding.Mesh(jax.devices()[:2], "x"), in_specs=jax.P("x"), out_specs=jax.P("x")
    )
    def sweeps(ab):
        factor, whole = cut_and_whole("cholesky", band, ab)
        return (factor, whole), cut_and_whole("triangular", band.flipped(), whole, whole.mT)

    for got, wanted in jax.jit(sweeps)(ab):
        assert_close(got, wanted, slack=5)


@pytest.mark.cuda
@pytest.mark.parametrize(("lower", "upper", "dtype"), [(2, 0, "f4"), (0, 4, "c16")])
def test_a_long_likelihood_and_its_gradient_match_the_cpu(lower, upper, dtype):
    def likelihood(ab, y):
        factor = jaxops.linalg.cholesky_banded(ab, lower=bool(lower))
        x = jaxops.linalg.cho_solve_banded((factor, bool(lower)), y)
        return (y.conj() * x).real.sum() + jax.numpy.log(factor[upper].real).sum()

    function = jax.jit(jax.value_and_grad(likelihood, (0, 1)))
    arguments = bands.dominant((), lower, upper, 50_001, dtype), random_values((50_001,), dtype)
    assert "stablehlo.while" in function.lower(*arguments).as_text()
    on_the_cpu = function(*jax.device_put(arguments, jax.devices("cpu")[0]))
    for got, wanted in zip(*map(jax.tree.leaves, (function(*arguments), on_the_cpu)), strict=True):
        assert_close(got, np.asarray(wanted), slack=10)

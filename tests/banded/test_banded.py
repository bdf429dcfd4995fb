import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.test_util import check_grads
from support import (
    IMPLEMENTATIONS,
    assert_close,
    assert_same_bits,
    bands,
    compiled_text,
    custom_calls,
    on_cpu_devices,
    random_values,
)

import jaxops
from jaxops import linalg

both_implementations = pytest.mark.parametrize("implementation", IMPLEMENTATIONS)


@both_implementations
@pytest.mark.parametrize(
    ("lower", "upper", "size", "dtype"),
    [
        (1, 1, 70, "f4"),
        (2, 2, 45, "c8"),
        (0, 0, 5, "f8"),
        (0, 3, 40, "c16"),
        (4, 0, 9, "f8"),
        (5, 3, 4, "f8"),
        (7, 44, 99, "c16"),
    ],
)
def test_general_matrices(lower, upper, size, dtype, implementation):
    ab, b = bands.dominant((3, 1), lower, upper, size, dtype), random_values((2, size, 3), dtype)
    a, options = bands.dense(ab, lower, upper), {"implementation": implementation}
    assert_close(linalg.solve_banded((lower, upper), ab, b, **options), np.linalg.solve(a, b))
    assert_close(linalg.matmul_banded((lower, upper), ab, b, **options), a @ b)
    expected = scipy.linalg.solve_banded((lower, upper), np.nan_to_num(ab[0, 0]), b[0, :, 0])
    actual = linalg.solve_banded(
        (lower, upper), ab[0, 0], b[0, :, 0], check_finite=False, overwrite_b=True, **options
    )
    assert actual.dtype == expected.dtype
    assert_close(actual, expected)


@both_implementations
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    ("width", "size", "dtype"),
    [(0, 4, "c8"), (1, 50, "f4"), (2, 37, "c16"), (6, 3, "f8"), (9, 60, "c16")],
)
def test_triangles(width, size, dtype, lower, implementation):
    widths = (width, 0) if lower else (0, width)
    ab, b = bands.dominant((5,), *widths, size, dtype), random_values((5, size, 2), dtype)
    options = {"implementation": implementation}
    expected = np.linalg.solve(bands.hermitian(ab, lower), b)
    assert_close(linalg.solveh_banded(ab, b, lower=lower, **options), expected)
    factor = linalg.cholesky_banded(ab, lower=lower, **options)
    assert_close(factor[0], scipy.linalg.cholesky_banded(np.nan_to_num(ab[0]), lower=lower))
    assert not np.asarray(factor)[:, bands.corners(*widths, size)].any()
    assert_close(linalg.cho_solve_banded((factor, lower), b, **options), expected)

    ab = ab / (4 * width + 6)
    for trans, unit in itertools.product([0, "T", 2], [False, True]):
        a = bands.dense(ab, *widths)[0]
        expected = scipy.linalg.solve_triangular(a, b[0], trans, lower, unit)
        assert_close(
            linalg.solve_triangular_banded(
                ab, b, lower=lower, trans=trans, unit_diagonal=unit, **options
            )[0],
            expected,
        )


def test_the_default_packing_is_scipys():
    a = np.triu(np.tril(random_values((6, 6), "f8"), 2), -1)
    x = linalg.solve_banded((1, 2), jaxops.matrix_diag_part(a, k=(-1, 2)), np.arange(6))
    assert_close(a @ x, np.arange(6.0), slack=50)


def test_small_systems_that_have_broken_other_solvers():
    assert linalg.solve_banded((1, 1), [[0], [2], [0]], [6]).tolist() == [3]
    assert linalg.solve_banded((1, 1), [[0, 1], [0, 0], [1, 0]], [2, 3]).tolist() == [3, 2]
    assert linalg.solve_banded((1, 1), np.ones((3, 0)), np.ones(0)).shape == (0,)
    assert linalg.solveh_banded(np.ones((0, 2, 5)), np.ones(5)).shape == (0, 5)
    assert linalg.solve_banded((0, 0), np.ones((1, 5)), np.ones((5, 0))).shape == (5, 0)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize(("width", "size"), [(1, 200), (2, 60_000), (1, 100_000), (5, 3000)])
def test_pivoting_is_as_stable_as_lapacks(width, size, dtype, kernels):
    b = random_values((size, 1), dtype, seed=1)
    for name, ab in bands.hard_matrices(width, size, dtype).items():
        theirs = scipy.linalg.solve_banded((width, width), ab, b)
        # In the matrix with unequal rows, a few roundings decide the largest error, which therefore
        # varies twentyfold between two correct solvers or two compilers.
        margin = 32 if name == "unequal rows" else 4
        limit = margin * bands.backward_error(ab, width, width, theirs, b) + 20
        alone = linalg.solve_banded((width, width), ab, b)
        batched = linalg.solve_banded((width, width), np.stack([ab] * 9), np.c_[b, b])[8, :, 1:]
        for x in (alone, batched):
            assert bands.backward_error(ab, width, width, x, b) < limit, name


@pytest.mark.parametrize(("size", "dtype"), [(2048, "c16"), (2049, "f4"), (530_000, "f8")])
def test_gradient_of_long_tridiagonal_systems(size, dtype):
    """On a GPU, these sizes need one, two and three levels of reduction trees."""
    ab = bands.dominant((2,), 1, 1, size, dtype)
    x, cotangent = random_values((2, 2, size, 1), dtype)
    b = bands.product(ab, 1, 1, x).astype(dtype)
    result, pull_back = jax.vjp(functools.partial(linalg.solve_banded, (1, 1)), ab, b)
    assert_close(result, x)
    in_matrix, in_vector = map(np.asarray, pull_back(cotangent))
    transposed = np.stack([np.roll(ab[:, 2], 1, -1), ab[:, 1], np.roll(ab[:, 0], -1, -1)], 1)
    assert_close(cotangent, bands.product(transposed, 1, 1, in_vector))
    assert_close(in_matrix[:, 1], -(in_vector * x)[..., 0])


def test_a_repeated_row_is_noticed_wherever_it_lies():
    size = 150
    ab, i = bands.dominant((size - 1,), 1, 1, size, "f4"), np.arange(size - 1)
    ab[i, 2, i - 1], ab[i, 0, (i + 2) % size] = 0, 0
    ab[i, 2, i], ab[i, 1, i + 1] = 2 * ab[i, 1, i], 2 * ab[i, 0, i + 1]
    x = linalg.solve_banded((1, 1), ab, np.ones((size - 1, size, 1), "f4"))
    assert not np.isfinite(x).all((1, 2)).any()


@pytest.mark.parametrize("size", [500, 200_000])
def test_a_badly_conditioned_smoother(size):
    weights = (np.random.default_rng(0).random(size) < 0.5) * 1.0
    penalty = np.array([[1], [-4], [6.0]]) * np.ones(size)
    penalty[2, [0, 1, -2, -1]], penalty[1, [1, -1]] = [1, 5, 5, 1], -2
    ab, b = 1e10 * penalty + [[0], [0], [1]] * weights, weights * np.sin(np.arange(size) / 999)
    full = np.r_[ab, [np.roll(ab[1], -1)], [np.roll(ab[0], -2)]]
    for x in (linalg.solveh_banded(ab, b), linalg.solve_banded((2, 2), full, b)):
        assert bands.backward_error(full, 2, 2, x[:, None], b[:, None]) < 8
        np.testing.assert_allclose(x, scipy.linalg.solveh_banded(ab, b), atol=1e-3)


@both_implementations
@pytest.mark.parametrize(
    ("width", "size", "dtype"),
    [
        (1, 20, "f4"),
        (1, 150, "f8"),
        (1, 2500, "c8"),
        (2, 20, "c16"),
        (3, 20, "f8"),
        (2, 20_000, "f8"),
    ],
)
def test_a_bad_member_spoils_only_itself(width, size, dtype, implementation):
    options, b = {"implementation": implementation}, np.ones(size, dtype)
    general, definite = (bands.dominant((9,), lower, width, size, dtype) for lower in (width, 0))
    good = [
        linalg.solve_banded((width, width), general, b, **options),
        linalg.solveh_banded(definite, b, **options),
    ]
    general[4, :, 7], definite[4, -1, 7] = 0, -1
    bad = [
        linalg.solve_banded((width, width), general, b, **options),
        linalg.solveh_banded(definite, b, **options),
    ]
    for before, after in zip(good, bad, strict=True):
        assert not np.isfinite(after[4]).all()
        assert_same_bits(np.delete(after, 4, 0), np.delete(before, 4, 0))
    assert np.isnan(linalg.cholesky_banded(definite, **options)).any((1, 2)).tolist() == [
        i == 4 for i in range(9)
    ]


def functions_of(width, implementation=None):
    """Returns the banded functions by name, each with the widths of the matrix that it takes."""
    options = {"implementation": implementation}
    return {
        "solve": (lambda ab, b: linalg.solve_banded((width, 1), ab, b, **options), (width, 1)),
        "matmul": (lambda ab, b: linalg.matmul_banded((1, width), ab, b, **options), (1, width)),
        "solveh": (lambda ab, b: linalg.solveh_banded(ab, b, **options), (0, width)),
        "lower solveh": (
            lambda ab, b: linalg.solveh_banded(ab, b, lower=True, **options),
            (width, 0),
        ),
        "cholesky": (lambda ab, b: linalg.cholesky_banded(ab, **options) * b[0, 0, 0], (0, width)),
        "both factors": (
            lambda ab, b: linalg.cho_solve_banded(
                (linalg.cholesky_banded(ab, lower=True, **options), True), b, **options
            ),
            (width, 0),
        ),
        "triangular": (
            lambda ab, b: linalg.solve_triangular_banded(
                ab / 9, b, trans=2, unit_diagonal=True, **options
            ),
            (0, width),
        ),
    }


@pytest.mark.parametrize(
    ("name", "width", "dtype", "implementation"),
    [
        *((name, width, "c16", None) for name in functions_of(0) for width in (1, 3)),
        *((name, 2, "c16", "xla") for name in ("solve", "cholesky")),
        *((name, width, "f8", None) for name in ("solve", "both factors") for width in (2, 41)),
    ],
)
def test_derivatives(name, width, dtype, implementation):
    function, widths = functions_of(width, implementation)[name]
    ab, b = bands.dominant((), *widths, width + 5, dtype), random_values((2, width + 5, 2), dtype)
    check_grads(jax.jit(function), (np.nan_to_num(ab), b), 2, eps=1e-5)
    gradient = jax.grad(lambda ab: (abs(function(ab, b)) ** 2).sum())(ab)
    assert np.isfinite(gradient).all()
    assert not np.asarray(gradient)[bands.corners(*widths, width + 5)].any()


def test_a_log_determinant_and_its_hessian():
    def banded(ab):
        return 2 * jnp.log(linalg.cholesky_banded(ab, lower=True)[0]).sum()

    def dense(ab):
        triangle = jaxops.matrix_diag(ab, (-2, 0), implementation="xla")
        return jnp.linalg.slogdet(triangle + jnp.tril(triangle, -1).T)[1]

    ab = np.nan_to_num(bands.dominant((), 2, 0, 6, "f8"))
    for transform in (lambda f: f, jax.grad, jax.hessian, lambda f: jax.jacrev(jax.grad(f))):
        assert_close(transform(banded)(ab), np.asarray(transform(dense)(ab)), slack=20)


@pytest.mark.parametrize(
    ("name", "factor"), [("solve", "jaxops_banded_lu"), ("solveh", "jaxops_banded_cholesky")]
)
def test_one_factor_serves_a_batch_and_the_backward_pass(name, factor):
    function, widths = functions_of(2)[name]
    ab, b = bands.dominant((), *widths, 30, "f8"), random_values((7, 30, 2), "f8")
    gradient = jax.value_and_grad(
        lambda ab, b: (jax.vmap(function, (None, 0))(ab, b) ** 2).sum(), (0, 1)
    )
    assert custom_calls(gradient, ab, b).count(factor) == 1
    text = jax.jit(gradient).lower(ab, b).as_text()
    (line,) = (
        line
        for line in text.splitlines()
        if f"@{factor}(" in line or f"@{factor}_capturable(" in line
    )
    assert "tensor<7x" not in line


@on_cpu_devices
def test_a_shared_vector_of_sharded_matrices_gathers_nothing():
    with jax.set_mesh(jax.make_mesh((2,), ("x",), axis_types=(jax.sharding.AxisType.Explicit,))):
        ab = jax.device_put(bands.dominant((8,), 1, 1, 6, "f8"), jax.P("x"))
        solve = functools.partial(linalg.solve_banded, (1, 1))
        for function in (solve, jax.vmap(solve, (0, None))):
            gradient = jax.grad(lambda ab, b, f=function: f(ab, b).sum(), (0, 1))
            assert "all-gather" not in compiled_text(gradient, ab, jnp.ones(6))


def test_memory_is_linear():
    def loss(ab, b):
        return b @ linalg.solveh_banded(ab, b) + jnp.log(linalg.cholesky_banded(ab)[-1]).sum()

    def memory(rows):
        ab, b = jax.ShapeDtypeStruct((rows, 20_000), "f8"), jax.ShapeDtypeStruct((20_000,), "f8")
        curvature = jax.grad(lambda ab, b: (jax.grad(loss)(ab, b) ** 2).sum())
        return jax.jit(curvature).lower(ab, b).compile().memory_analysis().temp_size_in_bytes

    assert memory(200) < 4.5 * memory(50)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ab, b: linalg.solve_banded((-1, 1), ab, b), "neither negative, got (-1, 1)"),
        (
            lambda ab, b: linalg.solve_banded(1, ab, b),
            "l_and_u must be a sequence of static integers",
        ),
        (
            lambda ab, b: linalg.solve_banded((2, 1), ab, b),
            "(2, 1) needs ab of 4 rows, got shape (3, 5)",
        ),
        (
            lambda ab, b: linalg.solve_banded((1, 1), ab, b[1:]),
            "ab of shape (3, 5) and b of shape (4,)",
        ),
        (
            lambda ab, b: linalg.matmul_banded((1, 1), ab, ab),
            "ab of shape (3, 5) and x of shape (3, 5)",
        ),
        (
            lambda ab, b: linalg.solveh_banded(np.stack([ab] * 2), np.ones((3, 5, 1))),
            "must broadcast, got ab of shape (2, 3, 5)",
        ),
        (lambda ab, b: linalg.cholesky_banded(b), "ab must have rank 2"),
        (lambda ab, b: linalg.cholesky_banded(ab[:0]), "one or more, got shape (0, 5)"),
        (lambda ab, b: linalg.cholesky_banded(ab, lower="yes"), "lower must be a static bool"),
        (lambda ab, b: linalg.cho_solve_banded(ab, b), "cb_and_lower must be a pair"),
        (lambda ab, b: linalg.solve_triangular_banded(ab, b, trans=3), "trans must be one of"),
        (
            lambda ab, b: jax.eval_shape(
                linalg.cholesky_banded, jax.ShapeDtypeStruct((20000,) * 2, "f4")
            ),
            "at most 16384 diagonals",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError)) as caught:
        call(np.ones((3, 5)), np.ones(5))
    assert message in str(caught.value)

"""Factorisations of a band and solves with one, also in loops."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import linalg
from support.band_programs import (
    N,
    assert_never_dense,
    assert_same_values,
    banded_rows,
    with_derivatives,
)
from support.rewriting import inputs, operations, plain_result

import jaxops


def general(v):
    """Its diagonal is small, so it needs pivoting."""
    return (
        jnp.diag(v / 9)
        + jnp.diag(3 + v[1:] / 3, 1)
        - jnp.diag(3 + v[1:] / 4, -1)
        + jnp.eye(N, k=-2) / 5
        + jnp.eye(N)
    )


def definite(v):
    side = jnp.diag(v[2:] / 4, -2) + jnp.diag(v[1:] / 5, -1)
    return side + side.T.conj() + 5 * jnp.eye(N)


def grid(v):
    """The Laplacian of a grid, with five diagonals in a band of seventeen."""
    rows, columns = (2 * jnp.eye(n) - jnp.eye(n, k=1) - jnp.eye(n, k=-1) for n in (N // 8, 8))
    return jnp.kron(rows, jnp.eye(8)) + jnp.kron(jnp.eye(N // 8), columns) + jnp.diag(v * v.conj())


def periodic(v):
    return general(v).at[0, -1].set(v[0]).at[-2:, 0].set(v[:2])


SOLVES = {
    "solve": lambda v, b: jnp.linalg.solve(general(v), b),
    "a vector": lambda v, b: jnp.linalg.solve(general(v).T, b[:, 0]),
    "a diagonal": lambda v, b: jnp.linalg.solve(jnp.diag(4 + v), b),
    "a grid": lambda v, b: linalg.solve(grid(v), b),
    "periodic": lambda v, b: jnp.linalg.solve(periodic(v)[1:, 1:].at[0, -1].set(1), b[1:]),
    "a batch of sides": lambda v, b: jnp.linalg.solve(general(v), jnp.stack([b, b * b])),
    "lower": lambda v, b: linalg.solve_triangular(definite(v), b, lower=True),
    "upper": lambda v, b: linalg.solve_triangular(definite(v), b, "C"),
    "unit": lambda v, b: linalg.solve_triangular(definite(v), b, "T", True, unit_diagonal=True),
    "on the right": lambda v, b: lax.linalg.triangular_solve(definite(v), b.T, conjugate_a=True),
    "a diagonal triangle": lambda v, b: linalg.solve_triangular(jnp.diag(4 + v), b),
    "tridiagonal": lambda v, b: lax.linalg.tridiagonal_solve(v, 5 + v, v * v / 9, b),
}
FACTORS = {
    "cho_solve": lambda v, b: linalg.cho_solve(linalg.cho_factor(definite(v)), b),
    "assumed definite": lambda v, b: linalg.solve(grid(v), b, assume_a="pos"),
    "a sample": lambda v, b: jnp.linalg.cholesky(definite(v)) @ b,
    "a density": lambda v, b: jax.scipy.stats.multivariate_normal.logpdf(
        b.real.T, v.real, definite(v.real)
    ),
    "slogdet": lambda v, b: jnp.stack(jnp.linalg.slogdet(general(v))),
    "an upper factor": lambda v, b: linalg.cholesky(definite(v) + jnp.diag(v[3:] / 9, -3)) @ b,
    "half a matrix": lambda v, b: (
        lax.linalg.cholesky(definite(v) + jnp.diag(v[1:], 1), symmetrize_input=False) @ b
    ),
}
# Each reads a few diagonals of a dense solution.
SELECTED = {
    "variances": lambda v: jnp.diag(jnp.linalg.inv(general(v))),
    "beyond the band": lambda v: jnp.diag(jnp.linalg.inv(general(v).T), 5),
    "a trace": lambda v: jnp.trace(jnp.linalg.solve(general(v), definite(v))),
    "a triangle": lambda v: jnp.diag(jnp.linalg.inv(jnp.triu(definite(v))).T, -1),
    "few sides": lambda v: jnp.diag(jnp.linalg.solve(general(v), definite(v)[:, :99]), -2),
    "lower": lambda v: jnp.diag(linalg.cho_solve(linalg.cho_factor(definite(v), True), general(v))),
    "upper": lambda v: jnp.diag(linalg.cho_solve(linalg.cho_factor(definite(v)), jnp.eye(N)), -4),
}


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("function", SOLVES.values(), ids=SOLVES)
def test_a_solve_and_its_derivatives(function, dtype):
    arguments = inputs(f"{N} {dtype}", f"{N} 3 {dtype}")
    assert banded_rows(function, *arguments)
    assert_never_dense(with_derivatives(function), *arguments, slack=2000)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("function", FACTORS.values(), ids=FACTORS)
def test_a_factorisation_and_its_derivatives(function, dtype):
    arguments = inputs(f"{N} {dtype}", f"{N} 3 {dtype}")
    assert_never_dense(with_derivatives(function), *arguments, slack=2000)


def test_a_determinant():
    def function(v):
        return jnp.linalg.det(general(v) / 3.5)

    assert_never_dense(function, *inputs(f"{N} c16"), slack=2000)
    assert_never_dense(lambda v: jnp.linalg.slogdet(periodic(v)), *inputs(f"{N} f8"), slack=2000)
    assert_same_values(with_derivatives(function), *inputs(f"{N} f8"), slack=2000)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("function", SELECTED.values(), ids=SELECTED)
def test_selected_inversion(function, dtype):
    assert_never_dense(function, *inputs(f"{N} {dtype}"), slack=2000)
    assert_never_dense(jax.vmap(function), *inputs(f"20 {N} {dtype}"), dense=20 * N * N, slack=2000)


@pytest.mark.parametrize("name", ["a density", "slogdet"])
def test_gradients_under_vmap(name):
    gradient = jax.grad(lambda v, b: FACTORS[name](v, b).sum())
    assert_never_dense(jax.vmap(gradient), *inputs(f"2 {N} f8", f"2 {N} 3 f8"), slack=2000)


@pytest.mark.parametrize("halved", [1, 3])
@pytest.mark.parametrize("trans", ["N", "T"])
def test_a_near_miss_of_a_factors_tangent(halved, trans):
    def function(v):
        factor = jnp.linalg.cholesky(definite(v))
        x = lax.linalg.triangular_solve(factor, general(v), lower=True, transpose_a=True)
        x = linalg.solve_triangular(factor, x, trans, lower=True)
        return jnp.diag(factor @ (jnp.tril(x) / (1 + halved * jnp.eye(N))), -1)

    assert_same_values(function, *inputs(f"{N} f8"), slack=2000)


@pytest.mark.parametrize("axes", [(1, None), (None, 2), (1, 2)])
@pytest.mark.parametrize("name", ["solve", "a vector", "upper", "cho_solve", "slogdet"])
def test_under_vmap(name, axes):
    v, b = inputs(f"{N} 2 f8", f"{N} 3 2 f8")
    arguments = (x[..., 0] if axis is None else x for x, axis in zip((v, b), axes, strict=True))
    assert_never_dense(jax.vmap((SOLVES | FACTORS)[name], axes), *arguments, slack=2000)


def test_a_factor_as_a_result():
    assert_same_values(lambda v: jnp.linalg.cholesky(definite(v), upper=True), *inputs(f"{N} c16"))


def test_matrices_that_have_no_factor():
    def function(v):
        singular = general(v) * (jnp.arange(N) != 9)
        return jnp.linalg.slogdet(singular), jnp.diag(
            jnp.linalg.cholesky(definite(v) - 4.9 * jnp.eye(N))
        )

    (v,) = inputs(f"{N} f8")
    (sign, logarithm), diagonal = jax.jit(jaxops.accelerate(function))(v)
    assert (sign, logarithm) == (0, -np.inf) and np.isnan(diagonal).all()
    assert np.isnan(plain_result(function, v)[1]).all()


def own_solver(v, b):
    """Its solver is only an approximation, so the matrix does not define the result."""
    a, factors = general(v), linalg.lu_factor(general(v) + jnp.ones((N, N)) / N)
    return lax.custom_linear_solve(lambda x: a @ x, b, lambda _, y: linalg.lu_solve(factors, y))


@pytest.mark.parametrize(
    "function",
    [
        own_solver,
        lambda v, b: jnp.linalg.solve(general(v).at[0, N // 2].set(1), b),
        lambda v, b: linalg.lu_solve((linalg.lu_factor(general(v))[0], np.int32(range(N))), b),
        lambda v, b: linalg.lu_solve(linalg.lu_factor(general(v)), b, trans=1),
        lambda v, b: jax.scipy.sparse.linalg.cg(definite(v), b, maxiter=3)[0],
        lambda v, b: jnp.diag(lax.linalg.lu(general(v))[0]),
        lambda v, b: linalg.solve_triangular(definite(v) + jnp.triu(jnp.ones((N, N))), b),
    ],
    ids=["own solver", "a far entry", "other pivots", "transposed", "iterative", "lu", "triangle"],
)
def test_a_near_miss_takes_no_banded_solver(function):
    arguments = inputs(f"{N} f8", f"{N} f8")
    assert not any("banded" in name for name in operations(jaxops.accelerate(function), *arguments))
    assert_same_values(function, *arguments, slack=20000)


def steps(step, u):
    return lax.scan(lambda u, _: (step(u), u.sum()), u, length=3)[0]


def crank_nicolson(v, u):
    change = general(v) / 9
    return steps(lambda u: jnp.linalg.solve(jnp.eye(N) + change, u - change @ u), u)


def accumulated(v, u):
    total = lax.fori_loop(0, 3, lambda i, total: total / 2 + jnp.outer(v + i, u), jnp.outer(u, u))
    return jnp.diag(total, 1) + jnp.diag(total.T, 1)


def carried(v, u):
    band = lax.fori_loop(0, 3, lambda i, a: a * v + jnp.eye(N, k=1), jnp.diag(u))
    return band @ u


def twice(v, u):
    def long(a, u):
        for _ in range(40):
            u = jnp.tanh(a @ u) / 2
        return u

    return jax.jit(long)(general(v), jax.jit(long)(general(v), u))


LOOPS = {
    "a factor": lambda v, u: steps(partial(linalg.cho_solve, linalg.cho_factor(definite(v))), u),
    "a constant": crank_nicolson,
    "a new matrix each step": lambda v, u: steps(lambda u: jnp.linalg.solve(definite(v + u), u), u),
    "recomputed": lambda v, u: steps(jax.checkpoint(lambda u: jnp.sin(general(v) @ u)), u),
    "slices": lambda v, u: lax.scan(
        lambda u, a: (a @ u, 0), u, jax.vmap(general)(jnp.stack([v, u]))
    )[0],
    "an accumulator": accumulated,
    "a carry": carried,
    "a long function, twice": twice,
}


@pytest.mark.parametrize("function", LOOPS.values(), ids=LOOPS)
def test_loops_and_calls(function):
    assert_never_dense(with_derivatives(function), *inputs(f"{N} f8", f"{N} f8"), slack=2000)


def test_a_checkpointed_step_is_still_computed_again():
    def loss(v, u):
        step = jax.checkpoint(
            partial(lambda a, u: jnp.sin(jnp.linalg.solve(a, a.T @ u)), general(v))
        )
        return steps(step, u).sum()

    gradient, arguments = jax.grad(loss, (0, 1)), inputs(f"{N} f8", f"{N} f8")
    assert_never_dense(gradient, *arguments, slack=2000)
    assert "rematted_computation" in jax.jit(jaxops.accelerate(gradient)).lower(*arguments).as_text(
        debug_info=True
    )


def factorised_once(v, u):
    factors = linalg.lu_factor(periodic(v))

    def step(u):
        return jax.vmap(lambda b: linalg.lu_solve(factors, b))(jnp.stack([u, u * u])).sum(0)

    return lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, steps(step, c[1])), (0, step(u)))


def test_lu_solve():
    arguments = inputs(f"{N} c16", f"{N} c16")
    assert_never_dense(factorised_once, *arguments, slack=2000)
    lowered = jax.jit(jaxops.accelerate(factorised_once)).lower(*arguments).as_text()
    # A GPU cuts this system into partitions, which it factorises in each solve.
    if jax.default_backend() == "cpu":
        assert "jaxops_banded_lu(" not in lowered.partition("stablehlo.while")[2]


def test_a_loop_that_also_reads_the_factors():
    def function(v, u):
        factors = linalg.lu_factor(general(v))
        return steps(lambda u: linalg.lu_solve(factors, u) + factors[0][0] + factors[1], u)

    assert_same_values(with_derivatives(function), *inputs(f"{N} f8", f"{N} f8"), slack=2000)
    assert_same_values(function, *inputs(f"{N} f8", f"{N} f8"), slack=2000)


def test_a_while_loop():
    def function(v, u):
        return jax.scipy.sparse.linalg.cg(definite(v), u, maxiter=4)[0]

    assert_never_dense(function, *inputs(f"{N} f8", f"{N} f8"))


@pytest.mark.parametrize(
    "function",
    [
        lambda v, u: lax.fori_loop(0, 9, lambda _, a: a @ general(v) / 7, jnp.diag(u)) @ u,
        lambda v, u: jnp.diag(
            lax.fori_loop(0, 3, lambda _, a: a.T + jnp.outer(v, u), jnp.outer(u, v)), 1
        ),
        lambda v, u: jnp.diag(lax.fori_loop(0, 3, lambda _, a: a + a.sum() / 999, jnp.outer(u, v))),
        lambda v, u: jnp.diag(
            lax.while_loop(lambda a: a.max() < 30, lambda a: a + 1, jnp.outer(u, v))
        ),
        lambda v, u: (lambda a: steps(lambda u: jnp.sort(a)[:, -1] * u, u))(general(v)),
    ],
    ids=["a band that grows", "mixed entries", "a sum of all", "the condition", "a dense reader"],
)
def test_loops_that_need_the_whole_matrix(function):
    assert_same_values(function, *inputs(f"{N} f8", f"{N} f8"))


def test_a_loop_factorises_once():
    lowered = jax.jit(jaxops.accelerate(crank_nicolson)).lower(*inputs(f"{N} f8", f"{N} f8"))
    before, _, after = lowered.as_text().partition("stablehlo.while")
    assert "jaxops_banded_lu(" in before.replace("_capturable", "")
    assert "jaxops_banded_lu(" not in after.replace("_capturable", "")


@pytest.mark.parametrize("use", ["steps", "cholesky", "slogdet"])
def test_a_hundred_thousand_unknowns_take_little_memory(use):
    def loss(conductivity, u):
        side = conductivity[1:] + conductivity[:-1]
        change = jnp.diag(side, -1) - 4 * jnp.diag(conductivity) + jnp.diag(side, 1)
        system = jnp.eye(u.size) - change
        if use == "cholesky":
            return jax.scipy.stats.multivariate_normal.logpdf(u, 0 * u, system)
        if use == "slogdet":
            return jnp.linalg.slogdet(system)[1]
        return (steps(lambda u: jnp.linalg.solve(system, u + change @ u), u) ** 2).sum()

    x = jax.ShapeDtypeStruct((100_000,), "f8")
    compiled = jax.jit(jaxops.accelerate(jax.grad(loss))).lower(x, x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100e6


@pytest.mark.parametrize(
    ("systems", "size", "width", "action"),
    [
        (1, 1024, 60, "xla"),
        (1, 1024, 1, "banded"),
        (1, 100_000, 60, "banded"),
        (4096, 1024, 60, "banded"),
    ],
)
def test_a_gpu_compares_with_its_dense_solver(systems, size, width, action, monkeypatch):
    def function(v):
        return jnp.linalg.solve(jnp.diag(v) + jnp.eye(size, k=width) + jnp.eye(size, k=-width), v)

    monkeypatch.delenv("JAXOPS_DISABLE")
    report = jaxops.explain(jax.vmap(function), platform="cuda")(
        jax.ShapeDtypeStruct((systems, size), "f4")
    )
    assert [row.action for row in report.rows if row.operation == "solve"] == [action]

"""Seeded random programs that make a band, work on it and read it, also transformed."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support.band_programs import banded_rows
from support.draws import pick
from support.random_programs import transformed
from support.rewriting import assert_same_program, inputs

import jaxops


def drawn_matrix(rng, x, rows, columns, depth):
    """Returns a matrix of that shape, made from the vector `x`. Most are banded."""

    def inner(rows=rows, columns=columns):
        return drawn_matrix(rng, x, rows, columns, depth - 1)

    def line(size):
        return jnp.resize(jnp.roll(x, int(rng.integers(9))), size)

    def kept(size, dropped):
        return np.sort(rng.permutation(size + dropped)[:size])

    def dense():
        return pick(
            rng, [jnp.outer, lambda a, b: jnp.stack([a, a * a], 1) @ jnp.stack([b, -b * b])]
        )(line(rows), line(columns))

    k, width, middle = (
        int(rng.integers(-4, 5)),
        pick(rng, [0, 1, 3, 14]),
        int(rng.integers(130, 170)),
    )
    offsets = jnp.arange(columns) - jnp.arange(rows)[:, None]
    first = np.arange(5, min(rows, columns) - 5, pick(rng, [1, 2]))
    leaves = [
        lambda: jnp.eye(rows, columns, k) * line(columns),
        lambda: jnp.triu(jnp.tril(dense(), k), k - width),
        lambda: jnp.where(abs(offsets - k) <= width, dense(), 0),
        lambda: jaxops.band_part(dense(), width, abs(k)),
        lambda: np.eye(rows, columns, k) * line(rows)[:, None],
        dense,
    ]
    steps = [
        lambda: inner(columns, rows).T,
        lambda: inner() - inner() / 2,
        lambda: inner() * inner(),
        lambda: inner() - dense() * pick(rng, [1, line(columns), line(rows)[:, None]]),
        lambda: inner(rows, middle) @ inner(middle, columns),
        lambda: pick(rng, [jnp.sin, jnp.cos, jnp.conj, jnp.square])(inner() / 9),
        lambda: inner(rows + 4, columns + 4)[abs(k) : abs(k) + rows, 2:-2],
        lambda: jnp.pad(inner(rows - 4, columns - 3), ((abs(k), 4 - abs(k)), (3, 0))),
        lambda: jnp.roll(inner(), k, int(rng.integers(2))),
        lambda: (inner() + 0 * x[0]).at[first, first + k].add(line(first.size)),
        lambda: (inner() + 0 * x[0]).at[first + k, first].set(line(first.size)),
        lambda: (inner() + 0 * x[0]).at[first[:3] // 2].set(0).at[k, k - 3 : k - 1].multiply(x[:1]),
        lambda: pick(rng, [lambda at: at.add, lambda at: at.set])(
            (inner() + 0 * x[0]).at[abs(k) : abs(k) + rows - 4, 3:]
        )(inner(rows - 4, columns - 3)),
        lambda: inner(rows + 3, columns + 2)[kept(rows, 3)][:, kept(columns, 2)],
        lambda: jnp.flip(inner(), pick(rng, [None, None, 0])),
        lambda: jnp.vstack([inner(rows - 1), inner()[k - 5] * pick(rng, [1, line(columns)])]),
        lambda: (inner() + 0 * x[0]).at[:, k].set(inner()[:, k + 1] - inner(columns, rows)[2]),
        lambda: (lambda a, b: lax.fori_loop(0, 2, lambda _, c: c / 2 + b, a + 0 * b))(
            inner(), inner()
        ),
    ]
    return pick(rng, steps if depth else leaves)()


def program(seed):
    def function(x):
        rng = np.random.default_rng(seed)
        rows, columns = map(int, rng.integers(130, 170, 2))
        a, k = (
            drawn_matrix(rng, x, rows, columns, int(rng.integers(1, 4))),
            int(rng.integers(-3, 4)),
        )
        u, v = jnp.resize(x, rows), jnp.resize(x, (columns, 2))
        readers = [
            lambda: a @ v,
            lambda: u @ a,
            lambda: jnp.diagonal(a, k),
            lambda: jnp.trace(a.T, k),
            lambda: a.sum(k % 2),
            lambda: a[k] @ v + a[:, 3:5].sum(0),
            lambda: jaxops.matrix_diag_part(a, k=(k - 2, k)),
            lambda: jnp.linalg.solve(a @ a.T.conj() / (1 + (abs(a) ** 2).sum()) + jnp.eye(rows), u),
            lambda: lax.scan(lambda u, _: (a @ (u @ a) / 999, None), u, length=2)[0],
        ]
        # The sum keeps a result that is all zeros from having no relative error.
        return [pick(rng, readers)() + x.sum() for _ in range(2)]

    return function


@pytest.mark.parametrize("seed", range(36))
def test_random_program(seed):
    (x,) = inputs("50 c16" if seed % 4 == 3 else "50 f8")
    plain, accelerated = transformed(seed, program(seed))
    assert_same_program(plain, x, accelerated=accelerated, slack=5000)


def test_most_of_the_programs_have_a_band():
    assert sum(bool(banded_rows(program(seed), *inputs("50 f8"))) for seed in range(8)) > 4

"""Products with a band, and bands of products."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.band_programs import (
    N,
    assert_never_dense,
    assert_same_values,
    banded_rows,
    largest_array,
    with_derivatives,
)
from support.rewriting import environment, inputs

import jaxops

ROWS = np.arange(N)
SECOND_DIFFERENCE = np.eye(N, k=-1) - 2 * np.eye(N) + np.eye(N, k=1)


def full(v):
    return jnp.sin(v[:, None] + 2 * v)


def distance():
    return abs(jnp.arange(N)[:, None] - jnp.arange(N))


def zeros(v):
    return jnp.zeros((N, N), v.dtype)


def packed(v, count):
    return v * jnp.arange(1, count + 1)[:, None]


def assembled(v):
    nodes = jnp.stack([jnp.arange(N)[:-1], jnp.arange(1, N)], 1)
    elements = v[1:, None, None] * jnp.array([[1, -2], [-3, 4]])
    return zeros(v).at[nodes[:, :, None], nodes[:, None, :]].add(elements)


def with_boundary_rows(v):
    a = (SECOND_DIFFERENCE * v).at[jnp.array([0, -1])].set(0).at[0, 0].set(v[1])
    return a.at[-1, -3:].set(a[:3, 1]).at[:, 5].set(np.eye(N)[7]).at[9].multiply(0.5)


def of_free_nodes(v):
    free, longer = np.setdiff1d(np.arange(N + 3), [0, 7, 99]), jnp.resize(v, N + 3)
    a = jnp.diag(longer) + jnp.diag(longer[2:], 2)
    return a[free][:, free] + a.T[jnp.ix_(free, free)]


def residual(u):
    inside = jnp.zeros_like(u).at[1:-1].set(jnp.diff(u * u, 2)).at[-1].set(u[-1] * u[-2])
    return inside + jnp.hstack([2 * u[0], u[:-1]])


# Each makes a banded matrix of N rows and columns from a vector of that length.
BANDS = {
    "diag": jnp.diag,
    "diag above": lambda v: jnp.diag(v[2:], 2),
    "diagflat": lambda v: jnp.diagflat(v[1:], -1),
    "eye": lambda v: jnp.eye(N, k=3) * v,
    "sum": lambda v: jnp.diag(v) - 2 * jnp.diag(v[1:], 1).T + jnp.eye(N) / 3,
    "tril of triu": lambda v: jnp.tril(jnp.triu(full(v), -2), 1),
    "wide": lambda v: jnp.triu(jnp.tril(full(v)), -30),
    "wide and off the diagonal": lambda v: jnp.triu(jnp.tril(full(v), 60), 41),
    "distance": lambda v: jnp.where(distance() <= 2, full(v), 0),
    "float mask": lambda v: full(v) * (abs(jnp.arange(N * 1.0)[:, None] - ROWS) < 2.5),
    "two bounds": lambda v: full(v) * ((ROWS[:, None] >= jnp.arange(N)) & ~(distance() > 1)),
    "difference of triangles": lambda v: (jnp.tri(N, k=1) - jnp.tri(N, k=-2)) * v[:, None],
    "periodic": lambda v: v * (jnp.roll(jnp.eye(N), 1, 0) + jnp.roll(jnp.eye(N), -1, 0)),
    "set": lambda v: zeros(v).at[ROWS[1:], ROWS[:-1]].set(v[1:]).at[ROWS[:9], ROWS[:9]].set(3),
    "add": lambda v: jnp.eye(N, dtype=v.dtype).at[jnp.diag_indices(N)].add(v),
    "assembly": lambda v: zeros(v).at[ROWS // 2 * 2, ROWS // 2 * 2 + ROWS % 3 % 2].add(v),
    "elements": assembled,
    "boundary rows": with_boundary_rows,
    "free nodes": of_free_nodes,
    "blocks": lambda v: (
        jnp.diag(v).at[1:-1, 2:].set(jnp.diag(v[3:], -1)).at[:9, :9].add(full(v[:9]))
    ),
    "computed indices": lambda v: (
        zeros(v).at[jnp.arange(N)[::-1], (N - jnp.arange(N) // 2 * 2) % N].add(v)
    ),
    "jacobians": lambda v: (
        jax.jacfwd(residual, holomorphic=v.dtype.kind == "c")(v)
        + jax.jacrev(residual, holomorphic=v.dtype.kind == "c")(v * v)
    ),
    "stacked and reversed": lambda v: jnp.flip(jnp.vstack([jnp.eye(N)[2], jnp.diag(v)[:-1]])),
    "periodic mask": lambda v: v * ((jnp.arange(N)[:, None] - jnp.arange(N)) % N == 1),
    "fill_diagonal": lambda v: jnp.fill_diagonal(jnp.diag(v[1:], 1), v, inplace=False),
    "numpy": lambda v: SECOND_DIFFERENCE * v,
    "diff": lambda v: jnp.diff(jnp.eye(N + 2), 2, axis=0)[:, 1:-1] * v,
    "pad": lambda v: jnp.pad(jnp.diag(v[3:]), ((1, 2), (3, 0))),
    "kron": lambda v: (
        jnp.kron(jnp.diag(v[:15], 1), jnp.eye(16)) + jnp.kron(jnp.eye(16), jnp.diag(v[:15], -1))
    ),
    "product": lambda v: jnp.diag(v[1:], 1) @ (SECOND_DIFFERENCE * v).T @ jnp.diag(v),
    "functions": lambda v: jnp.tanh(jnp.diag(v)) ** 2 / (3 + full(v) ** 2),
    "sum over a batch": lambda v: jax.vmap(jnp.diag)(packed(v, 3)).sum(0),
    "band_part": lambda v: jaxops.band_part(full(v), 1, 2),
    "jaxops' triangles": lambda v: jaxops.matrix_transpose(jaxops.tril(jaxops.triu(full(v), 1), 2)),
    "matrix_diag": lambda v: jaxops.matrix_diag(packed(v, 3), k=(-2, 0)),
    "matrix_diag, wide": lambda v: jaxops.matrix_diag(
        packed(v, 33), k=(-9, 23), align="LEFT_RIGHT"
    ),
    "matrix_set_diag": lambda v: jaxops.matrix_set_diag(SECOND_DIFFERENCE * v, v[1:], k=1),
    "tensor_diag": jaxops.tensor_diag,
}


@pytest.mark.whole
@pytest.mark.parametrize("make", BANDS.values(), ids=BANDS)
def test_a_band_times_a_matrix(make):
    def function(v, x):
        return make(v) @ x, x.T @ make(v), make(v) @ x[:, 0]

    assert_never_dense(function, *inputs(f"{N} f8", f"{N} 5 f8"))


@pytest.mark.parametrize("name", BANDS)
def test_derivatives_of_a_batch(name):
    function = jax.vmap(lambda v, x: BANDS[name](v) @ x, (1, None))
    # The derivative of `kron` works on a reshaped matrix, in which no band is seen. That of a
    # boundary row that depends on the data reads a whole row of the dense cotangent.
    check = assert_same_values if name in ("kron", "jacobians") else assert_never_dense
    check(with_derivatives(function), *inputs(f"{N} 2 c16", f"{N} 3 c16"))


@pytest.mark.parametrize(("left", "right"), [((-37, -29), (3, 14)), ((-1, 1), (-9, 4))], ids=str)
def test_a_band_times_a_band(left, right):
    def band(u, v, lowest, highest):
        return jnp.triu(jnp.tril(jnp.sin(u[:, None] + 2 * v), highest), lowest)

    def function(u, v, x):
        product = band(u, v, *left) @ band(v, x, *right)
        return product @ x, u @ product, jaxops.matrix_diag_part(product, k=(-2, 1))

    arguments = inputs("2 1050 f8", "1100 f8", "1000 f8")
    batched = with_derivatives(jax.vmap(function, (0, None, None)))
    assert_never_dense(batched, *arguments, dense=1000**2)


READS = {
    "diag": jnp.diag,
    "diagonal": lambda a: jnp.diagonal(a.T, -3),
    "trace": lambda a: jnp.trace(a, 1),
    "einsum": lambda a: jnp.einsum("ii->i", a[:, :N]),
    "indices": lambda a: a[ROWS[::-2], ROWS[::-2] // 2 * 2],
    "steps": lambda a: jnp.diag(jnp.exp(a / 9) + a * a - 1),
    "masked sums": lambda a: jnp.tril(jnp.triu(a, -20), 9).sum(0),
    "masked product": lambda a: jnp.tril(jnp.triu(a, -20)).T @ a[:, 0],
    "matrix_diag_part": lambda a: jaxops.matrix_diag_part(a, k=(-2, 1), padding_value=7),
    "matrix_diag_part, wide": lambda a: jaxops.matrix_diag_part(a, k=(-30, 2), align="LEFT_LEFT"),
    "tensor_diag_part": lambda a: jaxops.tensor_diag_part(a[:, :N]),
}


@pytest.mark.parametrize("columns", [N, N + 37])
@pytest.mark.parametrize("name", READS)
def test_a_band_of_a_product(name, columns):
    def function(a, b):
        return READS[name](a @ b)

    arguments = inputs(f"{N} 6 c16", f"6 {columns} c16")
    is_whole = name == "masked product"  # Its vector is a column of the product.
    check = assert_same_values if is_whole else assert_never_dense
    check(with_derivatives(function), *arguments)


@pytest.mark.parametrize(
    ("subscripts", "shape", "other"),
    [
        ("ibj,bjk->kbi", "n 2 n", "2 n 3"),
        ("bij,cj->cib", "2 n n", "3 n"),
        ("jbi,bj->i", "n 2 n", "2 n"),
    ],
)
@pytest.mark.parametrize("width", [1, 20])
def test_any_order_of_axes(subscripts, shape, other, width):
    axes = [i for i, size in enumerate(shape.split()) if size == "n"]

    def function(a, x):
        band = jnp.tril(jnp.triu(jnp.moveaxis(a, axes, (-2, -1)), -width))
        return jnp.einsum(subscripts, jnp.moveaxis(band, (-2, -1), axes), x)

    arguments = inputs(*(f"{text.replace('n', str(N))} f8" for text in (shape, other)))
    assert banded_rows(function, *arguments)
    assert_same_values(function, *arguments)


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize(("dtype", "result"), [("bfloat16", "f4"), ("f2", "f2"), ("i1", "i4")])
def test_the_result_type_and_the_precision_are_kept(dtype, result, width):
    scale = 9 if dtype == "i1" else 1

    def function(a, x):
        band = jnp.tril(jnp.triu((scale * a).astype(dtype), -width))
        return jnp.dot(
            band, (scale * x).astype(dtype), precision="highest", preferred_element_type=result
        )

    arguments = inputs(f"{N} {N} f4", f"{N} 4 f4")
    assert banded_rows(function, *arguments)
    assert_same_values(function, *arguments, slack=1)
    text = jax.jit(jaxops.accelerate(function)).lower(*arguments).as_text()
    has_blocks = width > 1 and dtype != "i1"
    assert text.count("stablehlo.dot_general") == text.count("HIGHEST, HIGHEST") == has_blocks


def test_a_softmax_over_a_window():
    def attend(q, k, v):
        return jax.nn.softmax(jnp.where(distance() < 12, q @ k.T, -jnp.inf) / 2) @ v

    assert_never_dense(with_derivatives(jax.vmap(attend)), *inputs(*[f"2 {N} 8 f8"] * 3))


@pytest.mark.parametrize(("width", "terms"), [(2, 32), (20, 256)])
def test_a_band_of_a_product_as_a_result(width, terms):
    def function(a):
        return jaxops.band_part(a @ a.T, width, 1)

    (a,) = inputs(f"{N} {terms} f8")
    assert "its result is banded" in banded_rows(function, a)[0].reason
    assert_same_values(function, a)


NEAR_MISSES = {
    "one more entry": lambda v, k: jnp.diag(v).at[k, 0].set(1),
    "a traced bound": lambda v, k: jnp.where(distance() <= k, full(v), 0),
    "a traced bound of jaxops'": lambda v, k: jaxops.band_part(full(v), k, k),
    "a slope": lambda v, k: full(v) * (jnp.arange(N)[:, None] == 2 * jnp.arange(N)),
    "the other diagonal": lambda v, k: jnp.diag(v)[::-1],
    "a fill of ones": lambda v, k: jnp.where(distance() <= 1, full(v), 1),
    "padding": lambda v, k: jaxops.matrix_diag(v, padding_value=1),
    "a shift": lambda v, k: jnp.diag(v) + full(v) / 1e9,
    "a function that moves zero": lambda v, k: jnp.cos(jnp.diag(v)),
    "a power of zero": lambda v, k: jnp.diag(v) ** 0,
    "a difference that wraps": lambda v, k: (
        full(v) * (jnp.arange(N, dtype="u1")[:, None] - jnp.arange(N, dtype="u1") < 2)
    ),
    "indices that round": lambda v, k: (
        full(v)
        * (
            (200 + jnp.arange(N)).astype("bfloat16")[:, None]
            == (200 + jnp.arange(N)).astype("bfloat16")
        )
    ),
    "a finite mask": lambda v, k: jax.nn.softmax(jnp.where(distance() < 3, full(v) - 1e9, -1e9)),
    "a negative scale": lambda v, k: (
        1 / (1 + jnp.exp(jnp.where(distance() < 3, full(v), jnp.inf) * -1))
    ),
    "a test for NaNs": lambda v, k: jnp.nan_to_num(jnp.diag(v) / jnp.eye(N), nan=1),
    "a triangle": lambda v, k: jnp.tril(full(v)),
    "a reshape": lambda v, k: jnp.diag(v).reshape(16, 16, N).swapaxes(0, 1).reshape(N, N),
    "a stride": lambda v, k: jnp.diag(jnp.tile(v, 2))[::2, :N],
    "a dense constant": lambda v, k: (SECOND_DIFFERENCE + np.eye(N)[::-1]) * v,
}


@pytest.mark.whole
@pytest.mark.parametrize("make", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_stays_as_it_is(make):
    def function(v, x, k):
        return make(v, k) @ x

    arguments = *inputs(f"{N} f8", f"{N} 3 f8"), np.array(40)
    assert not banded_rows(function, *arguments)
    assert_same_values(function, *arguments)


def test_a_product_that_is_needed_whole_is_computed_once():
    def function(a):
        return a @ a.T, jnp.triu(jnp.tril(a @ a.T), -20) @ a

    (a,) = inputs(f"{N} 8 f8")
    assert jax.jit(jaxops.accelerate(function)).lower(a).as_text().count("dot_general") == 2
    assert_same_values(function, a)


def test_a_transpose_stays_the_only_reader_of_its_product():
    def function(a):
        whole = (a @ (a * a).T).T
        return jnp.sin(whole), (jnp.eye(N) * whole).sum(1)

    (a,) = inputs(f"{N} 8 f8")
    text = jax.jit(jaxops.accelerate(function)).lower(a).as_text()
    product, later = re.search(r"(%\d+) = stablehlo.dot_general(.*?)return", text, re.S).groups()
    assert len(re.findall(rf"{product}\b", later)) == 1
    assert_same_values(function, a)


# Each is a function of two arrays with N rows, and of a band of that size.
WITH_TRANSPOSES = {
    "diagonal": lambda a, b, band: jnp.diag(a.T @ b, 1),
    "steps": lambda a, b, band: jnp.diag((2 * a.T) @ jnp.sin(b)),
    "quadratic form": lambda a, b, band: jnp.trace(a.T @ band @ b),
    "stencil": lambda a, b, band: (a.T @ band).T,
}


@pytest.mark.skipif("jax.default_backend() != 'cpu'", reason="a GPU keeps the transposes")
@pytest.mark.parametrize("name", WITH_TRANSPOSES)
def test_a_transposed_operand_is_not_copied(name):
    def function(a, b):
        return WITH_TRANSPOSES[name](a, b, BANDS["sum"](b[:, 1]))

    arguments = inputs(f"{N} 80 f8", f"{N} 80 f8")
    text = jax.jit(jaxops.accelerate(function)).lower(*arguments).compile().as_text()
    assert not re.search(rf"\[(79|80),{N}\]", text)
    assert_never_dense(with_derivatives(function), *arguments)


def test_the_report_says_why_it_declines():
    def reasons(function, size):
        rows = jaxops.explain(function)(*inputs(f"{size} {size} f4")).rows
        return [row.reason for row in rows if row.operation == "matmul"]

    assert reasons(lambda a: jaxops.band_part(a, 50, 9) @ a, N) == [
        "only the diagonals -50 to 9 can be non-zero, but its band is too wide to gain"
    ]
    assert "too small" in reasons(lambda a: jaxops.band_part(a, 0, 0) @ a, 8)[0]
    assert "it is a scaling" in reasons(lambda a: jaxops.band_part(a, 0, 0) @ a, N)[0]


def test_an_infinity_reaches_only_what_the_band_joins_it_to():
    v, x = inputs(f"{N} f8", f"{N} f8")
    x[7], v[20] = np.inf, np.nan
    result = jax.jit(jaxops.accelerate(lambda v, x: jnp.diag(v[1:], 1) @ x))(v, x)
    np.testing.assert_array_equal(result, np.append(v[1:] * x[1:], 0))


def test_an_outer_gradient():
    def loss(v, x):
        return jnp.trace(x.T @ jnp.diag(v) @ x) + (jnp.diag(v) @ x).var()

    arguments = inputs(f"{N} f8", f"{N} {N} f8")
    actual, expected = (
        jax.jit(jax.grad(f, (0, 1)))(*arguments) for f in (jaxops.accelerate(loss), loss)
    )
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 1e-9, 1e-9), actual, expected)


def test_the_switch_and_a_whole_process():
    def function(v):
        return jnp.diag(v) @ v

    (v,) = inputs(f"{N} f4")
    with environment(JAXOPS_DISABLE="skip_zeros"):
        assert largest_array(function, v) == N * N
    jaxops.enable()
    try:
        assert "dot_general" not in jax.jit(function).lower(v).as_text()
    finally:
        jaxops.disable()

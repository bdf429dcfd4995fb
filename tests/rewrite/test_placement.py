"""Where data movement and convolutions go, and what `explain` says about it."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_same_bits, random_bits, random_values, seeds
from support.operations import every_case
from support.rewriting import assert_same_program, inputs, operations

import jaxops

LARGE = jax.ShapeDtypeStruct((2, 2160, 2048), np.float32)
swap = jaxops.matrix_transpose

# Each has its native calls, and the action and a part of the reason in its first row.
PLACED = {
    "alone": (lambda x: x.mT, 1, "native", "on its own"),
    "between reshapes": (lambda x: x.reshape(4, 1024, -1).mT.ravel(), 1, "native", "on its own"),
    "jitted": (jax.jit(lambda x: (x.mT, np.ones(3))), 1, "native", "on its own"),
    "a band alone": (lambda x: jaxops.band_part(x, 8, 8), 1, "native", "on its own"),
    "small": (lambda x: swap(x[0, :8]), 0, "xla", "slice before"),
    "unit axes": (lambda x: x.reshape(-1, 1).T, 0, "xla", "moves no data"),
    "in a product": (lambda x: swap(x) @ x, 0, "xla", "dot_general after"),
    "before a sum": (lambda x: jaxops.tril(x).sum(), 0, "xla", "reduce_sum after"),
    "after a scale": (lambda x: jaxops.matrix_diag_part(2 * x), 0, "xla", "mul before"),
    "also used in a sum": (lambda x: (y := x.mT, y + 1), 0, "xla", "add after"),
    "two in a row": (lambda x: swap(jaxops.triu(x)), 0, "xla", "jaxops_transpose after"),
    "in a loop": (lambda x: lax.map(swap, x), 0, "xla", "loop"),
    "asked to be native": (lambda x: 2 * swap(x, implementation="native"), 1, "native", "asks"),
    "asked not to be": (lambda x: swap(x, implementation="xla"), 0, "xla", "asks"),
    "XLA's FFT": (lambda x: jaxops.fft.rfft(x, implementation="xla"), 0, "xla", "asks"),
    "not folded": (
        lambda x: jnp.fft.rfft2(swap(x, implementation="native")).mT,
        3,
        "native",
        "asks",
    ),
}


def native_calls(function, *arguments):
    return sum(n for name, n in operations(function, *arguments).items() if "jaxops" in name)


@pytest.mark.parametrize(("function", "calls", "action", "reason"), PLACED.values(), ids=PLACED)
def test_placement(function, calls, action, reason):
    assert native_calls(jaxops.accelerate(function), LARGE) == calls
    row = jaxops.explain(function, platform="cpu")(LARGE).rows[0]
    assert row.action == action and reason in row.reason


def test_size_is_judged_after_vmap_and_derivatives_are_left_to_xla():
    fast, x = jaxops.accelerate(jnp.transpose), jax.ShapeDtypeStruct((256, 130, 256), np.float32)
    assert native_calls(fast, jax.ShapeDtypeStruct(x.shape[1:], x.dtype)) == 0
    assert native_calls(jax.vmap(fast), x) == 1
    assert native_calls(jax.grad(lambda x: (jax.vmap(fast)(x) ** 2).sum()), x) == 0


@pytest.mark.parametrize(
    ("shape", "axes", "action"),
    [
        ((1024, 256, 256), (2, 0, 1), "xla"),
        ((4096, 8, 4, 256), (3, 0, 1, 2), "xla"),
        ((4096, 8, 4, 256), (3, 1, 0, 2), "native"),
        ((1024, 256, 255), (2, 0, 1), "native"),
        ((1024, 256, 256), (1, 0, 2), "native"),
    ],
)
def test_a_gpu_leaves_whole_tiles_to_xla(shape, axes, action):
    explain = jaxops.explain(lambda x: x.transpose(axes), platform="cuda")
    assert [row.action for row in explain(jax.ShapeDtypeStruct(shape, "f4")).rows] == [action]


def test_a_large_transpose_keeps_every_bit():
    x = random_bits((2048, 4, 2050), np.float16)
    assert_same_bits(jaxops.accelerate(lambda x: x.transpose(2, 1, 0))(x), x.transpose(2, 1, 0))


@every_case
def test_every_operation_keeps_its_values_and_gradients(case):
    def both(function, x):
        y, pull_back = jax.vjp(jax.vmap(function), x)
        return y, pull_back(y)

    x = random_values((2, *case.shape), case.dtype)
    expected = functools.partial(both, case.function)
    fast = jaxops.accelerate(case.function)
    assert_same_program(
        lambda x: 2 * (expected(x),),
        x,
        accelerated=lambda x: (both(fast, x), jaxops.accelerate(expected)(x)),
    )


def random_convolution(rng):
    rank, groups, split = rng.integers(1, 3), rng.integers(1, 3), rng.integers(2)
    taps, gaps = (
        rng.integers(*((400, 500), (24, 30))[rank - 1], rank),
        rng.integers(1, 3, (3, rank)),
    )
    gaps = np.where(rng.random((3, 1)) < 0.3, gaps, 1)
    inputs, outputs, batch = rng.integers(1, 3, 3).tolist()
    signal = (
        batch * (groups if split else 1),
        inputs * (1 if split else groups),
        *(6 * taps * gaps[2] // gaps[1]),
    )
    shapes = (signal, (groups * outputs, inputs, *taps))
    orders = [tuple(rng.permutation(rank + 2).tolist()) for _ in range(3)]
    function = functools.partial(
        lax.conv_general_dilated,
        window_strides=gaps[0].tolist(),
        padding=rng.integers(-3, 20, (rank, 2)).tolist(),
        lhs_dilation=gaps[1].tolist(),
        rhs_dilation=gaps[2].tolist(),
        dimension_numbers=lax.ConvDimensionNumbers(*orders),
        **{"batch_group_count" if split else "feature_group_count": int(groups)},
    )
    dtype = rng.choice(["f8", "c16"]) if rank == 1 else "f8"
    pairs = zip(shapes, orders, strict=False)
    return function, [random_values(np.take(s, np.argsort(o)), dtype, 1) for s, o in pairs]


@pytest.mark.thorough
@pytest.mark.parametrize("seed", seeds(10))
def test_random_convolutions(seed, monkeypatch):
    from jaxops._compiler.frontend import convolutions

    free = convolutions._Costs(0, 0, 1)
    monkeypatch.setattr(convolutions, "_COSTS", {"cpu": free, "cuda": free})
    function, operands = random_convolution(np.random.default_rng(seed))

    def both(function, *operands):
        y, pull_back = jax.vjp(function, *operands)
        return y, pull_back(y)

    accelerate = functools.partial(jaxops.accelerate, large_convolutions=True)
    plain = functools.partial(both, function)
    fast = (accelerate(plain), functools.partial(both, accelerate(function)))[seed % 2]
    assert operations(fast, *operands)["convolution"] == 0
    assert_same_program(plain, *operands, accelerated=fast, slack=50)


@pytest.mark.parametrize(
    ("types", "reason"),
    [
        (("128 128 f4", "33 33 f4"), "large_convolutions=True would pay"),
        (("128 128 f4", "3 3 f4"), "too small"),
        (("5000 f2", "1000 f2"), "large_convolutions=True would pay"),
    ],
)
def test_convolutions_change_only_when_asked_and_large(types, reason):
    function, operands = (
        functools.partial(jax.scipy.signal.convolve, mode="same", method="direct"),
        inputs(*types),
    )
    (row,) = jaxops.explain(function, platform="cpu")(*operands).rows
    assert row.action == "xla" and reason in row.reason
    assert operations(jaxops.accelerate(function), *operands)["convolution"] == 1
    fast = jaxops.accelerate(function, large_convolutions=True)
    assert operations(fast, *operands, platform="cpu")["convolution"] == ("small" in reason)
    assert jax.eval_shape(fast, *operands) == jax.eval_shape(function, *operands)


def test_integer_convolutions_stay_exact():
    x, taps = np.ones((1, 1, 5000), np.int32), np.ones((1, 1, 1000), np.int32)
    fast = jaxops.accelerate(lambda x, y: lax.conv(x, y, (1,), "SAME"), large_convolutions=True)
    assert operations(fast, x, taps)["convolution"] == 1


def test_the_report_names_the_users_lines():
    def function(x, *, n):
        y = jax.scipy.signal.fftconvolve(x, x[:2], "same", axes=0)
        z = jnp.fft.rfft(jnp.pad(y, ((0, 2), (0, 0)), constant_values=1), n, axis=0)
        return jax.jit(lambda z: jnp.tril(z) + jaxops.tril(z))(z)

    jnp.fft.rfft(jnp.ones((4, 9)))  # JAX caches this trace, with this line in it.
    report = jaxops.explain(function)(jax.ShapeDtypeStruct((7, 4), np.float32), n=9)
    first = inspect.getsourcelines(function)[1]
    assert [row.source for row in report.rows if row.operation != "kernel"] == [
        f"{__file__}:{first + i}" for i in (1, 1, 1, 2, 3)
    ]
    assert report.rows[3][1:] == (
        *("rfft", (9, 4), "float32", "native"),
        "includes transposes",
    )
    assert f"\ntest_placement.py:{first + 2}  rfft" in str(report)


def test_the_report_for_other_platforms():
    def actions(platform):
        return [row.action for row in jaxops.explain(jnp.fft.fft, platform=platform)(LARGE).rows]

    assert (actions("cuda"), actions("tpu")) == (["native"], ["xla"])
    assert not jaxops.explain(jnp.sin)(LARGE).rows
    assert jaxops.explain(jnp.fft.fft)(LARGE).rows[0].source.startswith(__file__)
    with pytest.raises(ValueError, match=r"explain: platform must be one of .* got 'h100'"):
        jaxops.explain(jnp.sin, platform="h100")

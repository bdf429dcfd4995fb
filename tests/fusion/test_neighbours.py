"""Reductions, components, movement and planes: what they fuse into, and their values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, compiled_text, random_values
from support.rewriting import (
    assert_same_program,
    dumped,
    environment,
    inputs,
    operations,
    plain_result,
)

import jaxops
from jaxops._compiler.schedule import costs

fft = jnp.fft


def filtered(x, k):
    return fft.ifft(k * fft.fft(x))


def power(x):
    return abs(fft.fft(x)) ** 2


def normalised(x):
    spectrum = fft.fft(x)
    return fft.ifft(spectrum / jnp.linalg.norm(spectrum, axis=-1, keepdims=True))


def statistics(x, k):
    scores = fft.irfft(fft.rfft(x) * k)
    return scores.max(0), scores.mean(0), (scores**2).mean(0), scores.min(0)


def curl(u, k):
    return fft.irfft(1j * jnp.cross(k, fft.rfft(u, axis=1)), axis=1)


def projected(u, k):
    spectrum = fft.fft(u)
    return fft.ifft(spectrum - k * (k * spectrum).sum(0))


def stacked(u, v):
    spectra = fft.rfft(jnp.stack([u * v, u * u, v]))
    return fft.irfft(spectra[0] * spectra[1] - spectra[2])


def differences(u):
    return fft.rfft(jnp.roll(u, 1, 0) - 2 * u + jnp.pad(u, ((0, 2), (0, 0)))[2:])


# Each program is one kernel. The last entry lists what XLA may be left with.
SUMS = ["reduce", "divide"]
PROGRAMS = {
    "sum of each line": (lambda x: power(x).sum(1), ["21 40 c"], []),
    "complex mean of each column": (lambda x: (fft.fft(x, axis=0) ** 2).mean(0), ["48 21 c"], []),
    "extremes of a line": (lambda x: (power(x).max(1), power(x).min(1)), ["3 1000 c"], []),
    "sum of everything": (lambda x: power(x).sum(), ["5 7 24 f"], SUMS),
    "logsumexp": (lambda x: jax.nn.logsumexp(fft.irfft(x), 1), ["37 33 c"], []),
    "softmax": (lambda x: jax.nn.softmax(fft.irfft(x)), ["37 33 c"], []),
    "norm between transforms": (normalised, ["19 360 c"], []),
    "mean before a transform": (lambda x: fft.rfft(x - x.mean(1, keepdims=True)), ["21 40 f"], []),
    "sum beside a transform": (lambda x: (fft.fft(x * x), (x * x).sum(1)), ["21 40 c"], []),
    "several from one value": (statistics, ["12 2048 64 f", "12 1 33 c"], SUMS),
    "partial sums": (lambda x: power(x).mean(0), ["192 128 48 c"], SUMS),
    "sum between transforms": (lambda x: fft.ifft(power(x).sum(1) + 0j), ["1024 8 512 c"], []),
    "sum along columns": (lambda x: (fft.fft(x, axis=1) ** 2).sum(0), ["6 64 8200 c"], []),
    "weights": (lambda w, x: jnp.einsum("b,bxy->xy", w, power(x)), ["8 f", "8 2048 256 c"], []),
    "inner product": (lambda x, y: jnp.einsum("bx,bx->b", fft.fft(x), y), ["9 32 c"] * 2, []),
    "sum of a few": (lambda x: fft.ifft(power(x).sum(0) + 0j), ["3 20 32 c"], []),
    "cross product": (curl, ["10 32 3 f", "10 17 3 f"], []),
    "projection": (projected, ["3 10 32 c", "3 10 32 f"], []),
    "matrix": (
        lambda a, u: fft.ifft(jnp.einsum("xyij,xyj->xyi", a, fft.fft(u, axis=1)), axis=1),
        ["5 16 3 3 c", "5 16 3 c"],
        [],
    ),
    "constant matrix": (
        lambda a, u: fft.ifft(jnp.tensordot(a, fft.fft(u), 1)),
        ["6 6 c", "6 11 16 c"],
        [],
    ),
    "outer product": (
        lambda k, u: fft.ifft(jnp.einsum("i...,j...->ij...", fft.fft(u), k)),
        ["2 11 16 f", "2 11 16 c"],
        [],
    ),
    "stack and index": (stacked, ["11 32 f", "11 32 f"], []),
    "gradient of a field": (lambda u, k: filtered(u, k), ["11 32 c", "2 11 32 c"], []),
    "transposed result": (lambda x: power(x).swapaxes(0, 1), ["11 13 16 c"], []),
    "step after a transpose": (
        lambda x, k: fft.fft(x).swapaxes(0, 1) * k,
        ["11 13 16 c", "13 1 16 c"],
        [],
    ),
    "steps around reshapes": (
        lambda x, k: fft.fft((x * k).reshape(-1, 16)).reshape(x.shape) * k,
        ["11 13 16 c", "16 c"],
        [],
    ),
    "flattened sum": (lambda x: power(x).reshape(11, -1).sum(1), ["11 13 16 c"], SUMS),
    "differences across lines": (differences, ["37 32 f"], []),
    "edge": (lambda x: fft.fft(jnp.pad(x * x, 3, "edge")), ["21 26 c"], []),
    "reflect": (lambda x: fft.fft(jnp.pad(x * x, 3, "reflect")), ["21 26 c"], []),
    "wrap": (lambda x: fft.fft(jnp.pad(x * x, 3, "wrap")), ["21 26 c"], []),
    "constant": (lambda x: fft.fft(jnp.pad(x * x, 3, constant_values=2)), ["21 26 c"], []),
    "joined lines": (lambda x, y: fft.fft(jnp.hstack([x * 2, y])), ["21 26 c", "21 6 c"], []),
    "joined batches": (lambda x, y: fft.fft(jnp.vstack([x * 2, y])), ["21 32 c", "19 32 c"], []),
    "joined spectra": (
        lambda x: fft.ifft(jnp.hstack([fft.fft(x)[:, :5] * 2, fft.fft(x)[:, -11:] ** 2])),
        ["21 32 c"],
        [],
    ),
    "planes": (lambda u, k: fft.ifft2(k * fft.fft2(u)), ["200 24 32 c", "24 32 c"], []),
    "many small planes": (lambda u: fft.irfft2(fft.rfft2(u) ** 2), ["4 1030 12 16 f"], []),
    "padded planes": (
        lambda u, k: fft.irfft2(k * fft.rfft2(u, (60, 45)), (60, 45))[:, 3:33, :40] * u,
        ["131 30 40 f", "131 60 23 c"],
        [],
    ),
    "volumes": (
        lambda u: abs(fft.ifftn(fft.fftn(u * u, axes=(1, 2, 3)) ** 2, axes=(1, 2, 3))),
        ["110 8 10 16 c"],
        [],
    ),
    "sums of planes": (lambda u: (abs(fft.fft2(u * u)) ** 2).sum((1, 2)), ["130 32 40 c"], SUMS),
    "components of planes": (
        lambda u, k: fft.ifft2((k * fft.fft2(u)).sum(1) ** 2),
        ["170 2 16 32 c", "2 16 32 c"],
        [],
    ),
    "real data": (lambda u, k: filtered(u, k).real, ["11 32 f", "11 32 c"], []),
    "real planes": (
        lambda u, k: fft.ifft2(fft.ifftshift(k * fft.fftshift(fft.fft2(u), (1, 2)), (1, 2))).real,
        ["300 20 45 f", "20 45 c"],
        ["slice", "reverse", "concatenate"],
    ),
}


def arrays(types, bits):
    dtypes = {"f": f"f{bits // 8}", "c": f"c{bits // 4}"}
    return inputs(*(text[:-1] + dtypes[text[-1]] for text in types))


@pytest.fixture(autouse=True)
def _small_arrays_occupy_a_gpu(monkeypatch):
    monkeypatch.setattr(costs, "_MIN_GPU_POINTS", 1 << 14)


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_one_kernel(name, bits, every_kernel_set):
    function, types, left = PROGRAMS[name]
    operands, fast = arrays(types, bits), jax.jit(jaxops.accelerate(function))
    counts = operations(fast, *operands)
    assert counts["jaxops_fused"] == 1
    assert set(counts) <= {"jaxops_fused", "reshape", *left}
    with jax.default_matmul_precision("highest"):
        expected = jax.tree.leaves(plain_result(function, *operands))
    for _ in every_kernel_set():
        for actual, wanted in zip(jax.tree.leaves(fast(*operands)), expected, strict=True):
            assert_close(actual, wanted, slack=20)


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients(name):
    function, types, _ = PROGRAMS[name]

    def loss(*operands):
        return sum((abs(y + 1) ** 2).mean() for y in jax.tree.leaves(function(*operands)))

    gradient = jax.grad(loss, tuple(range(len(types))))
    assert_same_program(gradient, *arrays(types, 64), slack=200)


def transforms_in(function, *operands):
    """Lists each transform that a kernel runs, by its name and the shape of its result."""
    (text,) = dumped(function, *operands, files="*schedule.txt")
    lines = (line.split() for line in text.splitlines() if "fft(" in line and "kernel" not in line)
    return [f"{words[3].partition('(')[0].rpartition('.')[2]} {words[1]}" for words in lines]


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, k: filtered(x, k).sum(0), ["fft c128[12,32]", "ifft c128[32]"]),
        (
            lambda x, k: (filtered(x, k).real * k[0].real).mean(0),
            ["fft c128[12,32]", "ifft c128[32]"],
        ),
        (lambda x, k: x - fft.ifft(x * k) + k + fft.ifft(k * k), ["ifft c128[12,32]"]),
        # A factor that varies along the sum may guard against overflow, so it stays outside.
        (lambda x, k: (fft.ifft(x) * k[:, :1]).sum(0), ["ifft c128[12,32]"]),
        (lambda x, k: fft.ifft(x) + 2 * fft.ifft(k), ["ifft c128[12,32]"] * 2),
        (lambda x, k: filtered(x.real, k).real, ["rfft c128[12,17]", "irfft f64[12,32]"]),
        # The whole spectrum is needed anyway.
        (
            lambda x, k: (filtered(x.real, k).real, fft.fft(x.real)),
            ["fft c128[12,32]", "ifft c128[12,32]"],
        ),
        # The phase of a negative real bin is pi or -pi, by the sign of a zero.
        (
            lambda x, k: fft.ifft(k * jnp.angle(fft.fft(x.real)) ** 2).real,
            ["fft c128[12,32]", "ifft c128[12,32]"],
        ),
    ],
)
@pytest.mark.whole
def test_linearity_saves_transforms(function, expected):
    operands = inputs("12 32 c16", "12 32 c16")
    assert transforms_in(function, *operands) == expected
    assert_same_program(function, *operands)


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize(("shape", "axis"), [((3, 8192), 1), ((2048, 64), 1), ((4096, 8, 64), 0)])
def test_a_sum_is_repeatable_and_as_accurate_as_xlas(shape, axis, every_kernel_set):
    def terms(x, never):
        return jnp.where(never, fft.fft(x).real, x)

    def error(total):
        return np.linalg.norm(total / x.astype("f8").sum(axis) - 1)

    x = 1 + abs(random_values(shape, "f4"))
    fast = jax.jit(jaxops.accelerate(lambda *operands: terms(*operands).sum(axis)))
    # Both errors are a few roundings, so their ratio varies by chance.
    bound = 1.5 * error(jax.jit(lambda x: x.sum(axis))(x)) + np.finfo("f4").eps
    for _ in every_kernel_set():
        first, second = (np.asarray(fast(x, False)) for _ in range(2))
        np.testing.assert_array_equal(first, second)
        assert error(first) <= bound


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("reduce", [jnp.sum, jnp.max, jnp.min])
def test_a_nan_reaches_only_its_own_total(reduce, axis):
    def function(x):
        return reduce(power(x), axis)

    (x,) = inputs("6 4096 128 c8")
    x[4, 17, 3] = np.nan
    actual = jax.jit(jaxops.accelerate(function))(x)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(abs(np.fft.fft(x)).sum(axis)))


@pytest.mark.usefixtures("split_early")
@pytest.mark.parametrize("axes", [0, 1, None])
@pytest.mark.parametrize("transform", [fft.fft, fft.rfft])
def test_reductions_of_split_lines(transform, axes):
    assert_same_program(lambda x: abs(transform(x * x)).sum(axes), *inputs("70 360 f8"))


@pytest.mark.parametrize("name", ["fft2", "rfft2", "irfft2"])
def test_plain_transforms_of_small_planes_are_one_kernel_on_a_gpu(name):
    (x,) = inputs("1400 48 65 " + ("f4" if name == "rfft2" else "c8"))
    function, expected = jax.vmap(getattr(jaxops.fft, name)), getattr(np.fft, name)(x)
    counts = operations(jax.jit(function), x)
    on_gpu = jax.default_backend() == "gpu"
    assert (counts["jaxops_fused"], counts["jaxops_fft"]) == (on_gpu, not on_gpu)
    assert_close(function(x), expected)
    export = jax.export.export(jax.jit(function), disabled_checks=jaxops.export_safety_checks())
    assert "jaxops_fused" not in export(x).mlir_module()
    with environment(JAXOPS_DISABLE="all"):
        assert_close(jax.jit(lambda x: function(x))(x), expected)


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("first_use", ["padded", "exponential"])
def test_a_step_that_several_kernels_load_has_one_maker(first_use):
    """If XLA made it for one kernel and another kernel stored it, it would have two layouts."""

    def function(x, phase):
        for _ in range(6):
            phase = jnp.sin(phase) + 1
        if first_use == "padded":
            y = fft.fft(jnp.pad(x * phase, ((0, 0), (7, 1))))[:, :256] ** 2
        else:
            y = x / jnp.sort(abs(jnp.exp((0.1 + 1j) * phase) / (x + 4)))
        y = fft.fft(y, axis=0, norm="ortho") * phase
        return fft.fft(fft.fft(y) * phase, axis=0)

    assert_same_program(function, *inputs("16 256 c16", "16 256 f8"))


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("last_step", [lambda u: u, jnp.square], ids=["plain call", "kernel"])
def test_an_axis_of_size_1_costs_no_copy(last_step):
    def function(u):
        return last_step(fft.irfftn(fft.rfftn(u, axes=(2, 3, 4)) ** 2, axes=(2, 3, 4)))

    (u,) = inputs("2 1 24 24 24 f4")
    assert " copy(" not in compiled_text(jaxops.accelerate(function), u)
    assert_same_program(function, u)


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("axis", [1, 2])
def test_the_cpu_swaps_the_last_two_axes_as_it_loads_and_stores(axis, every_kernel_set):
    functions = [
        lambda x, y: fft.fft(x.mT * y, axis=axis),
        lambda x, y: abs(fft.rfft(x.real**2, axis=axis)).mT,
    ]
    operands = inputs("3 40 75 c8", "3 75 40 f4")
    for function in functions:
        counts = operations(jaxops.accelerate(function), *operands)
        assert counts == {"jaxops_fused": 1} or jax.default_backend() == "gpu"
        for _ in every_kernel_set():
            assert_same_program(function, *operands)


def test_planes_overwrite_a_loops_carry():
    def function(u, k):
        return jax.lax.fori_loop(0, 9, lambda _, u: fft.ifft2(fft.fft2(u) * k) * k / 4, u)

    operands = inputs("128 32 32 c8", "32 32 c8")
    with environment(JAXOPS_DISABLE="unroll_loops"):
        (text,) = dumped(function, *operands, files="*schedule.txt")
        assert text.count("kernel") == text.count("overwrites") == 1
        assert_same_program(function, *operands)
    assert_same_program(lambda u, k: function(u, k), *operands)


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("axis", [0, 1, None])
def test_a_value_equals_its_own_maximum(axis, every_kernel_set):
    """A product and a sum round differently if they are fused, so they must be computed once."""

    def scores(x, a, b):
        return fft.irfft(x) * a + b

    def peaks(x, a, b):
        marks = scores(x, a, b) == scores(x, a, b).max(axis, keepdims=True)
        return fft.fft(jnp.where(marks, 1.0, 0), axis=0)[0].real.sum()

    def loss(x, a, b):
        y = scores(x, a, b)
        return (abs(fft.fft(jnp.maximum(y, b) / y.max(axis, keepdims=True), axis=0)) ** 2).mean()

    operands = inputs("64 33 c16", "64 f8", "64 f8")
    # One operation at a time is the reference, since XLA too may compute a value twice.
    expected = jax.grad(loss)(*map(jnp.asarray, operands))
    count, gradient = (jax.jit(jaxops.accelerate(f)) for f in (peaks, jax.grad(loss)))
    for _ in every_kernel_set():
        assert round(float(count(*operands))) == (1 if axis is None else 64)
        assert_close(gradient(*operands), expected, slack=200)
    (text,) = dumped(jax.grad(loss), *operands, files="*schedule.txt")
    assert text.count("stored(") == 1


def sharpened(y, axis):
    return jax.nn.softmax(y * 1e10, axis).sum(axis) - 1


# Each of these is zero, unless `y` is computed twice and rounds differently.
AGAINST_AN_EXTREME = {
    "softmax": sharpened,
    "root": lambda y, axis: jnp.sqrt(y - y.min(axis, keepdims=True)).min(axis),
    "magnitude": lambda y, axis: (abs(y) - abs(y).max(axis, keepdims=True)).max(axis),
    "nanmax": lambda y, axis: (y == jnp.nanmax(y, axis, keepdims=True)).any(axis) - 1.0,
    "initial": lambda y, axis: (y - y.max(axis, keepdims=True, initial=-9)).max(axis),
}


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("name", AGAINST_AN_EXTREME)
def test_a_value_is_computed_once_if_its_extreme_is_set_against_it(name):
    def function(x, z):
        values = (jnp.exp(x), fft.irfft(z) * x + x[0])
        zeros = [AGAINST_AN_EXTREME[name](y, axis) for y in values for axis in (0, 1)]
        return zeros, [fft.fft(y) for y in values]

    zeros, _ = jax.jit(jaxops.accelerate(function))(*inputs("64 256 f4", "64 129 c8"))
    assert not np.concatenate(zeros).any()

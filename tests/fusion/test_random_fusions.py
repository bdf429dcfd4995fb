"""Seeded random programs of all that fuses, against the plain ones, in values and gradients."""

import jax
import jax.numpy as jnp
import jax.scipy.signal
import numpy as np
import pytest
from jax import lax
from support import random_values, seeds
from support.draws import pick
from support.random_programs import cast_constant, masked, transformed, unread
from support.rewriting import operations, plain_result

import jaxops
from jaxops._compiler.schedule import costs

LENGTHS = [1, 2, 3, 5, 8, 12, 16, 17, 21, 26, 33, 40, 47, 64, 75, 128]
LONG_LENGTHS = [100, 256, 257, 308, 405, 1009, 1024, 1155]


def transform(rng, x, earlier):
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    name = pick(rng, ["fftn", "ifftn", "fftn", "rfftn", "irfftn"])
    lengths = [x.shape[axis] for axis in axes]
    if name == "irfftn":
        lengths[-1] = max(2 * lengths[-1] - pick(rng, [1, 2, 2]), 2)
    if rng.random() < 0.3:
        lengths[0] = max(lengths[0] + int(rng.integers(-3, 6)), 2)
    library = pick(rng, [jnp.fft, jnp.fft, jaxops.fft])
    return getattr(library, name)(x.real if name == "rfftn" else x, lengths, axes, "ortho")


def like(rng, x):
    """Returns a constant that broadcasts to `x`."""
    shape = [size if rng.random() < 0.6 else 1 for size in x.shape]
    dtype = pick(rng, [x.dtype, x.real.dtype])
    return jnp.asarray(random_values(shape[rng.integers(x.ndim) :], dtype, rng.integers(99)))


def elementwise(rng, x, earlier):
    steps = [
        jnp.conj,
        jnp.real,
        jnp.negative,
        lambda x: 2 * x + 0j,
        lambda x: x / 3,
        lambda x: x * like(rng, x),
        lambda x: x - like(rng, x),
        lambda x: x / (1 + abs(x + 0.3) ** 2),
        lambda x: x * jnp.exp(0.3j * x.real),
        lambda x: jnp.where(like(rng, x).real > 0, x, 0),
        lambda x: x * lax.broadcasted_iota(x.real.dtype, x.shape, x.ndim - 1) / x.shape[-1],
        lambda x: (
            x * (1 + (3 * lax.broadcasted_iota("i4", x.shape, 0) - 4) % 3).astype(x.dtype) / 2
        ),
        lambda x: jax.nn.softplus(x.real) + 1j * jnp.tanh(x.imag),
    ]
    return pick(rng, steps)(x)


def combine(rng, x, earlier):
    other = pick(rng, [y for y in earlier if y.shape == x.shape])
    return pick(rng, [jnp.add, jnp.subtract, lambda a, b: a * b / (1 + b * b.conj())])(x, other)


def select(rng, x, earlier):
    axis = int(rng.integers(x.ndim))
    size, along = x.shape[axis], lambda index: (*[slice(None)] * axis, index)
    cut, widths = int(rng.integers(size)), [(0, 0)] * x.ndim
    widths[axis] = tuple(rng.integers(0, 5, 2).tolist())
    first, last = along(slice(None, size // 3 + 1)), along(slice(-size // 3, None))
    steps = [
        lambda: jnp.fft.fftshift(x),
        lambda: jnp.fft.ifftshift(x, axis),
        lambda: jnp.roll(x, cut, axis),
        lambda: jnp.roll(x, 1, axis) - jnp.roll(x, -1, axis),
        lambda: jnp.flip(x, axis),
        lambda: x[along(slice(cut // 2, None))],
        lambda: x[along(slice(None, cut + 1))],
        lambda: x[along(slice(cut % 2, None, 2))],
        lambda: jnp.pad(x, widths),
        lambda: jnp.pad(x, 2),
        lambda: jnp.pad(x, widths, pick(rng, ["reflect", "wrap", "edge"])),
        lambda: jnp.pad(x, widths, constant_values=1),
        lambda: jnp.zeros_like(x).at[first].set(x[first]).at[last].set(2 * x[last]),
        lambda: jnp.concatenate([x[first], jnp.zeros_like(x[first]), x[last]], axis),
        lambda: jnp.concatenate([x[last] ** 2, x], axis),
        lambda: x.at[(0,) * x.ndim].set(0),
        lambda: x.at[along(slice(cut, None))].set(1),
        lambda: lax.dynamic_update_slice_in_dim(jnp.zeros_like(x), x[first], cut, axis),
    ]
    return pick(rng, steps)()


def rearrange(rng, x, earlier):
    axis = int(rng.integers(x.ndim))
    steps = [
        lambda: jnp.expand_dims(x, axis),
        lambda: x.reshape(*x.shape[:axis], 2 - x.shape[axis] % 2, -1, *x.shape[axis + 1 :]),
        lambda: jnp.stack([x, 2 * x.conj()], axis),
        lambda: x[
            ..., np.arange(0, x.shape[-1] // 2 + 1, 3)[:3, None] + np.arange((x.shape[-1] + 1) // 2)
        ],
    ] * (x.ndim < 4) + [
        lambda: x.sum(axis),
        lambda: x[0],
        lambda: jnp.swapaxes(x, 0, -2),
        lambda: x.T,
        lambda: x.reshape(-1, x.shape[-1]),
        lambda: x.reshape(x.shape[0], -1),
    ] * (x.ndim > 1)
    return pick(rng, steps)()


def reduce(rng, x, earlier):
    axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    weights = jnp.asarray(random_values(x.shape[axes[0] :][:1], x.real.dtype, rng.integers(99)))
    steps = [
        lambda: x - x.mean(axes, keepdims=True),
        lambda: x / jnp.sqrt(1 + (abs(x + 0.3) ** 2).mean(axes, keepdims=True)),
        lambda: x * jax.nn.softmax(x.real, axes[0]),
        lambda: x + pick(rng, [jnp.max, jnp.min])(x.real + like(rng, x).real, axes, keepdims=True),
    ] + [
        lambda: x.mean(axes[0]),
        lambda: x.mean(axes[0], keepdims=True),
        lambda: jnp.tensordot(weights, x, (0, axes[0])) / len(weights),
        lambda: jnp.fft.ifft(x).sum(0) + jnp.fft.ifft(x[0] ** 2),
    ] * (x.ndim > 1)
    return pick(rng, steps)()


def mix(rng, x, earlier):
    """Makes a few components of `x`, transforms them, and mixes them down to one."""
    count, axis = pick(rng, [2, 3, 3, 5]), int(rng.integers(x.ndim + 1))
    others = [i for i in range(x.ndim + 1) if i != axis]
    field = jnp.stack([elementwise(rng, x, earlier) + 0j for _ in range(count)], axis)
    field = jnp.fft.fftn(field, axes=others[-pick(rng, [1, 2]) :], norm="ortho")
    matrix = jnp.asarray(random_values((count, count), x.real.dtype, rng.integers(99)))
    steps = [
        lambda y: jnp.moveaxis(jnp.tensordot(matrix, y, (1, axis)), 0, axis),
        lambda y: y - y.mean(axis, keepdims=True),
        lambda y: jnp.roll(y, 1, axis) * like(rng, y),
        lambda y: jnp.concatenate([y[(*[slice(None)] * axis, slice(1))] ** 2, y], axis),
    ]
    field = jnp.fft.ifft(pick(rng, steps)(field), axis=others[-1], norm="ortho")
    return field.take(1, axis) + pick(rng, [field.sum(axis), jnp.moveaxis(field, axis, 0)[0]])


def through_spectrum(rng, x, earlier):
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    shift, unshift = pick(rng, [(jnp.fft.fftshift, jnp.fft.ifftshift), (lambda y, _: y,) * 2])
    spectrum = shift(jnp.fft.fftn(x.real, axes=axes, norm="ortho"), axes)
    for _ in range(rng.integers(1, 3)):
        spectrum = elementwise(rng, spectrum, earlier)
    return jnp.fft.ifftn(unshift(spectrum, axes), axes=axes, norm="ortho").real


def cosine(rng, x, earlier):
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    lengths = [max(x.shape[axis] + pick(rng, [0, 0, 3, -1]), 2) for axis in axes]
    transform = pick(rng, [jaxops.fft.dctn, jaxops.fft.idctn, jaxops.fft.dstn])
    return transform(x.real, pick(rng, [1, 2, 2, 3, 4]), lengths, axes, "ortho")


def convolved(rng, x, earlier):
    axes = rng.permutation(x.ndim)[: rng.integers(1, 3)].tolist()
    taps = x[tuple(slice(pick(rng, [2, 5]) if i in axes else None) for i in range(x.ndim))]
    mode = pick(rng, ["full", "same", "valid"])
    return jax.scipy.signal.fftconvolve(x, jnp.tanh(taps.real) / 3, mode, axes)


def indexed(rng, x, earlier):
    axis = int(rng.integers(x.ndim))
    size, along = x.shape[axis], lambda index: (*[slice(None)] * axis, index)
    distinct = rng.permutation(size + 7)[:size]
    # The barrier hides the indices from the compiler.
    traced = lax.optimization_barrier(rng.integers(-size - 2, size + 2, size))
    steps = [
        lambda: x[along(traced)],
        lambda: x.at[along(traced)].get(mode="fill", fill_value=1),
        lambda: x[along(distinct % size)],
        lambda: lax.dynamic_slice_in_dim(x, traced[0], size // 2 + 1, axis),
        lambda: jax.vmap(lambda i: lax.dynamic_slice_in_dim(x, i, size // 2 + 1, axis))(traced[:2])[
            -1
        ],
        lambda: (
            jnp.zeros_like(x, shape=np.add(x.shape, 20 * (np.arange(x.ndim) == axis)))
            .at[along(distinct)]
            .set(x)
        ),
        lambda: x.at[along(slice(1, None))].multiply(2),
    ]
    return pick(rng, steps)()


def loop(rng, x, earlier):
    seed, axes = rng.integers(2**30), rng.permutation(x.ndim)[:2].tolist()

    def step(x, _):
        rng = np.random.default_rng(seed)
        spectrum = elementwise(rng, jnp.fft.fftn(x, axes=axes, norm="ortho"), [])
        other = jnp.roll(x, pick(rng, [0, 0, 1]), axes[0])
        return (jnp.fft.ifftn(spectrum, axes=axes, norm="ortho") + other) / 2, None

    return lax.scan(step, x + 0j, length=pick(rng, [2, 3, 5]))[0]


def scanned(rng, x, earlier):
    """Scans over a stack of arrays like `x`, and keeps a result of each iteration."""
    seed, weights = rng.integers(2**30), np.array([1, -0.5, 0.25], x.real.dtype)

    def step(carry, item):
        rng = np.random.default_rng(seed)
        spectrum = elementwise(rng, jnp.fft.fft(carry + item, norm="ortho"), [])
        carry = jnp.fft.ifft(spectrum, norm="ortho") / 2
        return carry, pick(rng, [carry, spectrum, carry * item])

    items = jnp.tensordot(weights, x, 0)
    carry, kept = lax.scan(step, x + 0j, items, reverse=bool(rng.integers(2)))
    return carry + kept[rng.integers(3)]


def shared(rng, x, earlier):
    """Computes a long chain of steps, whose result several kernels of several shapes need."""
    factor = combine(rng, x, earlier).real
    for _ in range(rng.integers(2, 6)):
        factor = jnp.sin(factor * like(rng, factor) + 1)
    for _ in range(rng.integers(2, 4)):
        axis, padding = int(rng.integers(x.ndim)), pick(rng, [0, 3])
        widths = [(padding, padding) if i == axis else (0, 0) for i in range(x.ndim)]
        y = jnp.pad(x * jnp.exp(1j * factor), widths)
        y = jnp.fft.fft(y, jaxops.fft.next_fast_len(y.shape[axis]), axis, "ortho")
        x = y[tuple(map(slice, x.shape))] * pick(rng, [1, factor])
    return x


KINDS = [transform, elementwise] * 5 + [select] * 4 + [combine, combine, rearrange, rearrange, loop]
KINDS += [reduce, reduce, mix, through_spectrum, scanned, shared]
KINDS += [cosine, cosine, convolved, indexed, indexed]
KINDS += [lambda rng, x, _, kind=kind: kind(rng, x) for kind in (masked, cast_constant, unread)]


def program(seed):
    def function(x):
        rng, values = np.random.default_rng(seed), [x]
        for kind in [*(pick(rng, KINDS) for _ in range(11)), transform, elementwise]:
            values.append(kind(rng, values[-1], values))
        # Whatever was drawn before, this length fuses.
        padded = jnp.fft.fft(
            values[-1] * 2, 8 * jaxops.fft.next_fast_len(values[-1].shape[-1] // 8 + 1)
        )
        return [
            padded.conj() / values[-1].shape[-1] ** 0.5,
            *(y for y in values[:-1] if rng.random() < 0.1),
        ]

    return function


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("seed", seeds(42))
def test_random_program(seed, every_kernel_set, request, monkeypatch):
    if seed % 3:
        # Small arrays are accumulated and taken in chunks, as otherwise only large ones are.
        monkeypatch.setattr(costs, "_MIN_GPU_POINTS", 1)
        monkeypatch.setattr(costs, "_MIN_CPU_LINES", 1)
        monkeypatch.setattr(costs, "_MIN_ADJACENT_LINES", 1)
        monkeypatch.setattr(costs, "MIN_SLICE_BYTES", 1)
        monkeypatch.setattr(costs, "chunks_gain", lambda count, size, target: size < 1 << 17)
    if seed % 5 in (2, 4):
        request.getfixturevalue("split_early")
    rng, function = np.random.default_rng([seed, 1]), program(seed)
    shape = [pick(rng, LENGTHS) for _ in range(rng.integers(1, 4))]
    if len(shape) < 3 and rng.random() < 0.5:
        shape[-1] = pick(rng, LONG_LENGTHS)
    x = random_values(shape, pick(rng, ["f4", "c8", "f8", "c16"]), seed)
    function, fast = transformed(seed, function)
    fast = jax.jit(fast)
    counts = operations(fast, x)
    assert counts["fft"] == 0 and counts["jaxops_fused"] > 0
    expected = jax.tree.leaves(plain_result(function, x))
    if any(np.isnan(y).any() for y in expected):
        # XLA may round a value and its maximum differently, which makes their derivative NaN.
        expected = jax.tree.leaves(function(x))
    for kernel_set in every_kernel_set():
        for y, wanted in zip(jax.tree.leaves(fast(x)), expected, strict=True):
            assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype)
            bound = 3000 * np.finfo(x.dtype).eps * max(1, abs(wanted).max())
            np.testing.assert_allclose(y, wanted, 0, bound, err_msg=kernel_set)

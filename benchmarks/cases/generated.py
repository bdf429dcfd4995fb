"""Seeded programs from the idioms that real ones have around their transforms, at real sizes.

They are there to find cliffs, which programs that were written by hand would miss. Each makes a
field, transforms it, works on its spectrum, mostly transforms it back, and sums up the result.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxops
from cases.programs import repeat
from harness.case import Case, Noise, Shape, case_name

COUNT = 200
LENGTHS = {
    1: (64, 100, 256, 1000, 1024, 2047, 4096, 16384, 48000, 262144),
    2: (16, 32, 48, 64, 94, 128, 200, 256, 384, 512, 1000, 1024),
    3: (16, 24, 32, 45, 64, 96, 127, 128, 192),
}


class Field(NamedTuple):
    """The axes of a program's arrays. The batch is first, and components are second or last."""

    grid: tuple[int, ...]
    component: int | None


# An idiom takes an array, an operand on its grid, and their axes.
Idiom = Callable[[Array, Array, Field], Array]


def _widths(x: Array, field: Field, width: Callable[[int], int]) -> list[tuple[int, int]]:
    return [(width(n),) * 2 if axis in field.grid else (0, 0) for axis, n in enumerate(x.shape)]


def _laplacian(x: Array, w: Array, field: Field) -> Array:
    return sum((jnp.roll(x, 1, i) + jnp.roll(x, -1, i) - 2 * x for i in field.grid), x) / 4


def _unit_norm(x: Array, w: Array, field: Field) -> Array:
    return x / jnp.sqrt((abs(x) ** 2).mean(field.grid, keepdims=True))


def _projection(x: Array, w: Array, field: Field) -> Array:
    return x - w * (w * x).sum(field.component or 0, keepdims=True) / x.shape[field.component or 0]


def _rotation(x: Array, w: Array, field: Field) -> Array:
    if field.component is None:
        return x * jnp.exp(-(w**2))
    size = x.shape[field.component]
    matrix = jnp.linspace(-1, 1, size * size, dtype=w.dtype).reshape(size, size)
    mixed = jnp.einsum(
        "ij,...j->...i", matrix, jnp.moveaxis(x, field.component, -1), precision="highest"
    )
    return jnp.moveaxis(mixed, -1, field.component)


def _products(x: Array, w: Array, field: Field) -> Array:
    if field.component is None:
        return x * x * w
    parts = jnp.unstack(x, axis=field.component)
    return jnp.stack(
        [a * b for a, b in zip(parts, [*parts[1:], parts[0]], strict=True)], field.component
    )


def _smoothed(x: Array, w: Array, field: Field) -> Array:
    axis = field.grid[0]
    padded = jnp.pad(x, _widths(x, Field((axis,), None), lambda n: 1), "edge")
    return (
        sum((jax.lax.slice_in_dim(padded, i, i + x.shape[axis], axis=axis) for i in (0, 2)), x) / 3
    )


IN_SPACE: Sequence[Idiom] = (
    lambda x, w, field: x,
    lambda x, w, field: x * w,
    lambda x, w, field: x - x.mean(field.grid, keepdims=True),
    lambda x, w, field: x + 0.1 * abs(x) ** 2 * x / (1 + w * w),
    lambda x, w, field: x * (jnp.exp(1j * w) if jnp.iscomplexobj(x) else jnp.tanh(x + w)),
    _laplacian,
    _unit_norm,
    _rotation,
    _products,
    _smoothed,
)
IN_SPECTRUM: Sequence[Idiom] = (
    lambda x, w, field: x * w,
    lambda x, w, field: x * jnp.exp(0.5j * w),
    lambda x, w, field: x * (w > 0),
    lambda x, w, field: x / (1 + 1j * w),
    lambda x, w, field: x * w / jnp.sqrt(abs(x) ** 2 + 0.1),
    lambda x, w, field: x * x[:1].conj(),
    _unit_norm,
    _projection,
    _rotation,
)
SUMMARIES: Sequence[Idiom] = (
    lambda x, w, field: x,
    lambda x, w, field: x,
    lambda x, w, field: x.sum(0),
    lambda x, w, field: (abs(x) ** 2).mean(0),
    lambda x, w, field: (abs(x) ** 2).sum(field.grid),
    lambda x, w, field: abs(x).max(field.component or 0),
    lambda x, w, field: jnp.log1p(abs(x)),
    lambda x, w, field: jax.nn.logsumexp(x.real, field.grid),
    lambda x, w, field: jnp.moveaxis(x, 0, -1),
    lambda x, w, field: jnp.fft.fftshift(abs(x), field.grid),
    lambda x, w, field: jnp.linalg.norm(x.reshape(len(x), -1), axis=1),
)


def _draw_shape(rng: np.random.Generator, points: float) -> tuple[Shape, Field]:
    rank, components = int(rng.choice([1, 2, 2, 3])), int(rng.choice([1, 1, 1, 2, 3]))
    fitting = [n for n in LENGTHS[rank] if n**rank * components <= points] or LENGTHS[rank][:1]
    grid = [int(rng.choice(fitting))] * rank
    batch = max(round(points / components / math.prod(grid)), 1)
    if components == 1:
        return (batch, *grid), Field(tuple(range(1, rank + 1)), None)
    if rng.random() < 0.5:
        return (batch, components, *grid), Field(tuple(range(2, rank + 2)), 1)
    return (batch, *grid, components), Field(tuple(range(1, rank + 1)), rank + 1)


def program(seed: int, gpu: bool) -> Case:
    rng = np.random.default_rng([seed, 26])
    shape, field = _draw_shape(rng, 10 ** rng.uniform(5, 6.4) * (16 if gpu else 1))
    real, complex_ = ("float64", "complex128") if rng.random() < 0.25 else ("float32", "complex64")
    kind = rng.choice(["complex", "complex", "half", "half", "real"])
    before, spectral, after, summary = (
        idioms[int(rng.integers(len(idioms)))]
        for idioms in (IN_SPACE, IN_SPECTRUM, IN_SPACE, SUMMARIES)
    )
    form = rng.choice(["spectrum", "filter", "filter", "loop", "gradient"])
    is_padded = rng.random() < 0.2
    lengths = [shape[axis] * (1 + is_padded) for axis in field.grid]
    bins = [*lengths[:-1], lengths[-1] // 2 + 1 if kind == "half" else lengths[-1]]

    def spectrum(x: Array, w: Array, k: Array) -> Array:
        forward = jnp.fft.rfftn if kind == "half" else jnp.fft.fftn
        return spectral(forward(before(x, w, field), lengths, field.grid, "ortho"), k, field)

    def step(x: Array, w: Array, k: Array) -> Array:
        inverse = jnp.fft.irfftn if kind == "half" else jnp.fft.ifftn
        y = inverse(spectrum(x, w, k), lengths, field.grid, "ortho")[tuple(map(slice, shape))]
        return after(y if kind == "complex" else y.real, w, field)

    def run(x: Array, w: Array, k: Array) -> Array:
        if form == "spectrum":
            return summary(spectrum(x, w, k), k, field)
        if form == "loop":
            return repeat(lambda x: x + 0.01 * step(x, w, k), x, 4)
        return summary(step(x, w, k), w, field)

    def loss(*operands: Array) -> Array:
        # The second term keeps the gradient in the filter from being zero, which has no scale.
        return (abs(step(*operands) - 1) ** 2).mean() + operands[2].mean()

    def inputs(noise: Noise) -> list[Array]:
        last = [1] * (field.component == len(shape) - 1)
        grid = [shape[axis] for axis in field.grid]
        x = noise(shape, complex_ if kind == "complex" else real)
        return [x, noise((*grid, *last), real), noise((*bins, *last), real)]

    plain: Callable = jax.grad(loss, (0, 2)) if form == "gradient" else run
    name = case_name(f"{seed} {form} {kind}", shape, real)
    tolerance, x64 = (1e-9, True) if real == "float64" else (1e-3, False)
    return Case(name, inputs, jaxops.accelerate(plain), plain, {}, tolerance, None, x64=x64)


def suite(gpu: bool) -> list[Case]:
    return [program(seed, gpu) for seed in range(COUNT)]


def filtered(u: Array, k: Array) -> Array:
    return jnp.fft.ifft2(k * jnp.fft.fft2(u))


def planes(gpu: bool) -> list[Case]:
    """A filter on a large batch of planes that fit on the chip."""

    def case(*plane: int) -> Case:
        shape = ((1 << (26 if gpu else 22)) // math.prod(plane), *plane)
        return Case(
            f"{plane[0]}x{plane[1]}",
            lambda noise: [noise(shape, "complex64"), noise(plane, "complex64")],
            jaxops.accelerate(filtered),
            filtered,
            tolerance=1e-5,
            read_share=None,
        )

    return [
        case(*plane) for plane in ((16, 16), (32, 32), (40, 60), (64, 64), (96, 96), (128, 128))
    ]


def lengths(gpu: bool) -> list[Case]:
    """A filter on complex and on real planes, whose sides are drawn from 17 to 3000."""

    def real_form(u: Array, k: Array) -> Array:
        return jnp.fft.irfft2(k * jnp.fft.rfft2(u), u.shape[1:])

    def case(seed: int) -> Case:
        rng, is_real = np.random.default_rng([seed, 27]), seed % 2
        # Half of the cases are drawn evenly, and half evenly in their logarithms.
        drawn = rng.uniform(17, 3001, 2) if seed % 4 < 2 else 17 * (3000 / 17) ** rng.random(2)
        rows, columns = map(int, drawn)
        shape = (max((1 << (25 if gpu else 21)) // (rows * columns), 1), rows, columns)
        bins = (rows, columns // 2 + 1 if is_real else columns)
        function, dtype = (real_form, "float32") if is_real else (filtered, "complex64")
        return Case(
            case_name("real" if is_real else "complex", shape, dtype),
            lambda noise: [noise(shape, dtype), noise(bins, "complex64")],
            jaxops.accelerate(function),
            function,
            tolerance=1e-5,
            read_share=None,
        )

    return [case(seed) for seed in range(40)]

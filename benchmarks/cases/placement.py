"""Programs in which `accelerate` must choose between a native kernel and XLA.

Each program is run once with jaxops' data movement and accelerated, and once in plain `jax.numpy`.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

import jaxops
from harness.case import Case, Function, Shape, case_name, random_inputs


class Movement(NamedTuple):
    tril: Function
    transpose: Function
    to_nchw: Function
    diagonal: Function
    diag: Function


PLAIN = Movement(
    jnp.tril,
    jnp.matrix_transpose,
    lambda x: jnp.moveaxis(x, -1, 1),
    lambda x: jnp.diagonal(x, 0, -2, -1),
    lambda x: jnp.vectorize(jnp.diag, signature="(n)->(n,n)")(x),
)
JAXOPS = Movement(
    lambda x: jaxops.band_part(x, -1, 0),
    jaxops.matrix_transpose,
    jaxops.nhwc_to_nchw,
    jaxops.matrix_diag_part,
    jaxops.matrix_diag,
)


def masked_exponential(move: Movement, x: Array) -> Array:
    return jnp.exp(move.tril(2 * x))


def gram_matrix(move: Movement, x: Array) -> Array:
    return move.transpose(x) @ x[:, :64]


def channel_spectra(move: Movement, x: Array) -> Array:
    return jnp.fft.rfft2(move.to_nchw(x))


def scaled_frames(move: Movement, x: Array) -> Array:
    return move.to_nchw(x).astype("float32") / 255


def frames_alone(move: Movement, x: Array) -> Array:
    return move.to_nchw(x)


def volume_alone(move: Movement, x: Array) -> Array:
    return x.transpose(2, 0, 1)


def covariance_gradients(move: Movement, x: Array) -> Array:
    def loss(raw: Array) -> Array:
        factor = move.tril(raw) + move.diag(jnp.exp(move.diagonal(raw)))
        return ((factor @ move.transpose(factor)) ** 2).mean()

    return jax.vmap(jax.grad(loss))(x)


def linear_attention(move: Movement, x: Array) -> Array:
    def loss(x: Array) -> Array:
        return ((move.tril(x @ move.transpose(x)) @ x).astype("float32") ** 2).mean()

    return jax.vmap(jax.grad(loss))(x)


def _moving(program: Function, shape: Shape, dtype: str) -> Case:
    return Case(
        case_name(program.__name__, shape, dtype),
        random_inputs(dtype, shape),
        jaxops.accelerate(functools.partial(program, JAXOPS)),
        functools.partial(program, PLAIN),
        tolerance=1e-2,
        read_share=None,
        x64=False,
    )


def _convolving(label: str, signal: Shape, taps: Shape) -> Case:
    """A direct convolution. `signal` starts with the batch and `taps` with the output channels.

    The second axis of both shapes counts the input channels.
    """
    strides = (1,) * (len(signal) - 2)
    direct = functools.partial(lax.conv, window_strides=strides, padding="SAME")
    return Case(
        case_name(label, signal, "float32"),
        random_inputs("float32", signal, taps),
        jaxops.accelerate(direct, large_convolutions=True),
        direct,
        tolerance=1e-2,
        read_share=None,
        x64=False,
    )


def suite(gpu: bool) -> list[Case]:
    n = 8 if gpu else 1
    return [
        _moving(masked_exponential, (64 * n, 512, 512), "float32"),
        _moving(gram_matrix, (16384 * n, 1024), "float32"),
        _moving(channel_spectra, (4 * n, 256, 256, 32), "float32"),
        _moving(scaled_frames, (4 * n, 1080, 1920, 3), "uint8"),
        _moving(frames_alone, (4 * n, 1080, 1920, 3), "uint8"),
        _moving(volume_alone, (128 * n, 256, 256), "float32"),
        _moving(covariance_gradients, (1024 * n, 48, 48), "float32"),
        _moving(linear_attention, (16 * n, 512, 64), "bfloat16" if gpu else "float32"),
        _convolving("blur by 33x33", (n, 1, 128, 128), (1, 1, 33, 33)),
        _convolving("blur by 13x13", (n, 1, 512, 512), (1, 1, 13, 13)),
        _convolving("4 filters of 512", (4 * n, 2, 16000), (4, 2, 512)),
    ]

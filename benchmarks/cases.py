"""Each operation as a benchmark case: its input, and how every contender computes it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.fft
import numpy as np

import jaxops
import peers

Function = Callable[..., Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    name: str
    shapes: Sequence[Shape]
    dtype: str
    jaxops: Function
    xla: Function
    peers: dict[str, Function] = field(default_factory=dict)
    tolerance: float = 0.0  # Relative L2 distance from XLA's result.
    # The share of the input that must be read; None if a copy is no yardstick.
    read_share: float | None = 1.0
    prepare: Function | None = None  # Turns random numbers into valid input.


def _name(label: str, shape: Shape, dtype: str) -> str:
    short = dtype.replace("float", "f").replace("complex", "c").replace("uint", "u")
    repeated = len(shape) > 2 and len(set(shape)) == 1
    return (
        f"{label} {f'{shape[0]}^{len(shape)}' if repeated else 'x'.join(map(str, shape))} {short}"
    )


def band(label: str, shape: Shape, dtype: str, lower: int, upper: int) -> Case:
    def masked(library: Any, x: Any) -> Any:
        x = x if upper < 0 else library.tril(x, upper)
        return x if lower < 0 else library.triu(x, -lower)

    return Case(
        _name(f"band {label}", shape, dtype),
        [shape],
        dtype,
        lambda x: jaxops.band_part(x, lower, upper),
        lambda x: masked(jnp, x),
        {"PyTorch": lambda x: masked(peers.torch, x)},
        read_share=float(masked(np, np.ones(shape[-2:], bool)).mean()),
    )


def transpose(label: str, shape: Shape, dtype: str, axes: Shape, conjugate: bool = False) -> Case:
    def with_torch(x: Any) -> Any:
        return peers.torch.empty(
            [shape[axis] for axis in axes], dtype=x.dtype, device=x.device
        ).copy_((x.conj() if conjugate else x).permute(axes))

    return Case(
        _name(label, shape, dtype),
        [shape],
        dtype,
        lambda x: jaxops.transpose(x, axes, conjugate=conjugate),
        lambda x: jnp.transpose(x.conj() if conjugate else x, axes),
        {"PyTorch": with_torch} if len(shape) <= peers.TORCH_MAX_RANK else {},
    )


def diag(size: int, dtype: str) -> Case:
    torch_diag = {"PyTorch": lambda x: peers.torch.diag(x)}
    return Case(
        _name("diag", (size,), dtype), [(size,)], dtype, jaxops.tensor_diag, jnp.diag, torch_diag
    )


def diag_part(shape: Shape, dtype: str) -> Case:
    half = shape[: len(shape) // 2]
    side = math.prod(half)
    return Case(
        _name("diag_part", shape, dtype),
        [shape],
        dtype,
        jaxops.tensor_diag_part,
        lambda x: x.reshape(side, side).diagonal().reshape(half),
        {"PyTorch": lambda x: x.reshape(side, side).diagonal().contiguous().reshape(half)},
        read_share=None,
    )


def matrix_diag(shape: Shape, dtype: str) -> Case:
    return Case(
        _name("matrix_diag", shape, dtype),
        [shape],
        dtype,
        jaxops.matrix_diag,
        jnp.vectorize(jnp.diag, signature="(n)->(n,n)"),
        {"PyTorch": lambda x: peers.torch.diag_embed(x)},
    )


def matrix_set_diag(shape: Shape, dtype: str) -> Case:
    return Case(
        _name("matrix_set_diag", shape, dtype),
        [shape, shape[:-1]],
        dtype,
        jaxops.matrix_set_diag,
        lambda x, diagonal: jnp.where(jnp.eye(shape[-1], dtype=bool), diagonal[..., None], x),
        {"PyTorch": lambda x, diagonal: x.diagonal_scatter(diagonal, 0, -2, -1)},
    )


def tolerance_of(dtype: str) -> float:
    return 1e-13 if dtype in ("float64", "complex128") else 1e-5


def fft(label: str, function: str, shape: Shape, dtype: str, axes: Shape) -> Case:
    def hermitian(x: jax.Array) -> jax.Array:
        """Peers disagree about any other spectrum."""
        return jaxops.fft.rfftn(jaxops.fft.irfftn(x, axes=axes), axes=axes)

    return Case(
        _name(label, shape, dtype),
        [shape],
        dtype,
        lambda x: getattr(jaxops.fft, function)(x, axes=axes),
        lambda x: getattr(jnp.fft, function)(x, axes=axes),
        peers.fft(function, shape, axes),
        tolerance_of(dtype),
        prepare=hermitian if function == "irfftn" else None,
    )


def spectral_layer(shape: Shape) -> Case:
    """The loss of a channels-last spectral layer, and its gradient in the input and weights."""
    _, height, width, channels = shape

    def loss_and_gradient(library: Any) -> Function:
        def loss(x: jax.Array, parts: jax.Array) -> jax.Array:
            spectrum = library.rfft2(x, axes=(1, 2)) * jax.lax.complex(*parts)
            return jnp.mean(library.irfft2(spectrum, s=(height, width), axes=(1, 2)) ** 2)

        return jax.value_and_grad(loss, (0, 1))

    return Case(
        _name("spectral layer", shape, "float32"),
        [shape, (2, height, width // 2 + 1, channels)],
        "float32",
        loss_and_gradient(jaxops.fft),
        loss_and_gradient(jnp.fft),
        tolerance=1e-3,
        read_share=None,
    )


def dctn(shape: Shape, axes: Shape) -> Case:
    return Case(
        _name("dctn", shape, "float32"),
        [shape],
        "float32",
        lambda x: jaxops.fft.dctn(x, axes=axes),
        lambda x: jax.scipy.fft.dctn(x, axes=axes),
        peers.dctn(axes),
        tolerance_of("float32"),
    )


def _xla_convolve(x: jax.Array, taps: jax.Array, mode: str, axes: Shape) -> jax.Array:
    """JAX's own fftconvolve neither broadcasts nor pads to a fast length, so this does."""
    lengths = [jaxops.fft.next_fast_len(x.shape[i] + taps.shape[i] - 1, real=True) for i in axes]
    spectrum = jnp.fft.rfftn(x, lengths, axes) * jnp.fft.rfftn(taps, lengths, axes)
    return jnp.fft.irfftn(spectrum, lengths, axes)[peers.window(x.shape, taps.shape, mode, axes)]


def convolution(shape: Shape, taps: Shape, axes: Shape) -> Case:
    return Case(
        _name(f"conv by {'x'.join(str(taps[axis]) for axis in axes)},", shape, "float32"),
        [shape, taps],
        "float32",
        lambda x, taps: jaxops.fftconvolve(x, taps, "same", axes),
        lambda x, taps: _xla_convolve(x, taps, "same", axes),
        peers.convolution(axes),
        tolerance_of("float32"),
    )


def causal_gradient(shape: Shape) -> Case:
    """A long convolution with one filter for each channel, and its gradient in both."""

    def with_gradient(convolve: Function) -> Function:
        def both(x: jax.Array, taps: jax.Array, cotangent: jax.Array) -> Any:
            y, pull_back = jax.vjp(lambda *inputs: convolve(*inputs, "causal", (2,)), x, taps)
            return y, pull_back(cotangent)

        return both

    return Case(
        _name("causal conv and gradient", shape, "float32"),
        [shape, (1, *shape[1:]), shape],
        "float32",
        with_gradient(jaxops.fftconvolve),
        with_gradient(_xla_convolve),
        tolerance=tolerance_of("float32"),
        read_share=None,
    )


def program(label: str, shapes: Sequence[Shape], dtype: str, function: Function) -> Case:
    """A larger program, once with the native kernels and once with implementation="xla"."""
    return Case(
        _name(label, shapes[0], dtype),
        shapes,
        dtype,
        lambda *inputs: function(*inputs, implementation="native"),
        lambda *inputs: function(*inputs, implementation="xla"),
        tolerance=1e-2,
        read_share=None,
    )

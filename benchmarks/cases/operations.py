"""Each operation as a benchmark case: its input, and how every contender computes it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.fft
import numpy as np

import jaxops
from harness.case import Case, Function, Noise, Shape, case_name, random_inputs, tolerance_of
from peers import planned, unplanned


def band(label: str, shape: Shape, dtype: str, lower: int, upper: int) -> Case:
    def masked(library: Any, x: Any) -> Any:
        x = x if upper < 0 else library.tril(x, upper)
        return x if lower < 0 else library.triu(x, -lower)

    return Case(
        case_name(f"band {label}", shape, dtype),
        random_inputs(dtype, shape),
        lambda x: jaxops.band_part(x, lower, upper),
        lambda x: masked(jnp, x),
        unplanned.pytorch(masked),
        read_share=float(masked(np, np.ones(shape[-2:], bool)).mean()),
    )


def transpose(label: str, shape: Shape, dtype: str, axes: Shape, conjugate: bool = False) -> Case:
    def with_torch(torch: Any, x: Any) -> Any:
        return torch.empty([shape[axis] for axis in axes], dtype=x.dtype, device=x.device).copy_(
            (x.conj() if conjugate else x).permute(axes)
        )

    return Case(
        case_name(label, shape, dtype),
        random_inputs(dtype, shape),
        lambda x: jaxops.transpose(x, axes, conjugate=conjugate),
        lambda x: jnp.transpose(x.conj() if conjugate else x, axes),
        unplanned.pytorch(with_torch) if len(shape) <= unplanned.TORCH_MAX_RANK else {},
    )


def diag(size: int, dtype: str) -> Case:
    torch_diag = unplanned.pytorch(lambda torch, x: torch.diag(x))
    return Case(
        case_name("diag", (size,), dtype),
        random_inputs(dtype, (size,)),
        jaxops.tensor_diag,
        jnp.diag,
        torch_diag,
    )


def diag_part(shape: Shape, dtype: str) -> Case:
    half = shape[: len(shape) // 2]
    side = math.prod(half)
    return Case(
        case_name("diag_part", shape, dtype),
        random_inputs(dtype, shape),
        jaxops.tensor_diag_part,
        lambda x: x.reshape(side, side).diagonal().reshape(half),
        unplanned.pytorch(
            lambda torch, x: x.reshape(side, side).diagonal().contiguous().reshape(half)
        ),
        read_share=None,
    )


def matrix_diag(shape: Shape, dtype: str) -> Case:
    return Case(
        case_name("matrix_diag", shape, dtype),
        random_inputs(dtype, shape),
        jaxops.matrix_diag,
        jnp.vectorize(jnp.diag, signature="(n)->(n,n)"),
        unplanned.pytorch(lambda torch, x: torch.diag_embed(x)),
    )


def matrix_set_diag(shape: Shape, dtype: str) -> Case:
    return Case(
        case_name("matrix_set_diag", shape, dtype),
        random_inputs(dtype, shape, shape[:-1]),
        jaxops.matrix_set_diag,
        lambda x, diagonal: jnp.where(jnp.eye(shape[-1], dtype=bool), diagonal[..., None], x),
        unplanned.pytorch(lambda torch, x, diagonal: x.diagonal_scatter(diagonal, 0, -2, -1)),
    )


def fft(label: str, function: str, shape: Shape, dtype: str, axes: Shape) -> Case:
    def hermitian(noise: Noise) -> list[jax.Array]:
        """Makes a Hermitian spectrum, since the peers disagree about the inverse of any other."""
        return [jaxops.fft.rfftn(jaxops.fft.irfftn(noise(shape, dtype), axes=axes), axes=axes)]

    return Case(
        case_name(label, shape, dtype),
        hermitian if function == "irfftn" else random_inputs(dtype, shape),
        lambda x: getattr(jaxops.fft, function)(x, axes=axes),
        lambda x: getattr(jnp.fft, function)(x, axes=axes),
        unplanned.fft(function, shape, axes) | planned.fft(function, axes),
        tolerance_of(dtype),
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
        case_name("spectral layer", shape, "float32"),
        random_inputs("float32", shape, (2, height, width // 2 + 1, channels)),
        loss_and_gradient(jaxops.fft),
        loss_and_gradient(jnp.fft),
        tolerance=1e-3,
        read_share=None,
    )


def filtered_loss(shape: Shape, dtype: str, rank: int) -> Case:
    """The loss after a filter on the last axes' spectrum, and its gradient in the input."""
    axes = tuple(range(len(shape) - rank, len(shape)))
    real = dtype.startswith("float")
    forward, inverse = ("rfftn", "irfftn") if real else ("fftn", "ifftn")
    gain_shape = (shape[-1] // 2 + 1 if real else shape[-1],)

    def loss_and_gradient(library: Any) -> Function:
        def loss(x: jax.Array, gain: jax.Array) -> jax.Array:
            spectrum = getattr(library, forward)(x, axes=axes) * gain
            y = getattr(library, inverse)(spectrum, shape[-rank:], axes)
            return jnp.mean((y * y.conj()).real)

        return jax.value_and_grad(loss)

    return Case(
        case_name(f"{rank}-D filter", shape, dtype),
        random_inputs(dtype, shape, gain_shape),
        loss_and_gradient(jaxops.fft),
        loss_and_gradient(jnp.fft),
        tolerance=1e-3,
        read_share=None,
    )


def dct(shape: Shape, axes: Shape, dtype: str = "float32", label: str = "dctn") -> Case:
    """A cosine transform. The first word of `label` names the function to call."""
    function = label.split()[0]
    return Case(
        case_name(label, shape, dtype),
        random_inputs(dtype, shape),
        lambda x: getattr(jaxops.fft, function)(x, axes=axes),
        lambda x: getattr(jax.scipy.fft, function)(x, axes=axes),
        unplanned.dct(function, axes),
        tolerance_of(dtype),
    )


def _window(shape: Shape, taps: Shape, mode: str, axes: Shape) -> tuple[slice, ...]:
    """The part of a full convolution that the mode "same" or "causal" keeps."""
    starts = [(m - 1) // 2 if mode == "same" and i in axes else 0 for i, m in enumerate(taps)]
    return tuple(slice(start, start + n) for start, n in zip(starts, shape, strict=True))


def _xla_convolve(x: jax.Array, taps: jax.Array, mode: str, axes: Shape) -> jax.Array:
    """Convolves in jax.numpy, with broadcasting and at a fast length, unlike JAX's fftconvolve."""
    lengths = [jaxops.fft.next_fast_len(x.shape[i] + taps.shape[i] - 1, real=True) for i in axes]
    spectrum = jnp.fft.rfftn(x, lengths, axes) * jnp.fft.rfftn(taps, lengths, axes)
    return jnp.fft.irfftn(spectrum, lengths, axes)[_window(x.shape, taps.shape, mode, axes)]


def convolution(shape: Shape, taps: Shape, axes: Shape, dtype: str = "float32") -> Case:
    return Case(
        case_name(f"conv by {'x'.join(str(taps[axis]) for axis in axes)},", shape, dtype),
        random_inputs(dtype, shape, taps),
        lambda x, taps: jaxops.fftconvolve(x, taps, "same", axes),
        lambda x, taps: _xla_convolve(x, taps, "same", axes),
        unplanned.convolution(axes),
        tolerance_of(dtype),
    )


def causal_gradient(shape: Shape) -> Case:
    """A long convolution with one filter for each channel, and its gradient in both."""

    def with_gradient(convolve: Function) -> Function:
        def both(x: jax.Array, taps: jax.Array, cotangent: jax.Array) -> Any:
            y, pull_back = jax.vjp(lambda *inputs: convolve(*inputs, "causal", (2,)), x, taps)
            return y, pull_back(cotangent)

        return both

    return Case(
        case_name("causal conv and gradient", shape, "float32"),
        random_inputs("float32", shape, (1, *shape[1:]), shape),
        with_gradient(jaxops.fftconvolve),
        with_gradient(_xla_convolve),
        tolerance=tolerance_of("float32"),
        read_share=None,
    )

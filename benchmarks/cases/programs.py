"""Whole programs of the kinds that people run, in plain JAX, with and without `accelerate`.

These are the programs that the compiler was tuned on. Each function here takes whether to use the
sizes for a GPU, and returns the function to time and the maker of its inputs.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jaxops
from harness.case import Case, Function, Inputs, Noise, random_inputs

Program = tuple[Function, Inputs]
State = TypeVar("State")


def wavenumbers(n: int, rank: int, real: bool = True) -> list[Array]:
    """Integer wavenumbers of an n^rank grid, one broadcastable array per axis."""
    axes = [np.fft.fftfreq(n, 1 / n)] * rank
    if real:
        axes[-1] = np.fft.rfftfreq(n, 1 / n)
    return [jnp.asarray(k, "float32") for k in np.meshgrid(*axes, indexing="ij", sparse=True)]


def derivative(k: Array, n: int) -> Array:
    """Returns the factor of a spectral derivative, which is zero at the Nyquist mode.

    Otherwise the spectrum would not be Hermitian, and libraries would differ in its inverse.
    """
    return 1j * jnp.where(abs(k) == n // 2, 0, k)


def repeat(step: Callable[[State], State], state: State, count: int) -> State:
    return lax.scan(lambda s, _: (step(s), None), state, length=count)[0]


def navier_stokes_2d(large: bool) -> Program:
    """Turbulence in vorticity form, with two-thirds dealiasing and Heun steps."""
    n, steps = (2048, 10) if large else (512, 4)

    def run(vorticity: Array) -> Array:
        kx, ky = wavenumbers(n, 2)
        dx, dy = derivative(kx, n), derivative(ky, n)
        k2 = kx**2 + ky**2
        keep = (abs(kx) < n / 3) & (ky < n / 3)

        def rate(w: Array) -> Array:
            psi = w / jnp.where(k2 == 0, 1, k2)
            u, v = jnp.fft.irfft2(dy * psi), jnp.fft.irfft2(-dx * psi)
            wx, wy = jnp.fft.irfft2(dx * w), jnp.fft.irfft2(dy * w)
            return -jnp.fft.rfft2(u * wx + v * wy) * keep - 1e-4 * k2 * w

        def step(w: Array) -> Array:
            first = rate(w)
            return w + 5e-4 * (first + rate(w + 1e-3 * first))

        return jnp.fft.irfft2(repeat(step, jnp.fft.rfft2(vorticity), steps))

    return run, random_inputs("float32", (n, n))


def kuramoto_sivashinsky(large: bool) -> Program:
    """An ensemble of 1-D trajectories, by exponential time differencing, under vmap."""
    members, n = (16384, 512) if large else (512, 256)

    def trajectory(u: Array) -> Array:
        modes = wavenumbers(n, 1)[0]
        k, dx = modes / 16, derivative(modes, n) / 16
        growth = 0.05 * (k**2 - k**4)
        weight = 0.05 * jnp.where(abs(growth) < 1e-6, 1, jnp.expm1(growth) / growth)

        def step(v: Array) -> Array:
            return jnp.exp(growth) * v - 0.5 * dx * weight * jnp.fft.rfft(jnp.fft.irfft(v) ** 2)

        return jnp.fft.irfft(repeat(step, jnp.fft.rfft(u), 20))

    return jax.vmap(trajectory), lambda noise: [0.1 * noise((members, n), "float32")]


def small_rollout(large: bool) -> Program:
    """One short Burgers trajectory of many Runge-Kutta steps: only the cost of a call counts."""
    n = 256

    def run(u: Array) -> Array:
        k = wavenumbers(n, 1)[0]
        dx = derivative(k, n)

        def rate(v: Array) -> Array:
            return -0.5 * dx * jnp.fft.rfft(jnp.fft.irfft(v * (k < n / 3)) ** 2) - 0.01 * k**2 * v

        def step(v: Array) -> Array:
            a = rate(v)
            b = rate(v + 5e-4 * a)
            c = rate(v + 5e-4 * b)
            return v + 1e-3 / 6 * (a + 2 * b + 2 * c + rate(v + 1e-3 * c))

        return jnp.fft.irfft(repeat(step, jnp.fft.rfft(u), 200))

    return run, random_inputs("float32", (n,))


def particle_mesh(large: bool) -> Program:
    """The gravitational force on a 3-D density grid."""
    n = 384 if large else 96

    def force(density: Array) -> Array:
        k = wavenumbers(n, 3)
        k2 = k[0] ** 2 + k[1] ** 2 + k[2] ** 2
        potential = jnp.fft.rfftn(density) * jnp.where(k2 == 0, 0, -1 / k2)
        return jnp.stack([jnp.fft.irfftn(-derivative(c, n) * potential) for c in k])

    return force, random_inputs("float32", (n, n, n))


def split_step(large: bool) -> Program:
    """The Gross-Pitaevskii equation, in double precision."""
    n = 2048 if large else 384

    def run(psi: Array) -> Array:
        kx, ky = wavenumbers(n, 2, real=False)
        kinetic = jnp.exp(-1e-5j * (kx**2 + ky**2).astype("float64"))

        def step(psi: Array) -> Array:
            psi = jnp.fft.ifft2(kinetic * jnp.fft.fft2(psi))
            return psi * jnp.exp(-1e-3j * abs(psi) ** 2)

        return repeat(step, psi, 10)

    return run, lambda noise: [noise((n, n), "complex128") / 2**0.5]


def wave_optics(large: bool) -> Program:
    """The gradient of a point spread function's misfit, through padding and shifts, in colour."""
    n, colours = (1000, 16) if large else (250, 4)

    def intensity(phase: Array, wavelength: Array) -> Array:
        pupil = jnp.pad(jnp.exp(1j * phase / wavelength), n // 2)
        field = jnp.fft.fftshift(jnp.fft.fft2(jnp.fft.ifftshift(pupil))) / n
        return abs(field[n // 2 : -n // 2, n // 2 : -n // 2]) ** 2

    def loss(phase: Array, target: Array) -> Array:
        return (
            (jax.vmap(intensity, (None, 0))(phase, jnp.linspace(1, 2, colours)).mean(0) - target)
            ** 2
        ).sum()

    return jax.grad(loss), lambda noise: [
        3 * noise((n, n), "float32"),
        noise((n, n), "float32") ** 2,
    ]


def richardson_lucy(large: bool) -> Program:
    """Deconvolution of channels-last video frames."""
    shape = (8, 1080, 1920, 3) if large else (1, 360, 640, 3)

    def run(observed: Array, blur: Array) -> Array:
        transfer = jnp.fft.rfft2(blur / blur.sum(), s=shape[1:3])[..., None]

        def apply(image: Array, h: Array) -> Array:
            return jnp.fft.irfft2(jnp.fft.rfft2(image, axes=(1, 2)) * h, s=shape[1:3], axes=(1, 2))

        return repeat(
            lambda x: x * apply(observed / (apply(x, transfer) + 1e-3), transfer.conj()),
            observed,
            4,
        )

    return run, lambda noise: [1 + noise(shape, "float32") ** 2, noise((15, 15), "float32") ** 2]


def gated_long_convolution(large: bool) -> Program:
    """Forward and backward through a Hyena-style layer with bfloat16 activations."""
    batch, channels, n = (8, 768, 8192) if large else (2, 64, 4096)

    def loss(u: Array, gate: Array, taps: Array) -> Array:
        spectrum = jnp.fft.rfft((u * gate).astype("float32"), 2 * n) * jnp.fft.rfft(taps, 2 * n)
        y = jnp.fft.irfft(spectrum, 2 * n)[..., :n].astype(u.dtype) * jax.nn.silu(gate)
        return (y.astype("float32") ** 2).sum()

    def inputs(noise: Noise) -> list[Array]:
        u, gate = (noise((batch, channels, n), "bfloat16") for _ in range(2))
        return [u, gate, noise((channels, n), "float32") / n]

    return jax.grad(loss, (0, 1, 2)), inputs


def neural_operator(large: bool) -> Program:
    """The weights' gradient of a Fourier neural operator: channels last, 16 modes kept."""
    batch, n, width, modes = (32, 256, 32, 16) if large else (4, 128, 16, 16)
    # Mixing column 0 would leave the spectrum non-Hermitian, and XLA's GPU result undefined.
    kept = slice(1, modes + 1)

    def loss(weights: list[Array], x: Array) -> Array:
        for w in weights:
            spectrum = jnp.fft.rfft2(x, axes=(1, 2))
            low = jnp.einsum("bxyi,xyio->bxyo", spectrum[:, :modes, kept], w[0])
            high = jnp.einsum("bxyi,xyio->bxyo", spectrum[:, -modes:, kept], w[1])
            mixed = (
                jnp.zeros_like(spectrum).at[:, :modes, kept].set(low).at[:, -modes:, kept].set(high)
            )
            x = jax.nn.gelu(x + jnp.fft.irfft2(mixed, s=(n, n), axes=(1, 2)))
        return (x**2).mean()

    def inputs(noise: Noise) -> tuple[list[Array], Array]:
        shape = (2, modes, modes, width, width)
        weights = [noise(shape, "complex64") / (2**0.5 * width) for _ in range(3)]
        return weights, noise((batch, n, n, width), "float32")

    return jax.grad(loss), inputs


def spectrogram_loss(large: bool) -> Program:
    """The gradient of a multi-resolution STFT loss, with frames gathered by index."""
    batch, n = (64, 96000) if large else (4, 48000)

    def magnitude(x: Array, size: int) -> Array:
        frames = x[:, np.arange(0, n - size + 1, size // 4)[:, None] + np.arange(size)]
        spectrum = jnp.fft.rfft(frames * jnp.hanning(size).astype(x.dtype))
        return jnp.sqrt(spectrum.real**2 + spectrum.imag**2 + 1e-3)

    def loss(x: Array, target: Array) -> Array:
        def misfit(size: int) -> Array:
            return ((jnp.log(magnitude(x, size)) - jnp.log(magnitude(target, size))) ** 2).mean()

        return misfit(400) + misfit(1024) + misfit(2048)

    return jax.grad(loss), random_inputs("float32", (batch, n), (batch, n))


def variational_gaussians(large: bool) -> Program:
    """Gradients of many small covariance factors, under vmap. There is no FFT in it."""
    count, n = (8192, 48) if large else (512, 48)

    def loss(raw: Array, target: Array) -> Array:
        factor = jnp.tril(raw) + n * jnp.eye(n, dtype=raw.dtype)
        return ((factor @ factor.T - target) ** 2).mean() - jnp.log(jnp.diagonal(factor)).sum()

    return jax.vmap(jax.grad(loss)), random_inputs("float32", (count, n, n), (count, n, n))


def accelerated(
    program: Callable[[bool], Program], large: bool, tolerance: float, x64: bool = False
) -> Case:
    """Makes the case that times a program with and without `accelerate`."""
    plain, inputs = program(large)
    fast = jaxops.accelerate(plain)
    return Case(program.__name__, inputs, fast, plain, {}, tolerance, read_share=None, x64=x64)


def matmul_tolerance(gpu: bool) -> float:
    """Allows for a GPU's products of float32 matrices, which keep ten bits of mantissa."""
    return 5e-3 if gpu else 1e-4


def suite(gpu: bool) -> list[Case]:
    matmul, bfloat16 = matmul_tolerance(gpu), 1e-2
    return [
        accelerated(navier_stokes_2d, gpu, 1e-4),
        accelerated(kuramoto_sivashinsky, gpu, 1e-4),
        accelerated(small_rollout, gpu, 1e-4),
        accelerated(particle_mesh, gpu, 1e-4),
        accelerated(split_step, gpu, 1e-11, x64=True),
        accelerated(wave_optics, gpu, 1e-4),
        accelerated(richardson_lucy, gpu, 1e-4),
        accelerated(gated_long_convolution, gpu, bfloat16),
        accelerated(neural_operator, gpu, matmul),
        # The logarithm magnifies the rounding of bins that are nearly empty.
        accelerated(spectrogram_loss, gpu, 1e-3),
        accelerated(variational_gaussians, gpu, matmul),
    ]

"""Programs that each follow the habits of a field of their own, from MRI to option pricing.

They are plain JAX in the form of programs.py.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cases.programs import Program, accelerated, matmul_tolerance, repeat
from harness.case import Case, random_inputs

F32, F64, C64, C128 = "float32", "float64", "complex64", "complex128"


def parallel_mri(large: bool) -> Program:
    """Conjugate gradients on the normal equations of several coils, with centred transforms."""
    slices, coils, n = (16, 16, 320) if large else (1, 8, 256)

    def centred(x: Array, inverse: bool) -> Array:
        transform = jnp.fft.ifft2 if inverse else jnp.fft.fft2
        return jnp.fft.fftshift(transform(jnp.fft.ifftshift(x, (-2, -1)), norm="ortho"), (-2, -1))

    def solve(samples: Array, maps: Array) -> Array:
        mask = jnp.arange(n) % 3 == 0

        def adjoint(k: Array) -> Array:
            return jnp.sum(jnp.conj(maps) * centred(mask * k, True), axis=0)

        def normal(image: Array) -> Array:
            return adjoint(centred(maps * image[None], False)) + 0.5 * image

        return jax.scipy.sparse.linalg.cg(normal, adjoint(samples), tol=0, maxiter=4)[0]

    return jax.vmap(solve), random_inputs(C64, *[(slices, coils, n, n)] * 2)


def phase_correlation(large: bool) -> Program:
    """The shift of each frame of a film against a reference, from the peak of a correlation."""
    frames, n = (256, 512) if large else (16, 256)

    def shifts(film: Array, reference: Array) -> tuple[Array, Array]:
        window = jnp.outer(jnp.hanning(n), jnp.hanning(n))
        cross = jnp.fft.fft2(film * window) * jnp.fft.fft2(reference * window).conj()
        surface = jnp.fft.ifft2(cross / (jnp.abs(cross) + 1e-3)).real.reshape(frames, -1)
        return surface.max(axis=1), jax.nn.softmax(200 * surface) @ jnp.arange(n * n, dtype=F32)

    return shifts, random_inputs(F32, (frames, n, n), (n, n))


def bose_einstein(large: bool) -> Program:
    """A condensate's ground state in imaginary time, normalised at each step."""
    n = 192 if large else 64

    def relax(psi: Array) -> tuple[Array, Array]:
        x, k = jnp.linspace(-4, 4, n), 2 * jnp.pi * jnp.fft.fftfreq(n, 8 / n)
        trap, k2 = (sum(c**2 for c in jnp.meshgrid(v, v, v, indexing="ij")) / 2 for v in (x, k))

        def step(psi: Array, _: None) -> tuple[Array, Array]:
            psi = psi * jnp.exp(-1e-3 * (trap + 5 * jnp.abs(psi) ** 2))
            psi = jnp.fft.ifftn(jnp.exp(-2e-3 * k2) * jnp.fft.fftn(psi))
            norm = jnp.sqrt(jnp.mean(jnp.abs(psi) ** 2))
            return psi / norm, jnp.log(norm)

        return lax.scan(step, psi, length=5)

    return relax, random_inputs(C128, (n, n, n))


def cahn_hilliard(large: bool) -> Program:
    """Phase separation in an ensemble, by a semi-implicit scheme in complex transforms."""
    members, n = (256, 256) if large else (8, 128)

    def evolve(c: Array) -> Array:
        k = 2 * np.pi * np.fft.fftfreq(n).astype(F32)
        k2 = k[:, None] ** 2 + k[None, :] ** 2

        def step(_: int, c: Array) -> Array:
            potential = jnp.fft.fft2(c**3 - c)
            return jnp.real(jnp.fft.ifft2((jnp.fft.fft2(c) - 0.01 * k2 * potential) / (1 + k2**2)))

        return lax.fori_loop(0, 8, step, 0.3 * c)

    return jax.vmap(evolve), random_inputs(F32, (members, n, n))


def fibre_link(large: bool) -> Program:
    """Two polarisations in an optical fibre, with time as the first axis."""
    samples = 1 << (22 if large else 16)

    def propagate(field: Array) -> Array:
        dispersion = jnp.exp(-2j * jnp.fft.fftfreq(samples)[:, None] ** 2)

        def span(field: Array) -> Array:
            field = jnp.fft.ifft(jnp.fft.fft(field, axis=0) * dispersion, axis=0)
            power = jnp.sum(jnp.abs(field) ** 2, axis=1, keepdims=True)
            return field * jnp.exp(0.01j * 8 / 9 * power)

        return repeat(span, field, 6)

    return propagate, random_inputs(C64, (samples, 2))


def scattering(large: bool) -> Program:
    """Wavelet scattering to second order: moduli of filtered images, averaged over space."""
    images, filters, n = (128, 8, 64) if large else (8, 6, 32)

    def coefficients(x: Array, bank: Array) -> tuple[Array, Array]:
        first = jnp.abs(jnp.fft.ifft2(jnp.fft.fft2(x)[:, None] * bank))
        second = jnp.abs(jnp.fft.ifft2(jnp.fft.fft2(first)[:, :, None] * bank))
        return first.mean((-2, -1)), second.mean((-2, -1))

    return coefficients, random_inputs(F32, (images, n, n), (filters, n, n))


def range_doppler(large: bool) -> Program:
    """A radar's map in decibels: windows and transforms on two axes, summed over antennas."""
    frames, antennas, chirps, samples = (64, 12, 128, 512) if large else (4, 8, 64, 256)

    def power_map(cube: Array) -> Array:
        ranges = jnp.fft.fft(cube * jnp.blackman(samples), axis=-1)[..., : samples // 2]
        ranges = ranges - ranges.mean(axis=-2, keepdims=True)
        doppler = jnp.fft.fft(ranges * jnp.hamming(chirps)[:, None], axis=-2)
        return 10 * jnp.log10(jnp.sum(jnp.abs(jnp.fft.fftshift(doppler, -2)) ** 2, axis=1) + 1)

    return power_map, random_inputs(C64, (frames, antennas, chirps, samples))


def multislice(large: bool) -> Program:
    """Electron probes through the slices of a specimen, and the gradient in its potential."""
    probes, slices, n = (64, 12, 256) if large else (4, 6, 128)

    def loss(potential: Array, waves: Array) -> Array:
        q = jnp.fft.fftfreq(n)
        propagator = jnp.exp(-3j * (q[:, None] ** 2 + q**2))

        def through(waves: Array, layer: Array) -> tuple[Array, None]:
            return jnp.fft.ifft2(jnp.fft.fft2(waves * jnp.exp(0.1j * layer)) * propagator), None

        pattern = jnp.abs(jnp.fft.fft2(lax.scan(through, waves, potential)[0], norm="ortho")) ** 2
        return jnp.mean((pattern - 1) ** 2)

    return jax.grad(loss), lambda noise: [noise((slices, n, n), F32), noise((probes, n, n), C64)]


def lensing_map(large: bool) -> Program:
    """The gradient of a posterior for a mass map, whose prior is a Gaussian random field."""
    bins, n = (4, 2048) if large else (4, 256)

    def log_posterior(white: Array, shear: Array) -> Array:
        ky, kx = jnp.meshgrid(jnp.fft.fftfreq(n), jnp.fft.rfftfreq(n), indexing="ij")
        k2 = (kx**2 + ky**2).at[0, 0].set(1)
        gaussian = jnp.fft.irfft2(jnp.fft.rfft2(white) * 0.1 * k2**-0.25)
        mass = jnp.fft.rfft2(jnp.expm1(gaussian))
        kernels = jnp.stack([(kx**2 - ky**2) / k2, 2 * kx * ky / k2 * (abs(ky) < 0.5) * (kx < 0.5)])
        predicted = jnp.fft.irfft2(kernels[:, None] * mass)
        return -0.5 * (jnp.sum((predicted - shear) ** 2) + jnp.sum(white**2))

    return jax.value_and_grad(log_posterior), random_inputs(F32, (bins, n, n), (2, bins, n, n))


def global_filter(large: bool) -> Program:
    """The gradient of an image network that mixes tokens by learned filters, channels last."""
    batch, n, width = (128, 28, 192) if large else (8, 14, 128)

    def loss(layers: list[tuple[Array, Array]], x: Array) -> Array:
        for weights, dense in layers:
            y = jax.nn.standardize(x)
            y = jnp.fft.rfft2(y, axes=(1, 2), norm="ortho") * weights
            y = jnp.fft.irfft2(y, (n, n), axes=(1, 2), norm="ortho")
            x = x + jax.nn.gelu(y) @ dense / width
        return jnp.mean(x**2)

    return jax.grad(loss), lambda noise: [
        [(noise((n, n // 2 + 1, width), C64), noise((width, width), F32)) for _ in range(2)],
        noise((batch, n, n, width), F32),
    ]


def option_prices(large: bool) -> Program:
    """Call prices at all strikes for many parameter sets, from a characteristic function."""
    models, n = (4096, 4096) if large else (64, 4096)

    def prices(parameters: Array) -> Array:
        sigma, theta, nu = 0.2 + 0.02 * jnp.tanh(parameters)
        v, damping = 0.25 * jnp.arange(n), 1.5
        u = v - (damping + 1) * 1j
        characteristic = (1 + 1j * u * theta * nu + 0.5 * sigma**2 * nu * u**2) ** (-1 / nu)
        psi = characteristic / (damping**2 + damping - v**2 + 1j * (2 * damping + 1) * v)
        simpson = (3 + (-1.0) ** jnp.arange(1, n + 1)).at[0].add(-1) / 3
        return jnp.fft.fft(jnp.exp(1j * jnp.pi * jnp.arange(n)) * psi * simpson).real / 4 / jnp.pi

    return jax.vmap(prices), random_inputs(F64, (models, 3))


def noise_correlation(large: bool) -> Program:
    """Seismic noise: whitened windows of each station against the first, stacked over time."""
    stations, windows, n = (128, 48, 6000) if large else (12, 12, 6000)

    def stacked(records: Array) -> Array:
        records = records / jnp.std(records, axis=-1, keepdims=True)
        spectra = jnp.fft.rfft(jnp.clip(records, -2, 2), 2 * n)
        spectra = spectra / (jnp.abs(spectra) + 10)
        lags = jnp.fft.irfft(spectra * jnp.conj(spectra[0]))
        return jnp.concatenate([lags[..., -500:], lags[..., :501]], axis=-1).mean(axis=1)

    return stacked, random_inputs(F32, (stations, windows, n))


def suite(gpu: bool) -> list[Case]:
    matmul = matmul_tolerance(gpu)
    return [
        accelerated(parallel_mri, gpu, 1e-4),
        accelerated(phase_correlation, gpu, max(matmul, 1e-3)),
        accelerated(bose_einstein, gpu, 1e-11, x64=True),
        accelerated(cahn_hilliard, gpu, 1e-4),
        accelerated(fibre_link, gpu, 1e-4),
        accelerated(scattering, gpu, 1e-4),
        accelerated(range_doppler, gpu, 1e-4),
        accelerated(multislice, gpu, 1e-4),
        accelerated(lensing_map, gpu, 1e-4),
        accelerated(global_filter, gpu, matmul),
        accelerated(option_prices, gpu, 1e-10, x64=True),
        accelerated(noise_correlation, gpu, 1e-4),
    ]

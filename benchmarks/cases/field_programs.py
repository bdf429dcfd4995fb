"""Programs whose transforms sit beside sums, contractions, gathers and awkward lengths.

They are plain JAX in the form of programs.py, and come from many fields of science and engineering.
"""

import jax
import jax.numpy as jnp
import jax.scipy.fft
import jax.scipy.signal
import numpy as np
from jax import Array, lax

from cases.programs import Program, accelerated, matmul_tolerance, repeat, wavenumbers
from harness.case import Case, Noise, Shape, random_inputs

F32, F64, C64, C128 = "float32", "float64", "complex64", "complex128"


def _unit_complex(noise: Noise, shape: Shape, dtype: str) -> Array:
    """Draws complex numbers of variance 1."""
    return noise(shape, dtype) / 2**0.5


def ptychography(large: bool) -> Program:
    """The gradient of a diffraction misfit: patches of an object times several modes of a probe."""
    n, size, modes, scans = (1024, 128, 4, 1024) if large else (256, 64, 2, 128)
    corners = np.random.default_rng(0).integers(0, n - size, (scans, 2))

    def loss(sample: Array, probe: Array, measured: Array) -> Array:
        patches = jax.vmap(lambda at: lax.dynamic_slice(sample, at, (size, size)))(corners)
        intensity = (abs(jnp.fft.fft2(patches[:, None] * probe, norm="ortho")) ** 2).sum(1)
        return ((jnp.sqrt(intensity + 1e-6) - measured) ** 2).mean()

    return jax.grad(loss, (0, 1)), lambda noise: [
        _unit_complex(noise, (n, n), C64),
        _unit_complex(noise, (modes, size, size), C64),
        abs(noise((scans, size, size), F32)),
    ]


def template_matching(large: bool) -> Program:
    """The best score, the mean and the variance at each pixel, over many templates."""
    n, templates = (1440, 96) if large else (360, 16)

    def search(image: Array, bank: Array) -> tuple[Array, ...]:
        spectra = jnp.fft.rfft2(bank, s=(n, n))
        scores = jnp.fft.irfft2(jnp.fft.rfft2(image) * spectra.conj(), s=(n, n))
        return scores.max(0), scores.mean(0), (scores**2).mean(0)

    return search, random_inputs(F32, (n, n), (templates, 96, 96))


def demagnetisation(large: bool) -> Program:
    """Micromagnetics: a padded convolution with a 3 x 3 tensor, with the components last."""
    shape = (256, 256, 32) if large else (64, 64, 8)
    padded, axes = tuple(2 * n for n in shape), (0, 1, 2)

    def run(m: Array, tensor: Array) -> Array:
        def step(m: Array) -> Array:
            spectrum = jnp.fft.rfftn(m, padded, axes)
            h = jnp.fft.irfftn(jnp.einsum("xyzij,xyzj->xyzi", tensor, spectrum), padded, axes)
            m = m - 0.01 * jnp.cross(m, jnp.cross(m, h[: shape[0], : shape[1], : shape[2]]))
            return m / jnp.linalg.norm(m, axis=-1, keepdims=True)

        return repeat(step, m, 4)

    return run, random_inputs(F32, (*shape, 3), (*padded[:2], shape[2] + 1, 3, 3))


def plane_waves(large: bool) -> Program:
    """Density functional theory: the density of some bands, and a local potential's action on them.

    The bands' coefficients lie on a sphere of wave vectors, and are scattered onto the grid.
    """
    n, bands = (90, 64) if large else (45, 16)
    k = np.fft.fftfreq(n, 1 / n)
    sphere = np.nonzero(k[:, None, None] ** 2 + k[:, None] ** 2 + k**2 < (n / 4) ** 2)

    def apply(coefficients: Array, occupation: Array) -> Array:
        grid = jnp.zeros((bands, n, n, n), coefficients.dtype).at[:, *sphere].set(coefficients)
        waves = jnp.fft.ifftn(grid, axes=(1, 2, 3))
        density = jnp.einsum("b,bxyz->xyz", occupation, abs(waves) ** 2)
        return jnp.fft.fftn(jnp.cbrt(density) * waves, axes=(1, 2, 3))[:, *sphere]

    return apply, lambda noise: [
        _unit_complex(noise, (bands, len(sphere[0])), C128),
        abs(noise((bands,), F64)),
    ]


def vlasov_poisson(large: bool) -> Program:
    """A plasma in phase space: shifts along each axis, with a sum over velocities between them."""
    nx, nv = (2048, 4096) if large else (256, 512)

    def run(f: Array) -> Array:
        kx, kv, v = wavenumbers(nx, 1)[0], wavenumbers(nv, 1)[0], jnp.linspace(-6, 6, nv)

        def step(f: Array) -> Array:
            f = jnp.fft.irfft(jnp.exp(-0.01j * kx[:, None] * v) * jnp.fft.rfft(f, axis=0), axis=0)
            field = jnp.fft.irfft(1j * jnp.fft.rfft(1 - f.mean(1)) / jnp.maximum(kx, 1))
            return jnp.fft.irfft(jnp.exp(-0.01j * field[:, None] * kv) * jnp.fft.rfft(f))

        return repeat(step, f, 6)

    return run, random_inputs(F64, (nx, nv))


def darcy_operator(large: bool) -> Program:
    """A channels-first Fourier neural operator on the usual grid of 85, padded to 94 = 2 * 47."""
    batch, width, n, modes = (128, 32, 94, 12) if large else (8, 16, 94, 12)

    def loss(weights: list[tuple[Array, Array]], x: Array) -> Array:
        for spectral, local in weights:
            kept = jnp.einsum("bixy,ioxy->boxy", jnp.fft.rfft2(x)[..., :modes, :modes], spectral)
            x = jax.nn.gelu(jnp.fft.irfft2(kept, s=(n, n)) + jnp.einsum("bixy,io->boxy", x, local))
        return (x**2).mean()

    def layer(noise: Noise) -> tuple[Array, Array]:
        spectral = _unit_complex(noise, (width, width, modes, modes), C64)
        return spectral / width, noise((width, width), F32) / width

    return jax.grad(loss), lambda noise: [
        [layer(noise) for _ in range(3)],
        noise((batch, width, n, n), F32),
    ]


def deblurring(large: bool) -> Program:
    """Richardson-Lucy through JAX's fftconvolve, whose length is whatever the shapes add up to."""
    n = 2048 if large else 384

    def convolve(x: Array, h: Array) -> Array:
        return jax.scipy.signal.fftconvolve(x, h, "same")

    def run(observed: Array, blur: Array) -> Array:
        def step(x: Array) -> Array:
            return x * convolve(observed / (convolve(x, blur) + 1e-3), blur[::-1, ::-1])

        return repeat(step, observed, 4)

    return run, lambda noise: [1 + noise((n, n), F32) ** 2, noise((31, 31), F32) ** 2 / 961]


def pressure_projection(large: bool) -> Program:
    """A staggered grid between walls: differences, a cosine transform, a division, and back."""
    n = 384 if large else 80

    def run(u: tuple[Array, ...]) -> tuple[Array, ...]:
        waves = 2 - 2 * np.cos(np.pi * np.arange(n) / n).astype(F32)
        eigenvalues = waves[:, None, None] + waves[:, None] + jnp.asarray(waves)

        def step(u: tuple[Array, ...]) -> tuple[Array, ...]:
            divergence: Array = sum(jnp.diff(u[i], axis=i, prepend=0) for i in range(3))  # type: ignore[assignment]
            spectrum = jax.scipy.fft.dctn(divergence, norm="ortho")
            spectrum = spectrum / jnp.where(eigenvalues == 0, 1, eigenvalues)
            pressure = jax.scipy.fft.idctn(spectrum, norm="ortho")
            return tuple(u[i] + jnp.roll(pressure, -1, i) - pressure for i in range(3))

        return repeat(step, u, 2)

    return run, lambda noise: [tuple(noise((n, n, n), F32) for _ in range(3))]


def holography(large: bool) -> Program:
    """Phase retrieval over several planes, with a normalisation in each round."""
    planes, shape = (8, (1080, 1920)) if large else (3, (270, 480))

    def run(phase: Array, targets: Array) -> Array:
        ky, kx = (jnp.fft.fftfreq(n) for n in shape)
        depths = jnp.linspace(50, 100, planes)[:, None, None]
        kernel = jnp.exp(
            2j * jnp.pi * depths * jnp.sqrt((0.4 - ky[:, None] ** 2 - kx**2).astype(C64))
        )

        def step(phase: Array) -> Array:
            fields = jnp.fft.ifft2(jnp.fft.fft2(jnp.exp(1j * phase)) * kernel)
            fields = (targets + fields) / jnp.sqrt((abs(fields) ** 2).mean((1, 2), keepdims=True))
            return jnp.angle(jnp.fft.ifft2((jnp.fft.fft2(fields) * kernel.conj()).sum(0)))

        return jnp.exp(1j * repeat(step, phase, 3))

    return run, lambda noise: [0.3 * noise(shape, F32), abs(noise((planes, *shape), F32))]


def log_mel(large: bool) -> Program:
    """A speech model's front end, through jax.scipy.signal.stft."""
    batch, n = (64, 480000) if large else (4, 160000)

    def features(audio: Array, filters: Array) -> Array:
        spectra = jax.scipy.signal.stft(audio, nperseg=400, noverlap=240)[2]
        logs = jnp.log10(jnp.maximum(filters @ abs(spectra) ** 2, 1e-10))
        return jnp.maximum(logs, logs.max((1, 2), keepdims=True) - 8)

    return features, lambda noise: [noise((batch, n), F32), abs(noise((80, 201), F32))]


def homogenisation(large: bool) -> Program:
    """The elasticity of a voxel grid of odd size, by a fixed point with a Green operator."""
    n, axes = 127 if large else 31, (2, 3, 4)

    def run(stiffness: Array) -> Array:
        k = jnp.stack(jnp.broadcast_arrays(*wavenumbers(n, 3)))
        unit = k / jnp.maximum(jnp.linalg.norm(k, axis=0), 1)

        def step(strain: Array) -> Array:
            identity = jnp.eye(3)[..., None, None, None]
            stress = stiffness * (2 * strain + identity * jnp.trace(strain))
            traction = jnp.einsum("ij...,j...->i...", jnp.fft.rfftn(stress, axes=axes), unit)
            update = jnp.einsum("i...,j...->ij...", traction, unit)
            return strain - 0.1 * jnp.fft.irfftn(update, (n,) * 3, axes)

        return repeat(step, jnp.ones((3, 3, n, n, n), F32), 3)

    return run, lambda noise: [1 + noise((n, n, n), F32) ** 2]


def wave_likelihood(large: bool) -> Program:
    """A gravitational wave's likelihood for many parameter draws, marginalised over its arrival."""
    draws, n = (2048, 16384) if large else (64, 16384)

    def likelihood(parameters: Array, data: Array, noise_power: Array) -> Array:
        f = jnp.linspace(0.05, 1, n, dtype=F64)
        amplitude = parameters[0] * f ** (-7 / 6)
        template = amplitude * jnp.exp(1j * (parameters[1] * f ** (-5 / 3) + parameters[2] / f))
        overlap = jnp.fft.fft(template.conj() * data / noise_power) / n
        return jax.nn.logsumexp(overlap.real) - (abs(template) ** 2 / noise_power).mean() / 2

    return jax.vmap(likelihood, (0, None, None)), lambda noise: [
        noise((draws, 3), F64),
        _unit_complex(noise, (n,), C128),
        1 + noise((n,), F64) ** 2,
    ]


def acoustics(large: bool) -> Program:
    """A k-space wave solver on a staggered grid, whose side includes two absorbing layers of 20."""
    n, rank = (256, 3) if large else (296, 2)

    def run(pressure: Array, speed: Array) -> Array:
        k = wavenumbers(n, rank, real=False)
        correction = jnp.sinc(jnp.sqrt(sum(c**2 for c in k)) * 0.2 / n)

        def derivative(x: Array, axis: int, sign: int) -> Array:
            c = 2 * jnp.pi * k[axis] / n
            factor = 1j * c * jnp.exp(0.5j * sign * c) * correction
            return jnp.fft.ifftn(factor * jnp.fft.fftn(x)).real

        def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
            p, u = state
            u = jnp.stack([u[..., i] - 0.1 * derivative(p, i, 1) for i in range(rank)], -1)
            return p - 0.1 * speed * sum(derivative(u[..., i], i, -1) for i in range(rank)), u

        return repeat(step, (pressure, jnp.zeros((*pressure.shape, rank), F32)), 3)[0]

    return run, lambda noise: [noise((n,) * rank, F32), 1 + 0.1 * noise((n,) * rank, F32)]


def chain_diagnostics(large: bool) -> Program:
    """The effective sample size of Markov chains: draws in the middle, and a mean over chains."""
    chains, draws, width = (16, 4000, 1024) if large else (4, 1000, 256)

    def size(x: Array) -> Array:
        spectrum = jnp.fft.rfft(x - x.mean(1, keepdims=True), 2 * draws, 1)
        covariance = jnp.fft.irfft(spectrum * spectrum.conj(), 2 * draws, 1)[:, :draws].mean(0)
        return chains * draws / (2 * abs(covariance / covariance[0]).sum(0) - 1)

    return size, random_inputs(F32, (chains, draws, width))


def suite(gpu: bool) -> list[Case]:
    matmul = matmul_tolerance(gpu)
    return [
        accelerated(ptychography, gpu, 1e-4),
        accelerated(template_matching, gpu, 1e-4),
        accelerated(demagnetisation, gpu, matmul),
        accelerated(plane_waves, gpu, 1e-11, x64=True),
        # The wavenumbers, and so some factors of the phases, are in float32.
        accelerated(vlasov_poisson, gpu, 1e-6, x64=True),
        accelerated(darcy_operator, gpu, matmul),
        accelerated(deblurring, gpu, 1e-4),
        # Dividing by the smallest eigenvalues magnifies the transform's rounding.
        accelerated(pressure_projection, gpu, 1e-3),
        # The kernel's phase reaches 400 radians in float32, and a weak field's angle is unstable.
        accelerated(holography, gpu, 1e-2),
        accelerated(log_mel, gpu, matmul),
        accelerated(homogenisation, gpu, matmul),
        accelerated(wave_likelihood, gpu, 1e-10, x64=True),
        accelerated(acoustics, gpu, 1e-4),
        accelerated(chain_diagnostics, gpu, 1e-4),
    ]

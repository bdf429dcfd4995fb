"""Runs a spectral solver of two-dimensional flow, with and without `accelerate`, and plots it."""

import argparse
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxops
from timing import compare, timed

VISCOSITY, COURANT_NUMBER = 5e-4, 0.4


def solve(vorticity: jax.Array, steps: int) -> jax.Array:
    """Advances the Navier-Stokes equations on a periodic square, in plain JAX without jaxops."""
    n = len(vorticity)
    kx, ky = jnp.fft.fftfreq(n, 1 / n)[:, None], jnp.fft.rfftfreq(n, 1 / n)
    k2, dt = kx**2 + ky**2, COURANT_NUMBER * 2 * jnp.pi / n
    # Dropping the top third of the modes keeps products free of aliases.
    is_kept = (abs(kx) < n / 3) & (ky < n / 3)

    def rate(w: jax.Array) -> jax.Array:
        stream = w / jnp.where(k2 == 0, 1, k2)
        u, v, wx, wy = (
            jnp.fft.irfft2(1j * spectrum, (n, n))
            for spectrum in (ky * stream, -kx * stream, kx * w, ky * w)
        )
        return -jnp.fft.rfft2(u * wx + v * wy) * is_kept - VISCOSITY * k2 * w

    def step(_: int, w: jax.Array) -> jax.Array:
        return w + dt * rate(w + dt / 2 * rate(w + dt / 3 * rate(w)))

    last = jax.lax.fori_loop(0, steps, step, jnp.fft.rfft2(vorticity) * is_kept)
    return jnp.fft.irfft2(last, (n, n))


def eddies(n: int) -> jax.Array:
    """Returns a random vorticity field with wavenumbers near 8."""
    k = np.hypot(np.fft.fftfreq(n, 1 / n)[:, None], np.fft.rfftfreq(n, 1 / n))
    noise = np.fft.rfft2(np.random.default_rng(0).standard_normal((n, n)))
    field = np.fft.irfft2(noise * k * np.exp(-(((k - 8) / 3) ** 2)), (n, n))
    return jnp.asarray(3 * field / field.std(), jnp.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="points along each side")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--output", type=Path, default=Path("turbulence.png"))
    options = parser.parse_args()
    if options.size < 32:
        parser.error(f"--size must be at least 32 to hold the eddies, got {options.size}")
    first, run = eddies(options.size), functools.partial(solve, steps=options.steps)

    print(jaxops.explain(run)(first), end="\n\n")
    last, ours = timed(jax.jit(jaxops.accelerate(run)), first, repeats=1)
    reference, theirs = timed(jax.jit(run), first, repeats=1)
    # The flow is chaotic, so the rounding errors of the two runs grow and their results drift
    # apart.
    distance = jnp.linalg.norm(last - reference) / jnp.linalg.norm(reference)

    figure = Figure(figsize=(10, 5), layout="constrained")
    titles = ("Vorticity at the start", f"After {options.steps} steps")
    for axes, field, title in zip(figure.subplots(1, 2), (first, last), titles, strict=True):
        axes.imshow(field.T, cmap="RdBu_r", vmin=-8, vmax=8, origin="lower")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(options.output)
    print(f"The result differs from jax.numpy's by {distance:.1e}. The flow: {options.output}")
    compare(f"{options.steps} steps at {options.size} x {options.size}", ours, theirs)


if __name__ == "__main__":
    main()

"""Trains a small Fourier neural operator on 2-D Navier-Stokes flows that it solves itself."""

import argparse
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from timing import compare, timed

GRID, WIDTH, MODES, LAYERS, BATCH, SAMPLES = 64, 16, 8, 3, 16, 272
VISCOSITY, TIME_STEP, SOLVER_STEPS, RATE = 0.02, 0.02, 50, 5e-3
Parameters = dict[str, jax.Array]


@jax.jit
def solve_flows(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns random vorticity fields on a periodic square, and the same one time unit later."""
    fft, size = jaxops.fft, (GRID, GRID)
    kx, ky = fft.fftfreq(GRID, 1 / GRID)[:, None], fft.rfftfreq(GRID, 1 / GRID)
    k_squared = kx**2 + ky**2
    decay = jnp.exp(-VISCOSITY * k_squared * TIME_STEP / 2)

    def advection(vorticity: jax.Array) -> jax.Array:
        stream = vorticity / jnp.maximum(k_squared, 1)
        u, v, dx, dy = fft.irfft2(
            1j * jnp.stack([ky * stream, -kx * stream, kx * vorticity, ky * vorticity]), size
        )
        return -fft.rfft2(u * dx + v * dy) * (k_squared < (GRID / 3) ** 2)

    def midpoint_step(_: int, vorticity: jax.Array) -> jax.Array:
        midpoint = decay * (vorticity + TIME_STEP / 2 * advection(vorticity))
        return decay * (decay * vorticity + TIME_STEP * advection(midpoint))

    noise = fft.rfft2(jax.random.normal(key, (SAMPLES, *size)))
    start = fft.irfft2(noise * (k_squared > 0) * (k_squared + 9) ** -2, size)
    start = 2 * start / start.std()
    end = jax.lax.fori_loop(0, SOLVER_STEPS, midpoint_step, fft.rfft2(start))
    return start[..., None], fft.irfft2(end, size)[..., None]


def initialise(key: jax.Array) -> Parameters:
    shapes = {
        "lift": (1, WIDTH),
        "spectral": (LAYERS, 2, 2 * MODES, MODES, WIDTH, WIDTH),
        "pointwise": (LAYERS, WIDTH, WIDTH),
        "project": (WIDTH, 1),
    }
    keys = jax.random.split(key, len(shapes))
    return {
        name: jax.random.normal(key, shape) / (2 * shape[-2]) ** 0.5
        for key, (name, shape) in zip(keys, shapes.items(), strict=True)
    }


def predict(fft: Any, parameters: Parameters, fields: jax.Array) -> jax.Array:
    """Applies the network. Channels stay last, so both transformed axes are middle ones."""
    x = fields @ parameters["lift"]
    for spectral, pointwise in zip(parameters["spectral"], parameters["pointwise"], strict=True):
        spectrum = fft.rfft2(x, axes=(1, 2))[:, :, :MODES]
        low = jnp.concatenate([spectrum[:, :MODES], spectrum[:, -MODES:]], axis=1)
        mixed = jnp.einsum("bxyi,xyio->bxyo", low, jax.lax.complex(*spectral))
        gap = jnp.zeros((len(x), GRID - 2 * MODES, MODES, WIDTH), mixed.dtype)
        spectrum = jnp.concatenate([mixed[:, :MODES], gap, mixed[:, MODES:]], axis=1)
        x = jax.nn.silu(fft.irfft2(spectrum, (GRID, GRID), axes=(1, 2)) + x @ pointwise)
    return fields + x @ parameters["project"]


def relative_error(fft: Any, parameters: Parameters, start: jax.Array, end: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.sum((predict(fft, parameters, start) - end) ** 2) / jnp.sum(end**2))


@functools.partial(jax.jit, static_argnums=0)
def train_step(fft: Any, state: Any, start: jax.Array, end: jax.Array) -> tuple[Any, jax.Array]:
    """Takes one step of Adam without bias correction, and returns the new state and the loss."""
    parameters, mean, variance = state
    loss, gradient = jax.value_and_grad(relative_error, 1)(fft, parameters, start, end)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
    variance = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g**2, variance, gradient)
    parameters = jax.tree.map(
        lambda p, m, v: p - RATE * m / (v**0.5 + 1e-8), parameters, mean, variance
    )
    return (parameters, mean, variance), loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps

    start, end = solve_flows(jax.random.key(0))
    held_out = start[:BATCH], end[:BATCH]
    parameters = initialise(jax.random.key(1))
    state = (parameters, *[jax.tree.map(jnp.zeros_like, parameters)] * 2)

    (_, loss), ours = timed(train_step, jaxops.fft, state, *held_out, repeats=10)
    (_, reference), theirs = timed(train_step, jnp.fft, state, *held_out, repeats=10)
    np.testing.assert_allclose(loss, reference, rtol=1e-3)

    rng = np.random.default_rng(0)
    for _ in range(steps):
        batch = rng.integers(BATCH, SAMPLES, BATCH)
        state, _ = train_step(jaxops.fft, state, start[batch], end[batch])
    error = relative_error(jaxops.fft, state[0], *held_out)
    print("The first loss matches jax.numpy's")
    print(f"Held-out error: {loss:.3f} at first, {error:.3f} after {steps} steps")
    compare("One training step", ours, theirs)


if __name__ == "__main__":
    main()

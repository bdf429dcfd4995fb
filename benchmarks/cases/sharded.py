"""A program whose grid is sharded along the axes that it transforms."""

import jax.numpy as jnp
from jax import Array


def forces(density: Array) -> list[Array]:
    """Solves Poisson's equation on a periodic cube, and returns the gradient of the potential."""
    n = len(density)
    k = jnp.meshgrid(*[jnp.fft.fftfreq(n)] * 2, jnp.fft.rfftfreq(n), indexing="ij", sparse=True)
    potential = jnp.fft.rfftn(density) / jnp.asarray(sum(x * x for x in k)).at[0, 0, 0].set(1)
    return [jnp.fft.irfftn(1j * x * potential) for x in k]

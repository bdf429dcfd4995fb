"""Finds a rod's conductivity from its temperature, by gradients through implicit time steps.

The solver is written as in a textbook, with dense matrices and `jnp.linalg.solve`.
"""

import argparse

import jax
import jax.numpy as jnp
from jax.scipy.optimize import minimize

import jaxops

STEPS, DURATION = 10, 0.01
MAX_DENSE_POINTS = 2000  # Without jaxops, more points take too long to be worth the comparison.


def cool(conductivity: jax.Array, temperature: jax.Array) -> jax.Array:
    """Takes backward Euler steps. `conductivity` lies between the points, and the ends are cold."""
    points = temperature.size
    rate = conductivity * DURATION / STEPS * (points + 1) ** 2
    laplacian = jnp.diag(rate[1:-1], -1) - jnp.diag(rate[:-1] + rate[1:]) + jnp.diag(rate[1:-1], 1)
    system = jnp.eye(points) - laplacian
    return jax.lax.fori_loop(0, STEPS, lambda _, u: jnp.linalg.solve(system, u), temperature)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1000, help="100000 fit in memory too")
    points = parser.parse_args().points
    if points < 16:
        parser.error(f"--points must be at least 16, got {points}")
    jax.config.update("jax_enable_x64", True)
    first = jnp.sin(3 * jnp.pi * jnp.linspace(0, 1, points + 2)[1:-1])
    waves = jnp.cos(jnp.pi * jnp.arange(3)[:, None] * jnp.linspace(0, 1, points + 1))

    def temperature(weights: jax.Array) -> jax.Array:
        return cool(jnp.exp(weights @ waves), first)

    true = jnp.array([0.2, -0.4, 0.3])
    measured = jax.jit(jaxops.accelerate(temperature))(true)

    def misfit(weights: jax.Array) -> jax.Array:
        return 1e3 * jnp.mean((temperature(weights) - measured) ** 2)

    print(jaxops.explain(jax.grad(misfit))(jnp.zeros(3)).summary, end="\n\n")
    if points <= MAX_DENSE_POINTS:
        print(jaxops.compare(jax.grad(misfit))(jnp.zeros(3)), end="\n\n")
    jaxops.enable()
    found = jax.jit(lambda start: minimize(misfit, start, method="BFGS").x)(jnp.zeros(3))
    print(f"The conductivity's weights are {true}, and the fit found {found.round(3)}.")


if __name__ == "__main__":
    main()

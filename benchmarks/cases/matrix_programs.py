"""Programs that build diagonal and banded matrices, or keep a band of a product, as textbooks do.

Each also has the form that an expert would write by hand, which is timed as a rival.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

import jaxops
from cases.programs import Program, accelerated, matmul_tolerance, repeat
from harness.case import Case, random_inputs

F32 = "float32"


def predictive_variance(large: bool, by_hand: bool = False) -> Program:
    """A sparse Gaussian process, of whose covariance only the diagonal is wanted."""
    m, n = (512, 16384) if large else (128, 2048)

    def variance(cross: Array, weights: Array) -> Array:
        v = weights @ cross
        return 1 - ((v * v).sum(0) if by_hand else jnp.diag(v.T @ v))

    return variance, lambda noise: [noise((m, n), F32) / m, noise((m, m), F32) / m**0.5]


def logistic_regression(large: bool, by_hand: bool = False) -> Program:
    """Newton's method, with the weights in a diagonal matrix."""
    n, features = (16384, 64) if large else (2048, 32)

    def fit(x: Array, y: Array) -> Array:
        def step(w: Array) -> Array:
            p = jax.nn.sigmoid(x @ w)
            weighted = x.T * (p * (1 - p)) if by_hand else x.T @ jnp.diag(p * (1 - p))
            return w + jnp.linalg.solve(weighted @ x + jnp.eye(features), x.T @ (y - p))

        return repeat(step, jnp.zeros(features), 4)

    return fit, lambda noise: [noise((n, features), F32), (noise((n,), F32) > 0).astype(F32)]


def gaussian_divergence(large: bool, by_hand: bool = False) -> Program:
    """Gradients of the trace term of a divergence, for a batch of matrices."""
    batch, n = (256, 512) if large else (16, 256)

    def loss(precision: Array, covariance: Array) -> Array:
        if by_hand:
            return (precision * covariance.T).sum() ** 2
        return jnp.trace(precision @ covariance) ** 2

    return jax.vmap(jax.grad(loss, (0, 1))), random_inputs(F32, *[(batch, n, n)] * 2)


def windowed_attention(large: bool, by_hand: bool = False) -> Program:
    """The gradient of linear attention within a causal window."""
    heads, n, width, window = (16, 8192, 64, 128) if large else (2, 2048, 32, 64)

    def attend(q: Array, k: Array, v: Array) -> Array:
        if not by_hand:
            return jnp.triu(jnp.tril(q @ k.T), -window) @ v
        q, k, v = (x.reshape(-1, window, width) for x in (q, k, v))
        k, v = (jnp.hstack([jnp.pad(x, ((1, 0), (0, 0), (0, 0)))[:-1], x]) for x in (k, v))
        return (jnp.triu(jnp.tril(q @ k.mT, window)) @ v).reshape(n, width)

    def loss(*arrays: Array) -> Array:
        return (jax.vmap(attend)(*arrays) ** 2).mean()

    return jax.grad(loss, (0, 1, 2)), random_inputs(F32, *[(heads, n, width)] * 3)


def implicit_diffusion(large: bool, by_hand: bool = False) -> Program:
    """The gradient of Crank-Nicolson steps with respect to the conductivity."""
    n = 4096 if large else 512

    def loss(conductivity: Array, u: Array) -> Array:
        side = 0.1 * (conductivity[1:] + conductivity[:-1])
        middle = -jnp.pad(side, (0, 1)) - jnp.pad(side, (1, 0))

        def step(u: Array) -> Array:
            if by_hand:
                ab = jnp.stack([jnp.pad(side, (1, 0)), middle, jnp.pad(side, (0, 1))])
                right = u + jaxops.linalg.matmul_banded((1, 1), ab, u)
                return jaxops.linalg.solve_banded((1, 1), (-ab).at[1].add(1), right)
            laplacian = jnp.diag(side, -1) + jnp.diag(middle) + jnp.diag(side, 1)
            return jnp.linalg.solve(jnp.eye(n) - laplacian, u + laplacian @ u)

        return (repeat(step, u, 4) ** 2).sum()

    return jax.grad(loss), lambda noise: [1 + noise((n,), F32) ** 2, noise((n,), F32)]


def whitening(large: bool, by_hand: bool = False) -> Program:
    """Many matrices put together again from their eigenvectors and changed eigenvalues."""
    batch, n = (1024, 256) if large else (64, 128)

    def rebuild(vectors: Array, values: Array) -> Array:
        scales = jax.lax.rsqrt(values)
        return (vectors * scales if by_hand else vectors @ jnp.diag(scales)) @ vectors.T

    return jax.vmap(rebuild), lambda noise: [
        noise((batch, n, n), F32),
        1 + noise((batch, n), F32) ** 2,
    ]


def _case(program: Callable[..., Program], gpu: bool) -> Case:
    case = accelerated(program, gpu, matmul_tolerance(gpu))
    return dataclasses.replace(case, rivals={"by hand": program(gpu, by_hand=True)[0]})


def suite(gpu: bool) -> list[Case]:
    programs = (
        *(predictive_variance, logistic_regression, gaussian_divergence),
        *(windowed_attention, implicit_diffusion, whitening),
    )
    return [_case(program, gpu) for program in programs]

"""Fits one Gaussian to each class of handwritten digits, through a triangular factor.

The data are the UCI optical digits (E. Alpaydin and C. Kaynak), as scikit-learn ships them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_digits

import jaxops
from timing import compare, timed

STEPS, RATE, MOMENTUM, RIDGE = 300, 0.3, 0.85, 0.03
Function = Callable[[jax.Array], jax.Array]


class Library(NamedTuple):
    strictly_lower: Function
    transpose: Function
    diag: Function
    diag_part: Function


JAXOPS = Library(
    lambda x: jaxops.band_part(x, -1, 0) - jaxops.tensor_diag(jaxops.tensor_diag_part(x)),
    jaxops.transpose,
    jaxops.tensor_diag,
    jaxops.tensor_diag_part,
)
JAX_NUMPY = Library(lambda x: jnp.tril(x, -1), jnp.transpose, jnp.diag, jnp.diagonal)


def precision_of(library: Library, parameters: jax.Array) -> jax.Array:
    """Returns L L^T, where L is the parameters' lower triangle with its diagonal exponentiated."""
    factor = library.strictly_lower(parameters) + library.diag(
        jnp.exp(library.diag_part(parameters))
    )
    return jnp.matmul(factor, library.transpose(factor), precision="highest")


@functools.partial(jax.jit, static_argnums=0)
def fit_precisions(library: Library, scatters: jax.Array) -> jax.Array:
    def negative_log_likelihood(parameters: jax.Array, scatter: jax.Array) -> jax.Array:
        trace = jnp.sum(precision_of(library, parameters) * scatter)
        return trace / 2 - jnp.sum(library.diag_part(parameters))

    gradients = jax.vmap(jax.grad(negative_log_likelihood))

    def step(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        parameters, velocity = state
        velocity = MOMENTUM * velocity - RATE * gradients(parameters, scatters)
        return parameters + velocity, velocity

    parameters, _ = jax.lax.fori_loop(0, STEPS, step, (jnp.zeros_like(scatters),) * 2)
    return jax.vmap(functools.partial(precision_of, library))(parameters)


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    train, test = pixels[::2] / 16, pixels[1::2] / 16
    classes = [train[labels[::2] == digit] for digit in range(10)]
    means = np.stack([images.mean(0) for images in classes])
    scatters = np.stack([np.cov(images.T, bias=True) + RIDGE * np.eye(64) for images in classes])

    precisions, ours = timed(fit_precisions, JAXOPS, jnp.asarray(scatters))
    _, theirs = timed(fit_precisions, JAX_NUMPY, jnp.asarray(scatters))

    # The likelihood's maximum is known: the covariance equals the scatter.
    error = np.linalg.norm(np.linalg.inv(precisions) - scatters) / np.linalg.norm(scatters)
    np.testing.assert_array_less(error, 1e-3)
    offsets = test[:, None] - means
    distances = np.einsum("nci,cij,ncj->nc", offsets, precisions, offsets)
    guesses = np.argmin(distances - np.linalg.slogdet(precisions)[1], axis=1)
    print(f"The ten 64 x 64 covariances match the closed form to {error:.1e}")
    print(f"They classify {np.mean(guesses == labels[1::2]):.1%} of held-out digits correctly")
    compare(f"{STEPS} steps", ours, theirs)


if __name__ == "__main__":
    main()

"""Smooths a long, noisy series with gaps, and learns the stiffness from the marginal likelihood.

The curve's second differences are Gaussian, so its precision is pentadiagonal. The likelihood needs
a solve and a log-determinant, and JAX differentiates through both.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from matplotlib.figure import Figure

import jaxops
from timing import timed

NOISE, GAPS = 0.5, 12


def series(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the true curve, its noisy samples, and a mask of the samples that were observed."""
    rng, time = np.random.default_rng(0), np.linspace(0, 1, size)
    curve = np.sin(60 * time**2 + 40 * time) + 0.5 * np.sin(170 * time)
    is_seen = np.ones(size, bool)
    for start in rng.integers(size, size=GAPS):
        is_seen[start : start + size // 100] = False
    return curve, np.where(is_seen, curve + rng.normal(0, NOISE, size), 0), is_seen


def roughness(size: int) -> np.ndarray:
    """Returns the packed lower triangle of D^T D, where D takes second differences."""
    rows = np.ones(size - 2)
    return np.stack([np.convolve(rows, taps) for taps in ([1, 4, 1], [-2, -2, 0], [1, 0, 0])])


def fit(log_stiffness: jax.Array, y: jax.Array, is_seen: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the negative log-likelihood per sample, and the smoothed curve.

    The likelihood is taken at the most likely variance of the noise.
    """
    size, count = len(y), is_seen.sum() - 2
    precision = (jnp.exp(log_stiffness) * roughness(size)).at[0].add(is_seen)
    factor = jaxops.linalg.cholesky_banded(precision, lower=True)
    smooth = jaxops.linalg.cho_solve_banded((factor, True), y)
    log_determinant = 2 * jnp.log(factor[0]).sum() - (size - 2) * log_stiffness
    return (jnp.log(y @ (y - smooth) / count) + log_determinant / count) / 2, smooth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="points in the series")
    parser.add_argument("--output", type=Path, default=Path("smoothing.png"))
    options = parser.parse_args()
    if options.size < 1000:
        parser.error(f"--size must be at least 1000, got {options.size}")
    # The solve needs float64, since the matrix's condition number is about 16 times the stiffness.
    jax.config.update("jax_enable_x64", True)
    curve, y, is_seen = series(options.size)
    with_gradient = jax.jit(jax.value_and_grad(fit, has_aux=True))

    def objective(point: np.ndarray) -> tuple[float, float]:
        (value, _), slope = with_gradient(point[0], y, is_seen)
        return float(value), float(slope)

    found = scipy.optimize.minimize(objective, [5.0], jac=True, bounds=[(0, 28)], tol=1e-6)
    ((_, smooth), _), milliseconds = timed(with_gradient, found.x[0], y, is_seen)
    print(
        f"Learned a stiffness of {np.exp(found.x[0]):.2g} in {found.nfev} gradients, "
        f"of {milliseconds:.1f} ms each on {jax.devices()[0].device_kind}.\n"
        f"The error fell from {NOISE} to {np.std(smooth - curve):.3f}, gaps included."
    )

    figure = Figure(figsize=(11, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(np.flatnonzero(is_seen), y[is_seen], ",", color="0.7", label="samples")
    axes.plot(curve, "--", color="black", linewidth=1, label="truth")
    axes.plot(smooth, color="tab:red", label="smoothed")
    axes.legend(loc="upper right")
    figure.savefig(options.output)
    print(f"Wrote {options.output}.")


if __name__ == "__main__":
    main()

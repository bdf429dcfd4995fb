"""Blends one photograph into another by solving Poisson's equation with sine and cosine transforms.

The photographs ship with scikit-image: a cat by Stefan van der Walt, and coffee by Rachel Michetti
(CC0).
"""

import argparse
import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.fft
import numpy as np
import scipy.fft
from PIL import Image
from skimage import data

import jaxops
from timing import compare, timed

TOP, LEFT, HEIGHT, WIDTH = 108, 222, 71, 127  # This rectangle puts the cat in the cup.


def laplacian(image: Any) -> Any:
    """Returns the Laplacian at the interior pixels of a height x width x channels image."""
    neighbours = image[:-2, 1:-1] + image[2:, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:]
    return neighbours - 4 * image[1:-1, 1:-1]


def eigenvalues(row_frequencies: np.ndarray, column_frequencies: np.ndarray) -> np.ndarray:
    values = (
        2 * np.cos(np.pi * row_frequencies)[:, None] + 2 * np.cos(np.pi * column_frequencies) - 4
    )
    return values.astype(np.float32)[..., None]


def solve_dirichlet(fft: Any, source: Any) -> Any:
    """Returns the solution of Poisson's equation that is zero just outside the array.

    The DST-I diagonalises the Laplacian with that boundary condition.
    """
    frequencies = (np.arange(1, n + 1) / (n + 1) for n in source.shape[:2])
    return fft.idstn(fft.dstn(source, 1, axes=(0, 1)) / eigenvalues(*frequencies), 1, axes=(0, 1))


def solve_neumann(fft: Any, source: Any) -> Any:
    """Returns the solution of Poisson's equation with mean zero and no flux across the edges.

    The DCT-II diagonalises the Laplacian with that boundary condition.
    """
    values = eigenvalues(*(np.arange(n) / n for n in source.shape[:2]))
    values[0, 0] = np.inf
    return fft.idctn(fft.dctn(source, axes=(0, 1)) / values, axes=(0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("blend.png"))
    output = parser.parse_args().output
    scene = data.coffee() / np.float32(255)
    face = Image.fromarray(data.chelsea()).crop((70, 50, 410, 290)).resize((WIDTH + 2, HEIGHT + 2))
    patch = np.asarray(face) / np.float32(255)
    frame = np.s_[TOP - 1 : TOP + HEIGHT + 1, LEFT - 1 : LEFT + WIDTH + 1]
    inside = np.s_[TOP : TOP + HEIGHT, LEFT : LEFT + WIDTH]

    # The scene must take on the patch's Laplacian. The Dirichlet solution does that without
    # changing anything outside the patch.
    source = laplacian(patch) - laplacian(scene[frame])
    pasted, dirichlet = scene.copy(), scene.copy()
    pasted[inside] = patch[1:-1, 1:-1]
    dirichlet[inside] += jax.jit(solve_dirichlet, static_argnums=0)(jaxops.fft, source)
    np.testing.assert_allclose(laplacian(dirichlet[frame]), laplacian(patch), atol=1e-4)

    # The Neumann solution spreads the seam over the whole picture instead. Its source must sum to
    # zero, which holds for the divergence of a change in the gradients.
    change = patch - scene[frame]
    everywhere = np.zeros_like(scene)
    everywhere[frame] = laplacian(np.pad(change, [(1, 1), (1, 1), (0, 0)], "edge"))
    solve = functools.partial(jax.jit(solve_neumann, static_argnums=0), jaxops.fft)
    correction, ours = timed(solve, jnp.asarray(everywhere))
    neumann = scene + np.asarray(correction)
    np.testing.assert_allclose(laplacian(neumann[frame]), laplacian(patch), atol=1e-4)
    np.testing.assert_allclose(correction, solve_neumann(scipy.fft, everywhere), atol=1e-4)
    _, theirs = timed(
        functools.partial(jax.jit(solve_neumann, static_argnums=0), jax.scipy.fft),
        jnp.asarray(everywhere),
    )

    picture = np.concatenate([pasted, dirichlet, neumann], axis=1).clip(0, 1)
    Image.fromarray((255 * picture).round().astype(np.uint8)).save(output)
    print(f"Each blend satisfies Poisson's equation. Pasted, Dirichlet and Neumann: {output}")
    compare("The Neumann solve", ours, theirs, "jax.scipy.fft")


if __name__ == "__main__":
    main()

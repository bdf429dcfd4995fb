"""Blurs a photograph, and recovers it by gradient descent through FFTs, under `accelerate`."""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image
from skimage import data

import jaxops
from photos import read_photo

STEPS, MOMENTUM, BLUR_PIXELS, MAX_SIDE = 60, 0.9, 2.0, 1024


def blur_and_recover(photos: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the blurred and the recovered photographs. The code is plain JAX, without jaxops."""
    height, width = size = photos.shape[1:3]
    frequency_squared = jnp.fft.fftfreq(height)[:, None] ** 2 + jnp.fft.rfftfreq(width) ** 2
    gaussian = jnp.exp(-2 * (jnp.pi * BLUR_PIXELS) ** 2 * frequency_squared)

    def blur(planes: jax.Array) -> jax.Array:
        return jnp.fft.irfft2(jnp.fft.rfft2(planes) * gaussian, s=size)

    blurred = blur(jnp.moveaxis(photos, -1, 1))
    gradient = jax.grad(lambda guess: jnp.sum((blur(guess) - blurred) ** 2) / 2)

    def step(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        guess, velocity = state
        velocity = MOMENTUM * velocity - gradient(guess)
        return guess + velocity, velocity

    recovered, _ = jax.lax.fori_loop(0, STEPS, step, (blurred, jnp.zeros_like(blurred)))
    return jnp.moveaxis(blurred, 1, -1), jnp.moveaxis(recovered, 1, -1)


def decibels(image: jax.Array, original: jax.Array) -> float:
    return float(-10 * jnp.log10(jnp.mean((image - original) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="by default, NASA's of Eileen Collins")
    parser.add_argument("--output", type=Path, default=Path("quickstart.png"))
    options = parser.parse_args()
    try:
        image = read_photo(options.photo) if options.photo else Image.fromarray(data.astronaut())
    except Exception as error:  # The libraries raise several types of error for a damaged file.
        parser.error(f"cannot read a picture from {options.photo}: {error}")
    if options.photo and options.output.exists() and options.output.samefile(options.photo):
        parser.error(f"--output must not be the photograph itself, got {options.output}")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    photos = jnp.asarray(np.asarray(image, np.float32)[None] / 255)

    print(jaxops.explain(blur_and_recover)(photos).summary, end="\n\n")
    comparison = jaxops.compare(blur_and_recover)(photos)
    print(comparison, end="\n\n")
    assert comparison.difference < 1e-3
    blurred, recovered = jax.jit(jaxops.accelerate(blur_and_recover))(photos)

    picture = jnp.concatenate([blurred[0], recovered[0]], axis=1).clip(0, 1)
    Image.fromarray(np.asarray(255 * picture).round().astype(np.uint8)).save(options.output)
    before, after = decibels(blurred, photos), decibels(recovered, photos)
    print(f"Blurred to {before:.1f} dB, recovered to {after:.1f} dB")
    print(f"The result matches jax.numpy's. Before and after: {options.output}")


if __name__ == "__main__":
    main()

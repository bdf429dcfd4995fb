"""Measures the power spectrum of a 3-D random field that is sharded over all devices, and plots it.

The two functions are plain `jax.numpy`, and `accelerate` distributes their transforms. Without a
GPU, the script simulates eight devices on the CPU.
"""

import argparse
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxops
from timing import compare, timed

SLOPE = -11 / 3  # Kolmogorov's law gives this slope for the power per mode.


def wavenumbers(size: int) -> jax.Array:
    k = jnp.fft.fftfreq(size, 1 / size)
    return jnp.sqrt(k[:, None, None] ** 2 + k[:, None] ** 2 + k[: size // 2 + 1] ** 2)


def random_field(size: int, key: jax.Array) -> jax.Array:
    k, noise = wavenumbers(size), jax.random.normal(key, (size,) * 3)
    return jnp.fft.irfftn(jnp.fft.rfftn(noise) * jnp.where(k > 0, k ** (SLOPE / 2), 0))


def shell_power(field: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the total power and the number of modes in each shell of wavenumbers."""
    size = len(field)
    power = abs(jnp.fft.rfftn(field, norm="ortho")) ** 2
    shells = wavenumbers(size).round().astype(int)
    # Each bin between DC and Nyquist stands for its mirror image too.
    copies = jnp.broadcast_to(jnp.full(size // 2 + 1, 2.0).at[:: size // 2].set(1), power.shape)
    return jnp.zeros(size).at[shells].add(copies * power), jnp.zeros(size).at[shells].add(copies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, choices=[32, 64, 128, 256, 512])
    parser.add_argument("--output", type=Path, default=Path("power_spectrum.png"))
    options = parser.parse_args()
    size = options.size
    jax.config.update("jax_num_cpu_devices", 8)

    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("x",))
    slabs = jax.NamedSharding(mesh, jax.P("x"))
    draw = jaxops.accelerate(functools.partial(random_field, size))
    field = jax.jit(draw, out_shardings=slabs)(jax.random.key(0))
    (power, modes), ours = timed(jax.jit(jaxops.accelerate(shell_power)), field)
    _, theirs = timed(jax.jit(shell_power), field)
    np.testing.assert_allclose(power.sum(), jnp.sum(field**2), rtol=1e-3)

    k = np.arange(1, size // 2)
    mean_power = np.asarray(power / modes)[k]
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.loglog(k, mean_power, ".", label="measured")
    axes.loglog(k, k**SLOPE, label="$k^{-11/3}$")
    axes.set(xlabel="wavenumber", ylabel="power per mode")
    axes.legend()
    figure.savefig(options.output)
    slope = np.polyfit(np.log(k[3:]), np.log(mean_power[3:]), 1)[0]
    print(f"Parseval's identity holds. Slope: {slope:.2f} measured, {SLOPE:.2f} drawn")
    print(f"The plot: {options.output}")
    compare(f"{size}^3 over {mesh.size} devices", ours, theirs)


if __name__ == "__main__":
    main()

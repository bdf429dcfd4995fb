"""Learns an equaliser that undoes a loudspeaker's colouring, by gradient descent through sosfilt.

The equaliser sees only two recordings of noise: what was played, and what was heard. Each of its
sections is a peaking filter, whose frequency, width and gain are learned. Such a section is stable
for any values of those.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
import scipy.signal
from matplotlib.figure import Figure

import jaxops
from timing import timed

RATE, SECTIONS = 48_000, 8
# Each resonance or dip of the loudspeaker has a frequency in Hz, a quality factor and a gain in dB.
LOUDSPEAKER = [(120, 1.5, 7), (450, 2, -6), (1500, 1, 4), (4000, 3, -8), (9000, 1.5, 5)]


def as_parameters(peaks: np.ndarray) -> np.ndarray:
    """Maps frequencies, quality factors and gains to numbers that may take any real value."""
    frequency, quality, gain = peaks.T
    return np.stack([np.log(frequency / (RATE / 2 - frequency)), np.log(quality), gain / 10], 1)


def sections(parameters: jax.Array | np.ndarray) -> jax.Array:
    angle = jnp.pi * jax.nn.sigmoid(parameters[:, 0])
    width, root = jnp.sin(angle) / (2 * jnp.exp(parameters[:, 1])), 10 ** (parameters[:, 2] / 4)
    middle = -2 * jnp.cos(angle)
    numerator = [1 + width * root, middle, 1 - width * root]
    return jnp.stack([*numerator, 1 + width / root, middle, 1 - width / root], 1)


def mismatch(flat: jax.Array, heard: jax.Array, played: jax.Array) -> jax.Array:
    """Returns the power that the equaliser leaves uncorrected, in dB relative to the signal's."""
    corrected = jaxops.signal.sosfilt(sections(flat.reshape(-1, 3)), heard)
    return 10 * jnp.log10(((corrected - played) ** 2).sum() / (played**2).sum())


def recordings(seconds: float) -> tuple[jax.Array, jax.Array]:
    """Returns noise that has more power at low frequencies, as heard and as played."""
    white, hiss = np.random.default_rng(0).standard_normal((2, int(seconds * RATE)))
    played = jaxops.signal.lfilter([1, -0.7], [1, -0.98], white)
    loudspeaker = sections(as_parameters(np.array(LOUDSPEAKER)))
    return jaxops.signal.sosfilt(loudspeaker, played) + hiss / 100, played


def plot(learned: np.ndarray, path: Path) -> None:
    frequencies = np.geomspace(20, 20_000, 500)

    def gain(parameters: np.ndarray) -> np.ndarray:
        sos = np.array(sections(parameters))
        return 20 * np.log10(
            abs(scipy.signal.freqz_sos(sos / sos[:, 3:4], frequencies, fs=RATE)[1])
        )

    loudspeaker, equaliser = gain(as_parameters(np.array(LOUDSPEAKER))), gain(learned)
    figure = Figure(figsize=(11, 4), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(frequencies, loudspeaker, color="0.6", label="loudspeaker")
    axes.semilogx(frequencies, equaliser, color="tab:red", label="learned equaliser")
    axes.semilogx(frequencies, loudspeaker + equaliser, color="black", label="both")
    axes.set(xlabel="Frequency (Hz)", ylabel="Gain (dB)")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="length of the recordings")
    parser.add_argument("--output", type=Path, default=Path("equaliser.png"))
    options = parser.parse_args()
    if not 0.1 <= options.seconds <= 600:
        parser.error(f"--seconds must be from 0.1 to 600, got {options.seconds}")
    jax.config.update("jax_enable_x64", True)
    heard, played = recordings(options.seconds)
    flat = np.c_[np.geomspace(80, 12_000, SECTIONS), np.ones(SECTIONS), np.zeros(SECTIONS)]
    start, with_gradient = as_parameters(flat).ravel(), jax.jit(jax.value_and_grad(mismatch))
    (before, _), milliseconds = timed(with_gradient, start, heard, played)
    found = scipy.optimize.minimize(
        lambda point: jax.device_get(with_gradient(point, heard, played)),
        start,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 300},
    )
    plot(found.x.reshape(-1, 3), options.output)
    print(
        f"Learned {SECTIONS} sections in {found.nfev} gradients, of {milliseconds:.1f} ms each on "
        f"{jax.devices()[0].device_kind}.\n"
        f"The mismatch fell from {before:.1f} dB to {found.fun:.1f} dB.\n"
        f"Wrote {options.output}."
    )


if __name__ == "__main__":
    main()

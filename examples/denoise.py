"""Removes steady noise from a WAV file by gating its spectrogram, and plots before and after."""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import wavfile

import jaxops

FRAME_SECONDS = 0.04
HOPS_PER_FRAME = 4  # This matches stft's default hop of a quarter of a frame.
# The noise at a frequency is estimated from its quietest tenth of frames, where noise alone has
# about a tenth of its mean power. The gate subtracts SUBTRACTED times that estimate.
QUIET_SHARE, SUBTRACTED = 0.1, 30


def melody(rate: int = 16000) -> tuple[int, np.ndarray]:
    """Returns a sample rate and a test signal of plucked notes in hiss."""
    time = np.arange(rate // 2) / rate
    notes = [
        np.exp(-9 * time)
        * sum(np.sin(2 * np.pi * 220 * 2 ** (step / 12) * k * time) / k for k in (1, 2, 3))
        for step in (0, 4, 7, 12, 7, 4, 0, -5)
    ]
    sound = 0.3 * np.concatenate(notes) + np.random.default_rng(0).normal(0, 0.03, 4 * rate)
    return rate, sound.astype(np.float32)


def sounding_frames(channels: np.ndarray, n_fft: int) -> np.ndarray:
    """Marks the frames that hold no digital silence, and so tell how loud the noise is.

    Digital silence is a hop of equal samples, which need not be 0 since a recorder may add an
    offset.
    """
    hop = n_fft // HOPS_PER_FRAME
    padded = np.pad(channels, [(0, 0), (n_fft // 2, n_fft // 2)])
    hops = sliding_window_view(padded, hop, axis=1)[:, ::hop]
    return sliding_window_view(np.ptp(hops, axis=2) > 0, HOPS_PER_FRAME, axis=1).all(axis=2)


@jaxops.accelerate
def denoise(channels: jax.Array, is_sounding: jax.Array, n_fft: int) -> jax.Array:
    spectra = jaxops.signal.stft(channels, n_fft=n_fft)
    power = abs(spectra) ** 2
    sounding = jnp.where(is_sounding[:, None], power, jnp.nan)
    # A channel that is silent throughout has no noise to take away.
    noise = jnp.nan_to_num(jnp.nanquantile(sounding, QUIET_SHARE, axis=-1, keepdims=True))
    gain = jnp.maximum(1 - SUBTRACTED * noise / (power + 1e-20), 0.05)
    return jaxops.signal.istft(spectra * gain, length=channels.shape[-1])


def plot(sounds: dict[str, jax.Array], rate: int, n_fft: int, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    levels = [
        10 * np.log10((abs(jaxops.signal.stft(x, n_fft=n_fft)) ** 2).mean(0) + 1e-12)
        for x in sounds.values()
    ]
    for axes, (title, x), level in zip(
        figure.subplots(1, 2, sharey=True), sounds.items(), levels, strict=True
    ):
        extent, top = (0, x.shape[1] / rate, 0, rate / 2000), levels[0].max()
        image = axes.imshow(
            level - top, origin="lower", aspect="auto", extent=extent, vmin=-80, vmax=0
        )
        axes.set(title=title, xlabel="seconds", ylabel="kHz")
    figure.colorbar(image, label="dB")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wav", nargs="?", type=Path, help="by default, a generated melody")
    parser.add_argument(
        "--output", type=Path, default=Path("denoised.wav"), help="the plot goes beside it"
    )
    options = parser.parse_args()
    try:
        rate, stored = wavfile.read(options.wav) if options.wav else melody()
    except Exception as error:  # SciPy raises several types of error for a damaged file.
        parser.error(f"cannot read a WAV file from {options.wav}: {error}")
    if not stored.size or not np.isfinite(stored).all():
        parser.error(f"{options.wav} must hold samples, all of them finite")
    picture = options.output.with_suffix(".png")
    if options.output == picture or (
        options.wav and options.output.resolve() == options.wav.resolve()
    ):
        parser.error(
            "--output must be neither the input nor a .png, which the plot would overwrite"
        )

    # Integer samples span their type's range, and 8-bit ones have their zero in its middle.
    is_integer = stored.dtype.kind != "f"
    low, high = (
        (np.iinfo(stored.dtype).min, np.iinfo(stored.dtype).max + 1) if is_integer else (-1, 1)
    )
    zero = (high + low) / 2
    channels = stored.reshape(len(stored), -1).T.astype(np.float64) - zero
    n_fft = 2 ** max(round(np.log2(FRAME_SECONDS * rate)), 4)
    is_sounding = sounding_frames(channels, n_fft)
    if not is_sounding.any():
        parser.error(
            f"{options.wav} has no noise to measure: it is digital silence, or never sounds for "
            f"{n_fft} samples in a row"
        )
    # Float samples may have any size, and their squares must stay within float32's range.
    scale = abs(channels).max()
    noisy = jnp.asarray(channels / scale, jnp.float32)
    clean = jax.jit(denoise, static_argnums=2)(noisy, is_sounding, n_fft)

    samples = np.asarray(clean, np.float64).T.reshape(stored.shape) * scale + zero
    samples = samples.round().clip(low, np.nextafter(high, 0)) if is_integer else samples
    try:
        wavfile.write(options.output, rate, samples.astype(stored.dtype))
        plot({"before": noisy, "after": clean}, rate, n_fft, picture)
    except OSError as error:
        parser.error(f"cannot write the result: {error}")
    print(f"Wrote {options.output} and {picture}: {len(noisy)} channel(s) at {rate} Hz.")


if __name__ == "__main__":
    main()

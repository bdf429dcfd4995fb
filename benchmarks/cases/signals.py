"""STFTs beside hand-written JAX, `jax.scipy` and PyTorch, and programs that are built on them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.signal
import numpy as np
from jax import Array

import jaxops
from cases import programs
from harness.case import Case, Function, Inputs, Noise, case_name, random_inputs
from peers import unplanned

# Each entry has the batch on a GPU, the samples, the frame length and the hop. The CPU's batch is a
# sixteenth of the GPU's.
SIZES = [
    (256, 160000, 400, 160),
    (128, 220500, 512, 128),
    (64, 480000, 1024, 256),
    (64, 480000, 1200, 300),
    (32, 1323000, 2048, 512),
    (16, 2646000, 4096, 1024),
]


def hann(length: int) -> np.ndarray:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def stft_by_hand(x: Array, length: int, hop: int) -> Array:
    """An STFT in jax.numpy. It slices its frames, which XLA runs faster than a gather."""
    frames, count = 1 + x.shape[1] // hop, -(-length // hop)
    after = (frames + count - 1) * hop - x.shape[1] - length // 2
    blocks = jnp.pad(x, ((0, 0), (length // 2, max(after, 0))))[:, : (frames + count - 1) * hop]
    blocks = blocks.reshape(len(x), -1, hop)
    cut = jnp.concatenate([blocks[:, i : i + frames] for i in range(count)], -1)[..., :length]
    return jnp.fft.rfft(cut * hann(length)).mT


def istft_by_hand(spectra: Array, length: int, hop: int) -> Array:
    frames, count = spectra.shape[2], -(-length // hop)

    def added(lines: Array) -> Array:
        parts = jnp.pad(lines, ((0, 0), (0, 0), (0, count * hop - length))).reshape(
            -1, frames, count, hop
        )
        shifted = [
            jnp.pad(parts[:, :, i], ((0, 0), (i, count - 1 - i), (0, 0))) for i in range(count)
        ]
        return sum(shifted[1:], shifted[0]).reshape(len(lines), -1)[:, length // 2 :][
            :, : (frames - 1) * hop
        ]

    return added(jnp.fft.irfft(spectra.mT) * hann(length)) / added(
        jnp.broadcast_to(hann(length) ** 2, (1, frames, length))
    )


def _pair(batch: int, samples: int, length: int, hop: int) -> list[Case]:
    sizes = {"length": length, "hop": hop}
    as_scipy: dict[str, Any] = {"nperseg": length, "noverlap": length - hop}
    as_librosa: dict[str, Any] = {"n_fft": length, "hop_length": hop}

    @functools.cache
    def window(torch: Any, device: Any) -> Any:
        return torch.hann_window(length, device=device)

    def forward(torch: Any, x: Any) -> Any:
        return torch.stft(
            x, length, hop, window=window(torch, x.device), pad_mode="constant", return_complex=True
        )

    def back(torch: Any, spectra: Any) -> Any:
        return torch.istft(spectra, length, hop, window=window(torch, spectra.device))

    def spectra(noise: Noise) -> list[Array]:
        # DC and Nyquist are zeroed, since imaginary parts there leave cuFFT's result undefined.
        z = noise((batch, length // 2 + 1, 1 + samples // hop), "complex64")
        return [z.at[:, :: length // 2].set(0)]

    def case(
        name: str, inputs: Inputs, by_hand: Function, in_torch: Function, in_scipy: Function
    ) -> Case:
        return Case(
            case_name(f"{name} {length}/{hop}", (batch, samples), "float32"),
            inputs,
            functools.partial(getattr(jaxops.signal, name), **as_librosa),
            functools.partial(by_hand, **sizes),
            unplanned.pytorch(in_torch),
            1e-5,
            x64=False,
            rivals={"jax.scipy": in_scipy},
        )

    signals = random_inputs("float32", (batch, samples))
    return [
        case(
            "stft",
            signals,
            stft_by_hand,
            forward,
            lambda x: jax.scipy.signal.stft(x, padded=False, **as_scipy)[2],
        ),
        case(
            "istft",
            spectra,
            istft_by_hand,
            back,
            lambda z: jax.scipy.signal.istft(z, **as_scipy)[1],
        ),
    ]


def stfts(gpu: bool) -> list[Case]:
    return [case for batch, *rest in SIZES for case in _pair(batch // (1 if gpu else 16), *rest)]


def _spectrogram_loss(x: Array, target: Array) -> Array:
    """The loss of `programs.spectrogram_loss`, written with jaxops' STFT."""

    def level(x: Array, size: int) -> Array:
        window = jnp.hanning(size).astype(x.dtype)
        spectrum = jaxops.signal.stft(x, n_fft=size, window=window, center=False)
        return jnp.log(jnp.sqrt(spectrum.real**2 + spectrum.imag**2 + 1e-3))

    def misfit(size: int) -> Array:
        return ((level(x, size) - level(target, size)) ** 2).mean()

    return misfit(400) + misfit(1024) + misfit(2048)


def _gate(z: Array) -> Array:
    return z * abs(z) / (abs(z) + 20)


def _analytic(x: Array) -> Array:
    n = x.shape[1]
    return jnp.fft.ifft(
        jnp.fft.fft(x) * np.r_[1, [2] * (n // 2 - 1), 1, [0] * (n // 2 - 1)].astype("f4")
    )


def _upsampled(x: Array, num: int) -> Array:
    return jnp.fft.irfft(jnp.fft.rfft(x).at[:, -1].multiply(0.5), num) * (num / x.shape[1])


def _zoomed(x: Array, w: complex) -> Array:
    n = x.shape[1]
    chirp = w ** (np.arange(n) ** 2 / 2)
    taps = np.fft.fft(1 / np.r_[chirp, 1, chirp[:0:-1]]).astype("c8")
    return jnp.fft.ifft(jnp.fft.fft(x * chirp.astype("c8"), 2 * n) * taps)[:, :n] * chirp.astype(
        "c8"
    )


def suite(gpu: bool) -> list[Case]:
    signal, scale, w = jaxops.signal, 16 if gpu else 1, np.exp(-1e-4j)
    audio, lines = (
        random_inputs("float32", shape) for shape in ((4 * scale, 480000), (512 * scale, 4096))
    )
    original, pair = programs.spectrogram_loss(gpu)
    cases: dict[str, tuple[Inputs, Function, Function]] = {
        "spectrogram_loss": (pair, jaxops.accelerate(jax.grad(_spectrogram_loss)), original),
        "log_spectrogram": (
            audio,
            jaxops.accelerate(lambda x: jnp.log(abs(signal.stft(x, n_fft=1024)) ** 2 + 1)),
            lambda x: jnp.log(abs(stft_by_hand(x, 1024, 256)) ** 2 + 1),
        ),
        "spectral_gate": (
            audio,
            jaxops.accelerate(lambda x: signal.istft(_gate(signal.stft(x, n_fft=1024)))),
            lambda x: istft_by_hand(_gate(stft_by_hand(x, 1024, 256)), 1024, 256),
        ),
        "hilbert": (lines, signal.hilbert, _analytic),
        "resample": (
            lines,
            lambda x: signal.resample(x, 6000, axis=1),
            lambda x: _upsampled(x, 6000),
        ),
        "czt": (lines, lambda x: signal.czt(x, w=w), lambda x: _zoomed(x, w)),
    }
    return [
        Case(name, *parts, tolerance=1e-3, read_share=None, x64=False)
        for name, parts in cases.items()
    ]

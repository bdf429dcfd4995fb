"""Computes librosa's STFT and its inverse frame by frame in NumPy, for machines without librosa."""

import numpy as np
import scipy.signal


def _window(window, win_length, n_fft):
    values = (
        window if isinstance(window, np.ndarray) else scipy.signal.get_window(window, win_length)
    )
    return np.pad(values, ((n_fft - win_length) // 2, (n_fft - win_length + 1) // 2))


def stft(
    y, n_fft=2048, hop_length=None, win_length=None, window="hann", center=True, pad_mode="constant"
):
    win_length = win_length or n_fft
    y = np.pad(y, [(0, 0)] * (y.ndim - 1) + [(center * (n_fft // 2),) * 2], pad_mode)
    frames = np.lib.stride_tricks.sliding_window_view(y, n_fft, -1)[
        ..., :: hop_length or win_length // 4, :
    ]
    return np.fft.rfft(frames * _window(window, win_length, n_fft)).swapaxes(-1, -2)


def istft(
    spectra, hop_length=None, win_length=None, n_fft=None, window="hann", center=True, length=None
):
    n_fft = n_fft or 2 * (spectra.shape[-2] - 1)
    win_length = win_length or n_fft
    hop, lead, count = hop_length or win_length // 4, center * (n_fft // 2), spectra.shape[-1]
    window, frames = _window(window, win_length, n_fft), np.fft.irfft(spectra, n_fft, -2)
    size = n_fft + hop * (count - 1)
    length = size - 2 * lead if length is None else length
    sums = np.zeros(max(size, lead + length))
    y = np.zeros((*spectra.shape[:-2], len(sums)), np.result_type(frames, window))
    for frame in range(count):
        y[..., frame * hop :][..., :n_fft] += frames[..., frame] * window
        sums[frame * hop :][:n_fft] += window**2
    return (y / np.where(sums > np.finfo("f4").tiny, sums, 1))[..., lead : lead + length]

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from jax.test_util import check_grads
from support import (
    IMPLEMENTATIONS,
    assert_close,
    assert_same_bits,
    custom_calls,
    random_values,
    stfts,
)

from jaxops.signal import istft, stft

# Each setting is a number of samples and the options for stft.
SETTINGS = [
    (9000, {}),
    (1000, {"n_fft": 255}),
    (1500, {"n_fft": 512, "win_length": 301}),
    (1601, {"n_fft": 400, "hop_length": 160, "center": False, "window": "hamming"}),
    (700, {"n_fft": 64, "hop_length": 100}),
    (700, {"n_fft": 64, "hop_length": 64, "center": False}),
    (90, {"n_fft": 48, "hop_length": 1, "window": ("kaiser", np.array(4.0))}),
    (500, {"n_fft": 127, "hop_length": 50, "window": 2.5}),
    (40, {"n_fft": 256, "window": np.linspace(1, 2, 256)}),
    (9, {"n_fft": 2, "hop_length": 1, "window": "boxcar"}),
]
every_setting = pytest.mark.parametrize(("samples", "options"), SETTINGS)


def spectra_for(samples, options):
    return random_values(stfts.stft(np.zeros((2, 3, samples)), **options).shape, "c16")


@pytest.mark.whole
@pytest.mark.thorough
@every_setting
@pytest.mark.filterwarnings("ignore:n_fft=.* is too large")
def test_the_reference_is_librosa(samples, options):
    librosa = pytest.importorskip("librosa")
    y, spectra = random_values((2, samples), "f8"), spectra_for(samples, options)
    for mode in ("constant", "edge"):
        assert_close(
            stfts.stft(y, pad_mode=mode, **options), librosa.stft(y, pad_mode=mode, **options)
        )
    for length in (None, samples, samples + 5000, samples - 8):
        expected = librosa.istft(spectra, length=length, **options)
        assert_close(stfts.istft(spectra, length=length, **options), expected, slack=5)


@every_setting
@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_values(samples, options, implementation):
    y, spectra = random_values((2, 3, samples), "f8"), spectra_for(samples, options)
    for mode in ("constant", "reflect", "edge"):
        actual = stft(y, pad_mode=mode, implementation=implementation, **options)
        assert_close(actual, stfts.stft(y, pad_mode=mode, **options))
    for length in (None, samples + 5000, 7):
        actual = istft(spectra, length=length, implementation=implementation, **options)
        assert_close(actual, stfts.istft(spectra, length=length, **options), slack=5)


@pytest.mark.parametrize(
    "options",
    [
        {"n_fft": 255},
        {"n_fft": 512, "win_length": 301},
        {"n_fft": 256, "hop_length": 100, "window": "hamming"},
    ],
)
def test_a_round_trip_gives_the_signal(options):
    y = random_values((2, 4000), "f4")
    back = istft(stft(y, **options), length=4000, **options)
    assert back.dtype == y.dtype
    assert_close(back, y)


def test_frames_are_scipys():
    y, window = random_values((3000,), "f8"), scipy.signal.get_window("hann", 200)
    expected = scipy.signal.ShortTimeFFT(window, 70, 1, phase_shift=None).stft(y, 0, 43)
    assert_close(stft(y, n_fft=200, hop_length=70), expected)


def test_gaps_between_windows_are_zero():
    y = istft(np.ones((9, 4), "c8"), hop_length=20, window="boxcar", center=False)
    assert (y.reshape(-1)[:60].reshape(3, 20)[:, 16:] == 0).all()
    assert np.isfinite(y).all()


@pytest.mark.parametrize("dtype", ["i2", "u1", "f2", "bfloat16", "bool"])
def test_narrow_audio_is_computed_in_single_precision(dtype):
    y = jnp.asarray(9 * abs(random_values((100,), "f4"))).astype(dtype)
    assert_same_bits(stft(y, n_fft=16), stft(y.astype("f4"), n_fft=16))


def test_a_nan_reaches_only_the_frames_that_hold_it(kernels):
    y = random_values((3, 640), "f4")
    y[1, 300] = np.nan
    spectra = stft(y, n_fft=64, window="hamming")
    assert np.array_equal(
        np.isnan(spectra).any(1), np.isnan(stfts.stft(y, 64, window="hamming")).any(1)
    )
    expected = stfts.istft(np.asarray(spectra), window="hamming")
    assert np.array_equal(np.isnan(istft(spectra, window="hamming")), np.isnan(expected))


@pytest.mark.parametrize("hop", [3, 64])
def test_overlap_add_gives_the_same_bits_on_every_run(hop):
    spectra = jnp.asarray(random_values((3, 129, 2500), "c8"))
    first = istft(spectra, hop_length=hop)
    for _ in range(5):
        assert_same_bits(istft(spectra, hop_length=hop), first)


@pytest.mark.parametrize("n_fft", [400, 1024])
def test_frames_are_never_in_memory(n_fft):
    y = jax.ShapeDtypeStruct((8, 400_000), "f4")
    spectra = jax.eval_shape(lambda y: stft(y, n_fft=n_fft), y)
    for function, x in ((lambda y: stft(y, n_fft=n_fft), y), (istft, spectra)):
        assert len(custom_calls(function, x)) == 1
        assert (
            jax.jit(function).lower(x).compile().memory_analysis().temp_size_in_bytes < 2 * y.size
        )


@pytest.mark.parametrize("n_fft", [8, 17])
def test_derivatives_in_the_signal_and_the_window(n_fft):
    def function(y, window):
        options = {"n_fft": n_fft, "hop_length": 3, "win_length": 7, "window": window}
        return istft(stft(y, pad_mode="reflect", **options) ** 2, length=25, **options)

    check_grads(
        jax.jit(function), (random_values((2, 22), "f8"), np.linspace(1, 2, 7)), 2, eps=1e-6
    )


@pytest.mark.parametrize("axes", [(0, 0), (None, 1), (1, None)])
def test_vmap_over_windows_is_one_call_each_way(axes):
    y, windows = random_values((5, 5, 70), "f8"), 2 + np.cos(random_values((5, 16), "f8"))

    def there_and_back(library, y, window):
        return library[1](library[0](y, n_fft=16, window=window) * 1j, window=window)

    function = jax.vmap(lambda *xs: there_and_back((stft, istft), *xs), axes)
    arguments = [
        y[0] if axes[0] is None else y,
        windows[0] if axes[1] is None else np.moveaxis(windows, 0, axes[1]),
    ]
    pairs = zip(
        *(
            itertools.repeat(x, 5) if i is None else np.moveaxis(x, i, 0)
            for x, i in zip(arguments, axes, strict=True)
        ),
        strict=True,
    )
    assert_close(
        function(*arguments),
        np.stack([there_and_back((stfts.stft, stfts.istft), *xs) for xs in pairs]),
        slack=5,
    )
    assert custom_calls(function, *arguments) == ["jaxops_stft", "jaxops_istft"]


def test_empty_batches_and_results():
    assert stft(np.zeros((0, 100)), n_fft=16).shape == (0, 9, 26)
    assert istft(np.zeros((0, 9, 26))).shape == (0, 100)
    assert istft(np.ones((2, 9, 1))).shape == (2, 0)
    assert not jax.grad(lambda z: istft(z).sum())(np.ones((9, 1))).any()


def test_a_hop_beyond_any_signal():
    y = random_values((50,), "f8")
    assert_close(stft(y, n_fft=16, hop_length=10**30), stfts.stft(y, 16, 100))
    spectra = random_values((9, 3), "c16")
    assert_close(istft(spectra, hop_length=10**30, length=20), stfts.istft(spectra, 100, length=20))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y: stft(y, center=False), "shorter than n_fft=2048 without center=True, got 100"),
        (lambda y: stft(y[:0]), "must not be empty"),
        (
            lambda y: stft(y, n_fft=64, win_length=65),
            "win_length must be from 1 to n_fft=64, got 65",
        ),
        (lambda y: stft(y, hop_length=0), "hop_length must be at least 1, got 0"),
        (lambda y: stft(y, n_fft=3), "got 0 from its default"),
        (lambda y: stft(y, n_fft=0), "n_fft must be positive"),
        (lambda y: stft(y, hop_length=2.5), "hop_length must be a static integer"),
        (lambda y: stft(y + 1j), "y must be real, got dtype complex"),
        (lambda y: stft(y[0]), "y must have rank 1"),
        (lambda y: stft(y, pad_mode="wrap"), "pad_mode must be one of"),
        (lambda y: stft(y, window="hanning?"), "cannot make the window 'hanning?'"),
        (lambda y: stft(y, window="kaiser"), "cannot make the window 'kaiser'"),
        (lambda y: stft(y, window=y), "window must have shape (2048,), got (100,)"),
        (lambda y: stft(y, n_fft=100, window=1j * y), "window must be real"),
        (lambda y: stft(y, center="no"), "center must be a static bool"),
        (lambda y: istft(y), "stft_matrix must have rank 2"),
        (lambda y: istft(y.reshape(10, 10), n_fft=16), "n_fft=16 needs 9 frequencies"),
        (lambda y: istft(y.reshape(10, 10), length=-1), "length must not be negative"),
        (lambda y: istft(y.reshape(10, 10)[:, :0]), "must have a frame"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError)) as caught:
        call(np.ones(100))
    assert message in str(caught.value)

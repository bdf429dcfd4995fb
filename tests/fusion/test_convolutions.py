"""A linear convolution runs at a fast length or in blocks, and a circular one keeps its own."""

import re

import jax
import jax.numpy as jnp
import jax.scipy.signal
import numpy as np
import pytest
from support import random_values, seeds
from support.draws import pick
from support.rewriting import assert_same_program, dumped, inputs, operations

import jaxops
from jaxops._compiler.passes.convolutions import blocking

fft, fftconvolve = jnp.fft, jax.scipy.signal.fftconvolve


def lengths_in(function, *arguments):
    text = "".join(dumped(function, *arguments, files="*resize_convolutions.txt"))
    return {int(n) for found in re.findall(r"lengths=([\d,]+)", text) for n in found.split(",")}


def gradient_of(function):
    return jax.grad(lambda *x: (abs(function(*x)) ** 2).sum(), (0, 1))


def with_a_centred_filter(x, h):
    centred = jnp.roll(jnp.pad(h, (0, 131 - len(h))), -4)
    return fft.irfft(fft.rfft(x, 131) * fft.rfft(centred), 131)[:, : x.shape[1]]


def over_channels(x, h):
    return fft.irfft(jnp.einsum("bin,oin->bon", fft.rfft(x, 131), fft.rfft(h, 131)), 131)


# Each is written at the lengths 131 or 137, which are prime.
LINEAR = {
    **{
        f"fftconvolve, {mode}": (
            lambda x, h, mode=mode: fftconvolve(x, h, mode),
            "120 130 f4",
            "12 8 f4",
        )
        for mode in ("full", "same", "valid")
    },
    "complex data": (lambda x, h: fftconvolve(x, h, "same"), "120 c16", "12 c16"),
    "under vmap": (jax.vmap(fftconvolve, (0, None)), "5 120 f8", "12 f8"),
    "a correlation": (
        lambda x, h: fft.ifft(fft.fft(x, 131) * fft.fft(h, 131).conj())[:, :120] / 3,
        "4 120 c8",
        "4 12 c8",
    ),
    "valid without padding": (
        lambda x, h: fft.irfft(fft.rfft(x) * fft.rfft(h, 131), 131)[:, 11:],
        "4 131 f4",
        "12 f4",
    ),
    "real data in complex transforms": (
        lambda x, h: fft.ifft(fft.fft(x, 131) * fft.fft(h, 131)).real,
        "4 120 f4",
        "12 f4",
    ),
    "a centred filter": (with_a_centred_filter, "4 120 f4", "9 f4"),
    "a sum over channels": (over_channels, "3 12 120 f4", "11 12 12 f4"),
}


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_convolution_and_its_gradient_take_a_fast_length(name):
    function, *types = LINEAR[name]
    for form in (function, gradient_of(function)):
        assert lengths_in(form, *inputs(*types)).isdisjoint({131, 137})
        with jax.default_matmul_precision("highest"):
            assert_same_program(form, *inputs(*types))


def test_an_autocorrelation_takes_a_fast_length():
    def function(x):
        return fft.irfft(abs(fft.rfft(x, 131)) ** 2, 131)[:, :66]

    assert 131 not in lengths_in(function, *inputs("4 66 f8"))
    assert_same_program(function, *inputs("4 66 f8"))


NOT_LINEAR = {
    "one point wraps around": lambda x, h: fft.rfft(x, 131) * fft.rfft(jnp.append(h, 1), 131),
    "a product of three": lambda x, h: fft.rfft(x, 131) * (y := fft.rfft(h, 131)) * y,
    "a complex factor": lambda x, h: 1j * fft.rfft(x, 131) * fft.rfft(h, 131),
    "a factor for each bin": lambda x, h: fft.rfft(x, 131) * fft.rfft(h, 131) * jnp.arange(66.0),
    "a quotient": lambda x, h: fft.rfft(x, 131) / (9 + fft.rfft(h, 131)),
    "an imaginary part": lambda x, h: fft.rfft(x[:, :9], 131).imag * fft.rfft(h, 131),
}


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_any_other_product_keeps_its_length(name):
    def function(x, h):
        return fft.irfft(NOT_LINEAR[name](x, h), 131)

    assert lengths_in(function, *inputs("4 120 f8", "12 f8")) == {131}


def test_a_spectrum_that_is_needed_elsewhere_keeps_its_length():
    def function(x, h):
        spectrum = fft.rfft(x, 131)
        return fft.irfft(spectrum * fft.rfft(h, 131), 131), spectrum

    assert lengths_in(function, *inputs("4 120 f8", "12 f8")) == {131}


def test_a_short_filter_runs_in_blocks_and_keeps_a_nan_in_its_signal():
    function = jax.vmap(lambda x, h: fftconvolve(x, h, "same"), (0, None))
    x, h = inputs("3 20000 f4", "33 f4")
    for form, calls in ((function, 1), (gradient_of(function), 3)):
        counts = operations(jaxops.accelerate(form), x, h)
        assert (counts["jaxops_convolve"], counts["jaxops_fft"]) == (calls, 0)
        assert_same_program(form, x, h)
    assert "runs in blocks" in str(jaxops.explain(function)(x, h))
    x[1, 700] = np.nan
    is_nan = np.isnan(jaxops.accelerate(function)(x, h))
    assert is_nan[1, 684:717].all() and not is_nan[::2].any()


@pytest.mark.parametrize("seed", seeds(40))
def test_random_supports(seed, monkeypatch):
    """Two signals lie anywhere in a period, and any window of their product is kept."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        monkeypatch.setattr(blocking, "_MAX_UNBLOCKED_LENGTH", 0)
    n, is_real = pick(rng, [131, 202, 256]), bool(rng.integers(2))
    sizes, shifts = rng.integers(2, 90, 3), rng.integers(n, size=3) * (rng.random(3) < 0.6)
    forward = [pick(rng, [fft.rfft, fft.ihfft] if is_real else [fft.fft, fft.ifft]) for _ in "ab"]
    back = pick(rng, [fft.irfft, fft.hfft] if is_real else [fft.fft, fft.ifft])
    change, kept = (
        pick(rng, [jnp.conj, jnp.asarray, jnp.conj, jnp.negative]),
        pick(rng, [sizes[2] + 60, n]),
    )

    def function(*signals, kept=kept):
        a, b = (
            transform(jnp.roll(jnp.pad(x, ((0, 0), (0, n - x.shape[1]))), shift, 1))
            for transform, x, shift in zip(forward, signals, shifts, strict=False)
        )
        return jnp.roll(back(a * change(b), n), shifts[2], 1)[:, :kept]

    def with_a_scale(*signals):
        """The window may hold nothing but rounding errors."""
        results = jax.tree.leaves([function(*signals), gradient_of(function)(*signals)])
        return jnp.concatenate([x.ravel() for x in (*results, scale)])

    dtype = "f8" if is_real else "c16"
    signals = (
        random_values((3, sizes[0]), dtype),
        random_values((pick(rng, [1, 3]), sizes[1]), dtype, 1),
    )
    scale = np.linalg.norm(function(*signals, kept=n), keepdims=True)
    assert_same_program(with_a_scale, *signals, slack=1000)

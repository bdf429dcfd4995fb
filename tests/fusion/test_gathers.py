"""Gathers and scatters beside a transform are a kernel's loads, its padding, or an overlap-add."""

import re

import jax
import jax.numpy as jnp
import jax.scipy.signal
import numpy as np
import pytest
from jax import lax
from support import assert_close, random_values
from support.rewriting import assert_same_program, inputs, operations, plain_result

import jaxops

fft = jnp.fft
pytestmark = pytest.mark.usefixtures("fuse_all")


def lowered(function, *arguments):
    return operations(jaxops.accelerate(function), *arguments)


def adds_its_frames(function, *arguments):
    reasons = (row.reason for row in jaxops.explain(function)(*arguments).rows)
    return any(re.search("absorbs [^;]*overlap-add", reason) for reason in reasons)


def patches(x, corners):
    return jax.vmap(lambda at: lax.dynamic_slice(x, at, (20, 18)))(corners)


# Each takes an array of 40 x 36, and 21 pairs of indices, of which some are out of range.
LOADS = {
    "patches": lambda x, i: fft.fft2(patches(x, i) * 2),
    "patches, by columns": lambda x, i: fft.fft(patches(x, i), axis=1),
    "patches, across them": lambda x, i: fft.fft(patches(x, i), axis=0),
    "one patch": lambda x, i: fft.fft2(lax.dynamic_slice(x, i[3], (20, 18))),
    "rows": lambda x, i: fft.fft(x[i[:, 0]]),
    "rows or NaN": lambda x, i: fft.fft(x.take(i[:, 0], 0)),
    "columns": lambda x, i: fft.fft(x[:, i[:, 1]] + 1),
    "columns or a value": lambda x, i: fft.fft(
        x.at[:, i[:, 1]].get(mode="fill", fill_value=3), axis=0
    ),
    "clipped points": lambda x, i: fft.fft(x.take(i[:, 1], 1, mode="clip")),
    "a table": lambda x, i: fft.ifft(fft.fft(x[:21, :21]) * x[0][i[:, :1] + i[:, 1]]),
    "pairs": lambda x, i: fft.fft(x[i[:, :1], i[:, 1]]),
    "each row's own": lambda x, i: fft.fft(jnp.take_along_axis(x[:21], i[:, :1] - i[:, 1], 1)),
    "a transform's result": lambda x, i: fft.ifft(fft.fft(x * x, axis=0)[i[:, 0]]),
}


@pytest.mark.parametrize("name", LOADS)
@pytest.mark.parametrize(("dtype", "index_dtype"), [("f4", "i4"), ("c8", "i8"), ("c16", "i4")])
def test_a_gather_is_a_load(name, dtype, index_dtype, every_kernel_set):
    x, function = random_values((40, 36), dtype), LOADS[name]
    indices = np.random.default_rng(0).integers(-45, 45, (21, 2)).astype(index_dtype)
    indices[4] = 2**31 - 1, -(2**31)
    fast, expected = jax.jit(jaxops.accelerate(function)), plain_result(function, x, indices)
    assert "gather" not in operations(fast, x, indices)
    for kernel_set in every_kernel_set():
        actual = np.asarray(fast(x, indices))
        assert (np.isnan(actual) == np.isnan(expected)).all()
        assert_close(np.nan_to_num(actual), np.nan_to_num(expected), kernel_set, slack=20)


def test_many_patches_and_their_gradient():
    corners = np.random.default_rng(0).integers(0, 19, (1500, 2))

    def loss(x, probe):
        return (abs(fft.fft2(patches(x, corners) * probe)) ** 2).mean()

    assert_same_program(jax.grad(loss, (0, 1)), *inputs("40 36 c8", "20 18 c8"))


def test_a_loop_does_not_overwrite_what_it_gathers_from():
    def function(x, order):
        return lax.fori_loop(0, 3, lambda _, x: fft.fft(x[order] / 8), x)

    assert_same_program(function, *inputs("300 64 c8"), np.arange(300)[::-1])


K = np.fft.fftfreq(24, 1 / 24)
DISC = np.nonzero(K[:, None] ** 2 + K**2 < 20)


def plane_waves(coefficients, potential):
    grid = jnp.zeros((len(coefficients), 24, 24), coefficients.dtype).at[:, *DISC].set(coefficients)
    return fft.fft2(potential * fft.ifft2(grid))[:, *DISC]


@pytest.mark.usefixtures("unchained")
def test_a_disc_of_plane_waves_prunes_its_lines():
    arguments = inputs(f"5 {len(DISC[0])} c16", "24 24 f8")
    gradient = jax.grad(lambda *x: (abs(plane_waves(*x)) ** 2).sum(), (0, 1))
    for function in (plane_waves, gradient):
        assert "scatter" not in lowered(function, *arguments)
        assert_same_program(function, *arguments)
    first, _, last = (
        x for x in jaxops.explain(plane_waves)(*arguments).rows if x.action == "fused"
    )
    assert sorted(first.shape) == sorted(last.shape) == [5, 9, 24]


SHUFFLED = np.random.default_rng(0).permutation(48)[:20]
SCATTERS = {
    "over other values": (lambda x, u: x.at[:, SHUFFLED].set(u), True),
    "added to other values": (lambda x, u: x.at[:, SHUFFLED].add(u), True),
    "from the end": (lambda x, u: jnp.zeros_like(x).at[:, SHUFFLED - 48].set(u), True),
    "along the first axis": (lambda x, u: jnp.zeros_like(x.T).at[SHUFFLED].add(u.T), True),
    "at a matrix of indices": (
        lambda x, u: x.at[:, SHUFFLED.reshape(4, 5)].set(u.reshape(6, 4, 5)),
        True,
    ),
    "at repeated indices": (lambda x, u: x.at[:, SHUFFLED // 2].add(u), False),
    "out of range": (lambda x, u: x.at[:, SHUFFLED + 9].set(u), False),
    "of a product": (lambda x, u: x.at[:, SHUFFLED].multiply(u), False),
}


@pytest.mark.parametrize("name", SCATTERS)
def test_only_a_scatter_at_distinct_indices_is_a_load(name):
    (scatter, is_load), arguments = SCATTERS[name], inputs("6 48 f4", "6 20 f4")

    def function(x, updates):
        return fft.fft(scatter(x, updates))

    assert ("scatter" not in lowered(function, *arguments)) == is_load
    assert_same_program(function, *arguments)


@pytest.mark.parametrize(
    ("first", "length", "hop", "samples"),
    [(0, 32, 8, 320), (5, 30, 7, 333), (0, 16, 16, 200), (3, 34, 2, 99)],
)
@pytest.mark.parametrize("batch", [(), (1,), (2, 3)])
def test_the_gradient_of_framing_is_an_overlap_add(first, length, hop, samples, batch):
    indices = np.arange(first, samples - length - 9, hop)[:, None] + np.arange(length)

    def loss(x):
        return jnp.log(1 + abs(fft.rfft(x[..., indices] * np.hanning(length))) ** 2).sum()

    x = random_values((*batch, samples), "f8")
    assert "scatter" not in lowered(jax.grad(loss), x)
    assert adds_its_frames(jax.grad(loss), x)
    assert_same_program(jax.grad(loss), x)


def log_spectrogram(x, **options):
    return jnp.log(1 + abs(jax.scipy.signal.stft(x, **options)[2]) ** 2)


def masked(x, **options):
    spectra = jax.scipy.signal.stft(x, **options)[2]
    return jax.scipy.signal.istft(spectra * jnp.tanh(abs(spectra)), **options)[1]


@pytest.mark.parametrize("options", [{"nperseg": 32}, {"nperseg": 30, "noverlap": 19, "nfft": 34}])
@pytest.mark.parametrize("shape", [(500,), (3, 500), (2, 3, 333)])
def test_jaxs_own_spectral_functions_are_one_kernel_each(options, shape):
    x = random_values(shape, "f4")
    spectra = jax.scipy.signal.stft(x, **options)[2]
    programs = {
        lambda x: log_spectrogram(x, **options): 1,
        lambda x: jax.scipy.signal.welch(x, **options)[1]: 1,
        lambda x: masked(x, **options): 2,
        jax.grad(lambda x: log_spectrogram(x, **options).sum()): 1,
    }
    for function, most in programs.items():
        counts = lowered(function, x)
        assert 0 < counts["jaxops_fused"] <= most
        assert counts.keys().isdisjoint({"gather", "scatter", "jaxops_fft"})
        assert_same_program(function, x, slack=100)
    assert adds_its_frames(lambda x: masked(x, **options), x)
    assert adds_its_frames(lambda z: jax.scipy.signal.istft(2 * z, **options)[1], spectra)

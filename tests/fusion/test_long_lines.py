"""Lines that would not stay on the chip are split, with their neighbours in the kernels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from support import assert_close
from support.rewriting import assert_same_program, inputs, operations, with_gradient

import jaxops

fft = jnp.fft


def kernels_on_a_gpu(function, *types):
    arguments = (jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in types)
    rows = jaxops.explain(function, platform="cuda")(*arguments).rows
    assert not [row for row in rows if row.action == "unfused"]
    return sum(row.action == "fused" for row in rows)


def convolved(u, k):
    size = u.shape[-1]
    return fft.irfft(fft.rfft(u * u, 2 * size) * k)[..., :size] * u


def stepped(u, k):
    return fft.ifft2(k * fft.fft2(u * u)) + u


def test_neighbours_meet_in_the_middle_kernel():
    assert kernels_on_a_gpu(convolved, ((3, 1 << 19), "f4"), (((1 << 19) + 1,), "c8")) == 3
    assert kernels_on_a_gpu(convolved, ((3, 30000), "f8"), ((3, 30001), "c16")) == 3
    assert kernels_on_a_gpu(stepped, ((8192, 4096), "c8"), ((8192, 1), "c8")) == 5


@pytest.mark.usefixtures("split_early")
def test_a_split_leaves_xla_nothing_to_do():
    arguments = inputs("3 200 f8", "201 c16")
    counts = operations(jaxops.accelerate(convolved), *arguments)
    assert counts.keys() == {"jaxops_fused", "reshape"}
    assert counts["jaxops_fused"] <= 3  # A GPU takes so small a line through all three at once.


PROGRAMS = {
    "there": lambda x, n: abs(fft.rfft(x * x, n, 0)),
    "back": lambda x, n: fft.irfft(x * (1 + 2j), n, 0) + 1,
    "the other signs": lambda x, n: fft.hfft(fft.ihfft(x * x, n, 0) * 1j, n, 0),
    "shifts": lambda x, n: fft.fftshift(fft.ifft(fft.fft(jnp.roll(x, 5, 0), n, 0)[::-1], axis=0)),
    "two axes": lambda x, n: fft.irfft2(fft.rfft2(x * x, (n, 48)) / (2 + jnp.arange(25.0))),
    "a shared filter": lambda x, n: fft.irfft(fft.rfft(x, n, 0) * fft.rfft(x[:9, :1], n, 0), n, 0),
}


# The sides of their matrices are even and odd in every combination.
@pytest.mark.parametrize("length", [64, 81, 110, 77 * 4])
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.usefixtures("split_early")
def test_values_and_gradients(name, length):
    function = with_gradient(lambda x: [PROGRAMS[name](x, length)])
    assert_same_program(function, *inputs(f"{length * 2 // 3} 5 f8"))


@pytest.mark.usefixtures("split_early")
@pytest.mark.parametrize("length", [64, 110])
def test_the_ends_of_a_half_spectrum_are_real(length):
    z, x = inputs(f"{length // 2 + 1} c16", f"{length} f8")
    expected = np.fft.irfft(z)
    z.imag[[0, -1]] = np.nan
    assert_close(jax.jit(jaxops.accelerate(lambda z: fft.irfft(z.conj().conj())))(z), expected)
    spectrum = jax.jit(jaxops.accelerate(lambda x: fft.rfft(x * x)))(x)
    assert spectrum.imag[0] == spectrum.imag[-1] == 0


def test_real_sizes_keep_their_accuracy():
    u, k = inputs("1000000 2 f4", "1000001 1 c8")

    def function(xp, u, k):
        return xp.fft.irfft(xp.fft.rfft(u * u, 2_000_000, 0) * k, axis=0)

    actual = jax.jit(jaxops.accelerate(lambda u, k: function(jnp, u, k)))(u, k)
    expected = function(np, u.astype("f8"), k.astype("c16"))
    assert np.linalg.norm(actual - expected) < 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("mode", ["full", "same"])
def test_a_long_filter_fuses_outside_accelerate(mode):
    signal, taps = inputs("3 50000 f4", "1 9001 f4")

    def function(signal, taps):
        return jaxops.fftconvolve(signal, taps, mode, axes=1)

    assert operations(function, signal, taps)["jaxops_fused"]
    expected = scipy.signal.fftconvolve(signal.astype("f8"), taps, mode, 1)
    assert_close(function(signal, taps), expected.astype("f4"), slack=20)

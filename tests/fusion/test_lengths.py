"""Kernels take every length, within the documented error."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
from support import assert_close, random_values, seeds, widened
from support.rewriting import assert_same_program, dumped, inputs, operations, with_gradient

import jaxops

fft = jnp.fft
pytestmark = pytest.mark.usefixtures("fuse_all")


def check(length, dtype, shape_of, every_kernel_set, names=("fft", "ifft", "rfft", "irfft")):
    """Runs each kind of transform along axis 1 in a kernel. Doubling its operand is exact."""

    def operand(name):
        size = length // 2 + 1 if name == "irfft" else length
        return random_values(shape_of(size), dtype if name == "rfft" else np.result_type(dtype, 1j))

    def function(*arrays):
        return [getattr(fft, name)(2 * x, length, 1) for name, x in zip(names, arrays, strict=True)]

    arrays, fast = list(map(operand, names)), jax.jit(jaxops.accelerate(function))
    counts = operations(fast, *arrays)
    assert counts["jaxops_fft"] == 0 < counts["jaxops_fused"]
    for kernel_set in every_kernel_set():
        for name, x, y in zip(names, arrays, fast(*arrays), strict=True):
            expected = getattr(scipy.fft, name)(2 * widened(x), length, 1)
            assert_close(y, expected, f"{name} of {length} on {kernel_set}")


# They are very short, prime, a prime times small ones, and products of larger primes.
LENGTHS = [2, 17, 34, 51, 94, 109, 127, 218, 254, 257, 323, 1009, 113 * 16, 47 * 30, 2039, 2 * 2003]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize(
    ("dtype", "columns"), [("f4", ()), ("f4", (19,)), ("f8", ()), ("f8", (9,))]
)
def test_awkward_lengths(length, dtype, columns, every_kernel_set):
    rows = 2 if columns else 37
    check(length, np.dtype(dtype), lambda size: (rows, size, *columns), every_kernel_set)


@pytest.mark.parametrize("seed", seeds(24))
def test_drawn_lengths(seed, every_kernel_set):
    """JAXOPS_TEST_REPEATS=171 takes every length up to 4096."""
    length, dtype = 2 + seed * 1237 % 4095, np.dtype("f8" if seed % 3 == 2 else "f4")
    columns = (5,) * (seed % 2)
    check(length, dtype, lambda size: (3, size, *columns), every_kernel_set)


@pytest.mark.parametrize("length", [4099, 2 * 10007, 131 * 137, 47 * 1024, 100003])
@pytest.mark.parametrize(("dtype", "columns"), [("f4", ()), ("f8", (3,))])
def test_long_awkward_lengths(length, dtype, columns, every_kernel_set):
    check(length, np.dtype(dtype), lambda size: (2, size, *columns), every_kernel_set)


@pytest.mark.parametrize("length", [47, 257, 94])
def test_many_lines_feed_their_stages_directly(length, every_kernel_set):
    """A GPU gives a few lines spare threads, so only many lines take this path."""
    for shape_of in (lambda size: (9000, size), lambda size: (90, size, 100)):
        check(length, np.dtype("f4"), shape_of, every_kernel_set)


@pytest.mark.parametrize(
    "shape", [(1, 40), (40, 1), (2, 40), (40, 2), (3, 5, 24), (31, 94), (131, 6)]
)
def test_short_and_awkward_axes_of_one_transform(shape):
    def function(x):
        spectrum = fft.rfftn(x * x, axes=range(1, x.ndim))
        return [fft.irfftn(spectrum * jnp.exp(-abs(x[..., : shape[-1] // 2 + 1])), shape) + x]

    x = random_values((3, *shape), "f4")
    assert operations(jaxops.accelerate(function), x)["jaxops_fused"] > 0
    assert_same_program(with_gradient(function), x)


@pytest.mark.parametrize("length", [51, 85, 1009])
def test_a_nan_stays_in_its_line(length):
    x = random_values((64, length), "f4")
    x[5, 3] = np.nan
    y = jaxops.accelerate(lambda x: fft.irfft(fft.rfft(x * x) * 1j, length))(x)
    assert np.isnan(y).any(1).tolist() == [i == 5 for i in range(64)]


ZOOMS = {
    "a padded and shifted spectrum": (
        lambda x: abs(fft.fftshift(fft.fft2(x, (1024, 1000)))[500:524, 490:510]),
        "30 20 c8",
    ),
    "the lowest bins of real data": (lambda x: fft.rfft(x * x, 4096)[:, :24] + 1, "5 40 f8"),
    "a few bins back": (lambda x: fft.irfft(x * x, 3001)[:, 100:130], "5 20 c16"),
    "the other signs": (lambda x: fft.hfft(x * x, 2048)[:, -10:], "5 20 c8"),
}


@pytest.mark.parametrize("name", ZOOMS)
def test_few_inputs_and_outputs_take_a_short_chirp(name):
    function, type_ = ZOOMS[name]
    (schedule,) = dumped(function, *inputs(type_), files="*schedule.txt")
    assert max(map(int, re.findall(r"lengths=(\d+)", schedule))) <= 64
    assert_same_program(with_gradient(lambda x: [function(x)]), *inputs(type_))


def test_a_chirp_keeps_the_first_bin_real():
    x = -np.ones((4, 30), "f4")
    spectra = jaxops.accelerate(lambda x: fft.rfft(x + x, 4096)[:, :9])(x)
    assert (np.angle(spectra[:, 0]) == np.float32(np.pi)).all()

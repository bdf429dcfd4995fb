"""Input at each stated limit works, and input beyond it is refused at trace time."""

import jax
import numpy as np
import pytest
import scipy.fft
import support
from support import assert_adjoint, assert_close, random_values

import jaxops


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        (jaxops.transpose, (2,) * 45, r"transpose: .*at most 2\*\*44 elements, got shape \(2, 2"),
        (jaxops.tensor_diag, (2**22 + 1,), r"tensor_diag: .*at most 2\*\*44 elements"),
        (jaxops.fft.dct, (2**29 + 1,), r"dct: .*at most 2\*\*29, got \(536870913,\)"),
        (lambda x: jaxops.fft.fftn(x, (3,) * 13), (2,) * 13, "fft: .*at most 12 axes.*got 13"),
        (lambda x: jaxops.fftconvolve(x, x, axes=0), (2,) * 16, "convolve: .*most 15 axes.*got 16"),
    ],
)
def test_beyond_the_limits(function, shape, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(function, jax.ShapeDtypeStruct(shape, np.float32))


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((2**32, 2**32, 64, 64), {"axes": (2, 3)}, r"at most 2\*\*44 elements"),
        ((2, 2), {"s": (2**40, 2**2000)}, r"at most 2\*\*44 elements"),
        ((2,) * 13, {"s": (3,) * 13}, "at most 12 axes"),
        ((-4, 4), {"axes": (1,)}, "(negative size|positive sizes)"),
    ],
)
def test_planning_alone_has_the_same_limits(shape, arguments, message):
    x = jax.ShapeDtypeStruct(shape, np.float32)
    for platform in ("cpu", "cuda"):
        with pytest.raises(ValueError, match=f"describe_plan: .*{message}"):
            jaxops.fft.describe_plan("fftn", x, **arguments, platform=platform)
    mesh = jax.sharding.AbstractMesh((2,), ("x",))
    with pytest.raises(ValueError, match=f"best_spectrum_spec: .*{message}"):
        jaxops.distributed.best_spectrum_spec(shape, **arguments, mesh=mesh, spec=jax.P("x"))


@pytest.mark.parametrize(("name", "peer"), [("fftn", np.fft), ("dctn", scipy.fft)])
def test_most_resized_axes(name, peer):
    x, s = random_values((2, *(3,) * 12), np.float32), (2,) * 12
    expected = getattr(peer, name)(support.widened(x), s=s, axes=range(1, 13))
    assert_close(getattr(jaxops.fft, name)(x, s=s), expected)


def test_most_axes_of_a_convolution():
    a, b = random_values((2,) * 15, np.float64), random_values((1, 2) * 7 + (2,), np.float64)
    assert_close(jaxops.fftconvolve(a, b, axes=7), support.convolve(a, b, "full", (7,)))
    assert_adjoint(lambda a, b: jaxops.fftconvolve(a, b, axes=7), a, b)


def test_a_transform_over_twenty_axes():
    x = random_values((2,) * 20, np.complex64)
    assert_close(jaxops.fft.fftn(x), np.fft.fftn(support.widened(x)))

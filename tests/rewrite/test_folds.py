"""What folds into a transform, and the near misses that must not."""

from collections import Counter
from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy.fft as cosines
import numpy as np
import pytest
from jax import lax
from jax.numpy import fft
from support.rewriting import (
    assert_same_program,
    environment,
    inputs,
    native_transforms,
    operations,
    pull_back,
    unfused_operations,
)

import jaxops

FOLDED = {
    "another axis": (lambda x: fft.fft(x, axis=0), "6 4 3 c16"),
    "real input": (lambda x: fft.ifft2(x, axes=(2, 0)), "6 4 3 f8"),
    "real part": (lambda x: fft.ifft(x, axis=1).real, "6 4 3 c8"),
    "pad and crop": (lambda x: fft.fftn(x, s=(9, 2), axes=(1, 0), norm="ortho"), "6 4 3 c16"),
    "padded rfft": (lambda x: fft.rfft(x, n=11, axis=0, norm="forward"), "6 4 f8"),
    "even rfft2": (lambda x: fft.rfft2(x, axes=(0, 1)), "5 8 3 f4"),
    "cropped irfft": (lambda x: fft.irfft(x, n=6, axis=0, norm="ortho")[:5], "7 4 c16"),
    "odd irfft2": (lambda x: fft.irfft2(x, s=(4, 13), norm="backward"), "2 5 4 c16"),
    "irfft of two points": (lambda x: fft.irfft(x), "3 2 c16"),
    "hfft": (lambda x: fft.hfft(x, n=9, axis=0), "4 3 c16"),
    "ihfft": (lambda x: fft.ihfft(x, n=8, axis=0), "6 3 f8"),
    "a conjugate": (lambda x: fft.fft(x.conj(), axis=0).real, "6 3 c16"),
    "four axes": (lambda x: fft.fftn(x, s=(3, 5, 2, 4)), "2 3 4 5 c16"),
    "five real axes": (lambda x: fft.rfftn(x, axes=(4, 0, 5, 1, 3)), "2 3 2 4 3 5 f8"),
    "one axis at a time": (lambda x: fft.fft(fft.rfft(x, axis=0), axis=1), "6 5 f8"),
    "the user's own pad": (lambda x: fft.rfft(jnp.pad(x, ((0, 0), (0, 5)))), "3 6 f8"),
    "a mapped axis": (jax.vmap(lambda x: fft.rfft(x, n=8, norm="ortho"), 1, 1), "6 4 3 f8"),
    "jaxops' own": (
        lambda x: jaxops.nchw_to_nhwc(jaxops.fft.rfft2(jaxops.nhwc_to_nchw(x))),
        "2 6 4 3 f8",
    ),
    "dct": (cosines.dct, "3 8 f8"),
    "padded dct": (lambda x: cosines.dct(x, n=9, axis=0, norm="ortho"), "6 6 f4"),
    "idct": (lambda x: cosines.idct(x, axis=1), "2 7 3 f8"),
    "cropped idct": (lambda x: cosines.idct(x, n=6, norm="ortho"), "3 8 f8"),
    "dctn": (lambda x: cosines.dctn(x, axes=(0, 2), norm="ortho"), "4 3 5 f8"),
    "dctn of three axes": (cosines.dctn, "4 3 5 f8"),
    "idctn": (lambda x: cosines.idctn(x, norm="ortho"), "4 3 5 f8"),
    "mapped dct": (jax.vmap(lambda x: cosines.dct(x, axis=0, norm="ortho")), "2 6 3 f8"),
}

SPIKE = np.float64([1, 2, 2, 1, 1])
# Each has the step that must remain.
NEAR_MISSES = {
    "padding with ones": (lambda x: fft.rfft(jnp.pad(x, (0, 3), constant_values=1)), "pad"),
    "padding with data": (lambda x: fft.rfft(lax.pad(x, x[0, 0], [(0, 0, 0), (0, 3, 0)])), "pad"),
    "padding in front": (lambda x: fft.rfft(jnp.pad(x, ((0, 0), (3, 0)))), "pad"),
    "padding between": (lambda x: fft.rfft(lax.pad(x, 0.0, [(0, 0, 0), (0, 0, 1)])), "pad"),
    "padding the batch": (lambda x: fft.rfft(jnp.pad(x, ((0, 1), (0, 2)))), "pad"),
    "a crop, padded again": (lambda x: fft.rfft(x[:, :5], n=8), "slice"),
    "a cropped result, padded": (lambda x: jnp.pad(fft.rfft(x)[:, :2], ((0, 0), (0, 2))), "pad"),
    "a crop in front": (lambda x: fft.rfft(x)[:, 1:], "slice"),
    "a strided crop": (lambda x: lax.slice(fft.rfft(x), (0, 0), (8, 5), (1, 2)), "slice"),
    "the user's own norm": (lambda x: fft.rfft(x / 8), "divide"),
    "the same after it": (lambda x: fft.rfft(x) * 0.125, "multiply"),
    "two conjugations": (lambda x: fft.fft((x * (1 + 2j)).conj()).conj(), "negate"),
    "a complex factor": (lambda x: fft.rfft(x) * 1j, "multiply"),
    "a traced factor": (lambda x: fft.rfft(x) * x[0, 0], "multiply"),
    "a factor of zero": (lambda x: fft.rfft(x) * 0.0 + 1, "multiply"),
    "a guard against overflow": (lambda x: fft.rfft((x * 3e307) * 1e-300), "multiply"),
    "dividing by the spectrum": (lambda x: 2 / fft.rfft(x), "divide"),
    "weights with a spike": (lambda x: fft.rfft(x) * SPIKE, "multiply"),
    "weights on the batch": (lambda x: fft.rfft(x[:5]) * np.c_[[1.0, 2, 2, 2, 1]], "multiply"),
    "odd weights, even length": (lambda x: fft.rfft(x) * np.r_[1.0, 2, 2, 2, 2], "multiply"),
    "even weights, odd length": (lambda x: fft.rfft(x, n=9) * np.r_[1.0, 2, 2, 2, 1], "multiply"),
    "a factor that broadcasts": (lambda x: fft.rfft(x[:1]) * np.full((3, 5), 2.0), "multiply"),
    "one conjugation": (lambda x: fft.fft(x * (1 + 2j)).conj(), "negate"),
    "the imaginary part": (lambda x: fft.fft(x).imag, "imag"),
    "the real part of a half": (lambda x: fft.rfft(x).real, "real"),
    "another precision": (lambda x: fft.fft(x.astype("f4").astype("c16")), "convert"),
    "one transpose": (lambda x: fft.rfft(x.T), "transpose"),
    "a spectrum used twice": (lambda x: ((y := fft.rfft(x)) / 2, y[:, :2]), "slice"),
    "a spectrum that is returned": (lambda x: (y := fft.rfft(x), y.conj()), "negate"),
    "a spectrum written twice": (lambda x: fft.rfft(x) * fft.rfft(x).conj(), "negate"),
}


def assert_one_call(function, x):
    """Asserts that XLA is left nothing to do, and that without fusion one call does it all.

    The conjugation of a complex result stays XLA's, since it decides the signs of zeros. So does
    any padding after it.
    """
    fused, unfused = operations(function, x), unfused_operations(function, x)
    for counts in (fused, unfused):
        if counts["negate"] and jax.tree.leaves(jax.eval_shape(function, x))[0].dtype.kind == "c":
            counts -= Counter(["real", "imag", "negate", "complex", "pad"])
    assert unfused in ({"jaxops_fft": 1}, {"jaxops_dct": 1})
    assert fused.total() - fused["reshape"] == native_transforms(fused) > 0


@pytest.mark.parametrize(("function", "type"), FOLDED.values(), ids=FOLDED)
def test_one_call_does_it_all_forwards_and_backwards(function, type):
    (x,) = inputs(type)
    backwards, cotangent = pull_back(function, x)
    assert_one_call(jaxops.accelerate(function), x)
    assert_one_call(jaxops.accelerate(backwards), cotangent)
    assert_same_program(lambda x, y: (function(x), backwards(y)), x, cotangent)
    outside, _ = pull_back(jaxops.accelerate(function), x)
    assert_one_call(outside, cotangent)
    assert_same_program(backwards, cotangent, accelerated=outside)


@pytest.mark.parametrize(("function", "step"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_near_misses(function, step):
    (x,) = inputs("8 8 f8")
    counts = unfused_operations(jaxops.accelerate(function), x)
    assert (counts["jaxops_fft"], counts["fft"]) == (1, 0)
    assert counts[step]
    assert_same_program(function, x)
    with environment(JAXOPS_DISABLE="fusion"):
        assert_same_program(lambda x: function(x), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: fft.ifft(fft.fft(x, axis=0), axis=0),
        lambda x: fft.ifft(fft.fft(x, axis=0), axis=1),
        lambda x: fft.fft(fft.fft(x, axis=0).real, axis=1),
        lambda x: fft.irfft(fft.ihfft(x.real, axis=0), axis=1),
        lambda x: (y := fft.fft(x, axis=0), fft.fft(y, axis=1)),
        lambda x: (fft.fft(x, axis=0), fft.ifft(x, axis=0)),
        lambda x: cosines.dct(cosines.idct(x.real, axis=0), axis=1),
        lambda x: fft.rfft(cosines.idct(x.real, axis=0) * 3.0, axis=0),
    ],
)
def test_transforms_that_cannot_be_joined_still_lose_their_transposes(function):
    (x,) = inputs("6 4 c16")
    counts = operations(jaxops.accelerate(function), x)
    assert (counts["jaxops_fft"] + counts["jaxops_dct"], counts["transpose"]) == (2, 0)
    assert_same_program(function, x)


@pytest.mark.parametrize("library", [jnp, jaxops])
def test_transposes_cancel_across_factors_that_stay_on_their_sides(library):
    def function(x):
        y = fft.rfft(library.matrix_transpose(x) / 8) * 1e-300
        return library.matrix_transpose(y), 2.0 * fft.ifft(y * 3j).T

    def only_first(x):
        return function(x)[0]

    x = abs(*inputs("8 6 f8")) * 5e307
    assert operations(jaxops.accelerate(only_first), x)["transpose"] == 0
    assert_same_program(function, x)


@pytest.mark.parametrize("step", [jnp.transpose, jnp.conj, lambda y: y[:, :3]])
def test_a_step_after_a_weighted_half_spectrum_is_not_lost(step):
    def function(y):
        (half,) = jax.linear_transpose(partial(jaxops.fft.irfft, n=10), np.ones((6, 6), "c16"))(y)
        return fft.ifft(step(half), axis=0)

    assert_same_program(function, *inputs("6 10 f8"))


def test_seven_axes_back():
    function, (x,) = partial(fft.irfftn, norm="ortho"), inputs("2 3 2 2 3 2 4 c16")
    backwards, cotangent = pull_back(function, x)
    assert_one_call(jaxops.accelerate(function), x)
    assert_same_program(lambda x, y: (function(x), backwards(y)), x, cotangent)


def test_transposes_that_do_not_cancel_become_one():
    def function(x):
        return fft.fft(x.transpose(1, 2, 0)).transpose(1, 0, 2)

    (x,) = inputs("6 4 3 c16")
    assert operations(jaxops.accelerate(function), x) == {"jaxops_fft": 1, "transpose": 1}
    assert_same_program(function, x)


def test_constants_are_followed_through_loops_and_calls():
    @jax.jit
    def step(x, _):
        return jnp.sin(
            fft.irfft(fft.rfft(x, axis=0, norm="ortho") ** 2, axis=0, norm="ortho")
        ), None

    gradient = jax.grad(lambda x: lax.scan(step, x, length=3)[0].sum())
    (x,) = inputs("8 3 f8")
    counts = operations(jaxops.accelerate(gradient), x / 4)
    assert native_transforms(counts) and not counts["fft"] + counts["transpose"]
    assert_same_program(gradient, x / 16 + 0.3, slack=100)


def test_a_carry_is_no_constant():
    def function(x):
        def step(carry, factor):
            y, scale = carry
            return (fft.fft(fft.ifft(y * scale) * factor), scale + 1), None

        return lax.scan(step, (x, np.complex128(2)), np.complex128([1, 2, 3]))[0][0]

    assert_same_program(function, *inputs("8 c16"))


def test_a_dct_with_one_constant_changed_is_only_an_fft():
    (x,) = inputs("3 8 f8")
    traced = jax.make_jaxpr(cosines.dct)(x)
    literals = [y for eqn in traced.eqns for y in eqn.invars if getattr(y, "val", 0) == 2]

    def altered(x):
        return jax.core.eval_jaxpr(traced.jaxpr, traced.consts, x)[0]

    assert_one_call(jaxops.accelerate(lambda x: altered(x)), x)
    literals[-1].val = np.asarray(2.001, literals[-1].aval.dtype)
    assert operations(jaxops.accelerate(altered), x)["jaxops_dct"] == 0
    assert_same_program(altered, x)


def test_half_spectra_that_are_not_hermitian_give_numpys_values():
    (x,) = inputs("2048 513 c8")
    assert_same_program(fft.irfft, x, slack=2)

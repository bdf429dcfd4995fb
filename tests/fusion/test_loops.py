"""Loops: iterations whose kernels meet, and slices that kernels reach in place."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support.rewriting import assert_same_program, dumped, environment, inputs, operations

import jaxops

fft = jnp.fft


def step(u, k):
    u = fft.ifft2(k * fft.fft2(u)) / 2
    return u * jnp.exp(0.1j * abs(u))


def kernels(function, *arguments):
    return operations(jaxops.accelerate(function), *arguments)["jaxops_fused"]


def repeated(count, step=step):
    return lambda u, k: lax.fori_loop(0, count, lambda _, u: step(u, k), u)


@pytest.mark.parametrize(("count", "expected"), [(0, 0), (1, 3), (2, 5), (12, 9), (13, 9 + 3)])
def test_the_last_kernel_joins_the_next_one(count, expected):
    arguments = inputs("64 48 c16", "48 c16")
    assert kernels(repeated(count), *arguments) == expected
    assert_same_program(repeated(count), *arguments, slack=200)


def test_literals_keep_their_dtypes():
    def function(u, k):
        return lax.scan(lambda c, _: ((step(c[0], k), 2.0), (c[1], 1j)), (u, 1.0), length=4)

    with jax.enable_x64(False):
        assert_same_program(function, *inputs("64 48 c8", "48 c8"))


def test_the_report_shows_the_kernels_that_run():
    rows = jaxops.explain(repeated(8))(*inputs("64 48 c16", "48 c16")).rows
    reasons = [row.reason for row in rows if row.action == "fused"]
    assert len(reasons) == 9
    assert all(reason.endswith("4 iterations at a time") for reason in reasons)


def test_a_loop_that_would_gain_nothing_stays_as_it_is():
    function = repeated(8, lambda u, k: step(u, k).cumsum(0) * 0.1)
    assert kernels(function, *inputs("64 48 c16", "48 c16")) == 3


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [6, 7])
def test_slices_keep_their_order(length, reverse):
    def function(u, ks):
        def body(carry, k):
            u, previous, count = carry
            return (step(u, k) + previous * count / 9, u, count + 1), (u[0].real, k.sum(), 1.5)

        return lax.scan(body, (u, u, 0.0), ks, reverse=reverse)

    arguments = inputs("64 48 c16", f"{length} 48 c16")
    assert kernels(function, *arguments) == (7 if length == 6 else 7 + 3)
    assert_same_program(function, *arguments)


@pytest.mark.parametrize(
    "outside",
    [
        lambda f: lambda u, k: jax.vmap(f, (0, None))(jnp.stack([u, 1j * u]), k),
        lambda f: lambda u, k: jax.vmap(f, (None, 1))(u, jnp.stack([k, 2 * k], 1)),
        lambda f: jax.grad(lambda u, k: f(u, k).real.sum(), 1),
        lambda f: lambda u, k: lax.map(lambda k: f(u, k), jnp.stack([k, -k])),
        jaxops.accelerate,
        jax.checkpoint,
    ],
)
def test_transformations_from_outside(outside):
    fast = outside(jaxops.accelerate(repeated(5)))
    assert_same_program(
        outside(repeated(5)), *inputs("64 48 c16", "48 c16"), accelerated=fast, slack=200
    )


def schedules(function, *arguments):
    return "".join(dumped(function, *arguments, files="*schedule.txt"))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("has_x64", [False, True])
def test_kernels_reach_large_slices_in_place(reverse, has_x64, every_kernel_set):
    def function(u, screens, gains):
        def body(u, slices):
            screen, gain = slices
            spectrum = fft.fft2(u * screen)
            u = fft.ifft2(spectrum * 0.5) * gain
            return u, (abs(u), u.sum(), spectrum, u, spectrum[0].cumsum(), screen)

        return lax.scan(body, u, (screens, gains), reverse=reverse)

    # The slices have an odd number of elements, so every other one is barely aligned.
    arguments = inputs("99 105 c8", "5 99 105 f4", "5 f4")
    with jax.enable_x64(has_x64):
        assert schedules(function, *arguments).count("lies in") >= 4
        for _ in every_kernel_set():
            assert_same_program(function, *arguments)


@pytest.mark.parametrize("outside", [False, True])
def test_a_gradient_keeps_its_residuals_in_place(outside):
    def loss(u, ks):
        return (abs(lax.scan(lambda u, k: (step(u, k), None), u, ks)[0]) ** 4).mean()

    arguments, gradient = inputs("64 48 c16", "4 64 48 c16"), jax.grad(loss, (0, 1))
    fast = jax.grad(jaxops.accelerate(loss), (0, 1)) if outside else None
    assert schedules(gradient, *arguments).count("lies in") >= 6
    assert_same_program(gradient, *arguments, accelerated=fast, slack=200)


@pytest.mark.parametrize("dtype", ["i4", "i8", "u1"])
def test_an_index_outside_its_stack_is_clamped(dtype):
    def function(x, indices):
        def body(i, y):
            row = lax.dynamic_index_in_dim(x, indices[i], allow_negative_indices=False)
            row = fft.fft(row * row)
            return lax.dynamic_update_index_in_dim(
                y, row, indices[i], 0, allow_negative_indices=False
            )

        return lax.fori_loop(0, len(indices), body, 2 * x)

    arguments = *inputs("4 64 96 c8"), np.array([-3, 2, 100]).astype(dtype)
    assert schedules(function, *arguments).count("lies in") == (1 if dtype == "u1" else 2)
    assert_same_program(function, *arguments)


def test_a_stack_that_is_read_and_written_is_left_to_xla():
    def function(x):
        def body(i, x):
            return lax.dynamic_update_index_in_dim(x, fft.fft(x[i - 1] * x[i]), i, 0)

        return lax.fori_loop(1, len(x), body, x)

    assert "lies in" not in schedules(function, *inputs("4 64 96 c16"))
    assert_same_program(function, *inputs("4 64 96 c16"))


def normalised(u, k):
    u = fft.ifft2(k * fft.fft2(u))
    return u / jnp.sqrt((abs(u) ** 2).mean())


def test_a_last_step_joins_the_next_iteration():
    arguments = inputs("256 384 c16", "384 c16")
    rows = jaxops.explain(repeated(9, normalised))(*arguments).rows
    assert any(row.reason.endswith("iterations at a time") for row in rows)
    assert_same_program(repeated(9, normalised), *arguments, slack=200)


@pytest.mark.parametrize(
    "step",
    [
        lambda u, k: u + fft.ifft2(k * fft.fft2(u - u.mean())) / 9,
        lambda u, k: fft.ifft((y := fft.fft(u * k, axis=0)) * y.real.cumsum(0).max(), norm="ortho"),
        lambda u, k: fft.ifft2(k * fft.fft2(jnp.roll(u, 1, 0))),
    ],
)
def test_a_carry_is_not_copied(step):
    arguments = inputs("256 256 c8", "256 c8")
    with environment(JAXOPS_DISABLE="unroll_loops"):
        text = jax.jit(jaxops.accelerate(repeated(9, step))).lower(*arguments).compile().as_text()
    # The one copy is that of the caller's argument.
    assert len(re.findall(r"c64\[256,256\]\S* copy\(", text)) <= 1


def test_a_carry_with_an_axis_of_size_1_is_not_copied():
    def function(u, k):
        def heavy_ball(_, state):
            velocity = state[1] / 2 - fft.irfft2(k * fft.rfft2(state[0]))
            return state[0] + velocity, velocity

        return lax.fori_loop(0, 8, heavy_ball, (u, u * u))

    arguments = inputs("1 3 256 256 f4", "129 f4")
    text = jax.jit(jaxops.accelerate(function)).lower(*arguments).compile().as_text()
    assert not re.search(r"f32\[3,256,256\]\S* (copy|fusion)\(", text)
    assert_same_program(function, *arguments, slack=200)

"""Each pass on a small program, by the IR that it dumps."""

import re
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.signal import istft
from support.rewriting import assert_same_program, dumped, environment, inputs

import jaxops

fft = jnp.fft


def abstract(text):
    *shape, dtype = text.split()
    return jax.ShapeDtypeStruct(tuple(map(int, shape)), dtype)


def ir_after(name, function, *types, platform="cpu"):
    """Returns the IR after the last run of that pass, without its source lines."""
    text = dumped(function, *map(abstract, types), files=f"*-{name}.txt", platform=platform)[-1]
    return re.sub(r"  # \S+:\d+$|\S+:\d+; ", "", text, flags=re.M).strip()


def assert_ir(actual, expected):
    assert actual == textwrap.dedent(expected).strip()


def operations_in(text):
    return re.findall(r" = ([\w.]+)", text)


def test_import_makes_an_index_map_of_all_movement():
    def function(x, k):
        frames = x[:, jnp.arange(0, 24, 8)[:, None] + jnp.arange(16)]
        return fft.fft(jnp.roll(frames, 3, 2)[::-1] * k)

    assert_ir(
        ir_after("import", function, "2 32 c8", "16 c8"),
        """
        %0: c64[2,32] = input
        %1: c64[16] = input
        %2: c64[2,3,16] = strided(%0) [i0, (0:24:8)[i1] + (0:16)[i2]]
        %3: c64[2,3,16] = select(%2) [(1:-1:-1)[i0], i1, (13:16 0:13)[i2]]
        %4: c64[2,3,16] = broadcast(%1) [i2]
        %5: c64[2,3,16] = mul(%3, %4)
        %6: c64[2,3,16] = fft(%5) axes=2 lengths=16
        return %6
        """,
    )


@pytest.mark.parametrize(
    "step",
    [
        lambda y: jnp.pad(y, ((0, 0), (1, 2)), "edge"),
        lambda y: jnp.stack([a * a for a in jnp.unstack(y)]),
    ],
    ids=["edge padding", "stacks"],
)
def test_movement_and_its_gradient_do_not_end_a_cluster(step):
    gradient = jax.grad(lambda x: (step(fft.irfft(fft.rfft(x) ** 2)) ** 2).sum())
    (text,) = dumped(gradient, abstract("3 16 f4"), files="*-import.txt")
    assert "xla." not in text
    assert_same_program(gradient, *inputs("3 16 f4"))


def test_transposes_that_cancel_go():
    assert_ir(
        ir_after("cancel_transposes", lambda x: fft.fft(x, 12, axis=0), "8 4 c8"),
        """
        %0: c64[8,4] = input
        %1: c64[12,4] = select(%0) [(0:8 zeros(4))[i0], i1]
        %2: c64[12,4] = fft(%1) axes=0 lengths=12
        return %2
        """,
    )


def test_transposes_that_do_not_cancel_become_one():
    text = ir_after("cancel_transposes", lambda x: fft.fft(x.mT).swapaxes(0, 1), "2 8 4 c8")
    assert operations_in(text) == ["input", "fft", "transpose"]


def test_transposes_stay_if_the_transform_has_another_user():
    text = ir_after("cancel_transposes", lambda x: ((y := fft.fft(x.T)), y.T), "8 4 c8")
    assert operations_in(text) == ["input", "transpose", "fft", "transpose"]


def test_norms_casts_conjugations_and_transforms_fold():
    def function(x):
        return fft.fft(fft.ifft(x, axis=0, norm="forward").conj(), norm="ortho").real

    assert_ir(
        ir_after("fold_neighbours", function, "8 4 f4"),
        """
        %0: f32[8,4] = input
        %1: f32[8,4] = ifft(%0) axes=0,1 lengths=8,4 scale=0.5
        return %1
        """,
    )


def test_the_users_factor_does_not_fold():
    text = ir_after("fold_neighbours", lambda x: fft.irfft(x) * 0.125, "9 c8")
    assert operations_in(text) == ["input", "irfft", "constant", "mul"]


def test_padding_along_a_batch_axis_moves_behind_the_transform():
    assert_ir(
        ir_after("absorb_padding", lambda x: fft.fft(jnp.pad(x, 2)), "4 12 c8"),
        """
        %0: c64[4,12] = input
        %1: c64[4,16] = fft(%0) axes=1 lengths=16 before1=(zeros(2) 0:12 zeros(2))
        %2: c64[8,16] = select(%1) [(zeros(2) 0:4 zeros(2))[i0], i1]
        return %2
        """,
    )


def test_a_crop_moves_through_steps_and_along_a_batch_axis_ahead_of_the_transform():
    assert_ir(
        ir_after("absorb_cropping", lambda x: abs(fft.fft(x))[1:3, 4:], "4 16 c8"),
        """
        %0: c64[4,16] = input
        %1: c64[2,16] = select(%0) [(1:3)[i0], i1]
        %2: c64[2,12] = fft(%1) axes=1 lengths=16 after1=(4:16)
        %3: f32[2,12] = abs(%2)
        return %3
        """,
    )


def test_a_crop_moves_through_a_transpose():
    assert_ir(
        ir_after("absorb_cropping", lambda x: fft.fft(x).T[:4, :2], "3 8 c8"),
        """
        %0: c64[3,8] = input
        %1: c64[2,8] = select(%0) [(0:2)[i0], i1]
        %2: c64[2,4] = fft(%1) axes=1 lengths=8 after1=(0:4)
        %3: c64[4,2] = transpose(%2) [i1, i0]
        return %3
        """,
    )


def test_a_scatter_at_distinct_constant_indices_is_a_gather_into_a_padded_box():
    def function(x):
        return fft.fft(jnp.zeros(64, "c8").at[np.arange(20) ** 3 % 47 + 5].set(x))

    text = ir_after("absorb_padding", function, "20 c8")
    assert "gather(" in text and "scatter" not in text
    assert re.search(r"fft\S+ axes=0 lengths=64 before0=\(zeros\(5\)", text)


def test_the_shifted_rows_of_jaxs_istft_are_an_overlap_add_with_its_crop():
    text = ir_after("recognise_overlap_adds", lambda z: istft(z, nperseg=32)[1], "4 17 9 c8")
    assert re.search(r"f32\[4,128\] = overlap_add\S+ axes=1,2 hop=16 lead=16", text)


def convolved(x, taps):
    length = x.shape[-1] + taps.shape[-1] - 1
    return fft.irfft(fft.rfft(x, length) * fft.rfft(taps, length), length)


def test_a_linear_convolution_takes_a_fast_length():
    assert_ir(
        ir_after("resize_convolutions", convolved, "4 1000 f4", "4 20 f4"),
        """
        %0: f32[4,1000] = input
        %1: f32[4,20] = input
        %2: c64[4,513] = rfft(%0) axes=1 lengths=1024 before1=(0:1000 zeros(24))
        %3: c64[4,513] = rfft(%1) axes=1 lengths=1024 before1=(0:20 zeros(1004))
        %4: c64[4,513] = mul(%2, %3)
        %5: f32[4,1019] = irfft(%4) axes=1 lengths=1024 scale=0.000976562 after1=(0:1019)
        return %5
        """,
    )


def test_a_long_convolution_with_a_short_filter_runs_in_blocks():
    text = ir_after("block_convolutions", convolved, "4 50000 f4", "4 20 f4")
    assert operations_in(text) == ["input", "input", "xla.jaxops_convolve"]


def test_few_bins_of_a_padded_line_come_from_a_short_chirp():
    text = ir_after("decompose_chirps", lambda x: fft.fft(x * x, 8192)[:, :100], "4 100 c8")
    assert re.findall(r"lengths=(\d+)", text) == ["208", "208"]


@pytest.mark.parametrize(("step", "is_decomposed"), [(abs, True), (jnp.cumsum, False)])
def test_an_stft_is_decomposed_if_a_step_follows(step, is_decomposed):
    text = ir_after("decompose_stfts", lambda y: step(jaxops.signal.stft(y, n_fft=16)), "99 f4")
    assert ("rfft" in operations_in(text)) == is_decomposed
    assert ("xla.jaxops_stft" in operations_in(text)) != is_decomposed


def test_equal_transforms_merge():
    text = ir_after("merge_duplicates", lambda x: fft.fft(x) * fft.fft(x.T, axis=0).T, "4 16 c8")
    assert operations_in(text) == ["input", "fft", "mul"]


def test_a_value_that_is_compared_with_its_maximum_is_stored():
    def function(x):
        y = fft.irfft(x) + 1
        return y == y.max()

    text = ir_after("keep_extremes_exact", function, "4 9 c8")
    assert "%4: f32[4,16] = stored(%3)" in text
    assert "amax(%4)" in text and "eq(%4, " in text


@pytest.mark.parametrize("exponent", [2, 2.0])
@pytest.mark.parametrize("transformed", [lambda f: f, jax.grad])
def test_a_squared_magnitude_takes_no_root_or_division(exponent, transformed):
    function = transformed(lambda x: (abs(fft.rfft(x)) ** exponent).sum())
    found = set(operations_in(ir_after("simplify_magnitudes", function, "4 16 f4")))
    assert {"real", "imag"} <= found
    assert found.isdisjoint({"abs", "div", "pow", "jaxops_direction"})


def test_a_real_factor_on_both_parts_is_one_node():
    def function(x, k):
        y = fft.fft(x)
        return lax.complex(y.real * k, y.imag * k)

    text = ir_after("join_real_factors", function, "4 16 c8", "4 16 f4")
    assert operations_in(text) == ["input", "input", "fft", "jaxops_mul"]


def test_a_sum_moves_ahead_of_a_transform_but_not_of_the_users_factor():
    def function(x, k):
        return fft.ifft(k * fft.fft(x)).sum(0, keepdims=True)

    assert_ir(
        ir_after("sum_before_transforms", function, "4 16 c8", "4 16 c8"),
        """
        %0: c64[4,16] = input
        %1: c64[4,16] = input
        %2: c64[4,16] = fft(%0) axes=1 lengths=16
        %3: c64[4,16] = mul(%1, %2)
        %4: c64[1,16] = sum(%3) axes=0
        %5: c64[1,16] = ifft(%4) axes=1 lengths=16 scale=0.0625
        return %5
        """,
    )


def test_real_data_runs_on_half_spectra_with_both_halves_of_the_filter():
    def function(x, k):
        return fft.ifft(k * fft.fft(x)).real

    assert_ir(
        ir_after("halve_spectra", function, "64 256 f4", "256 c8"),
        """
        %0: f32[64,256] = input
        %1: c64[256] = input
        %2: c64[129] = select(%1) [(0:129)[i0]]
        %3: c64[64,129] = broadcast(%2) [i1]
        %4: c64[64,129] = rfft(%0) axes=1 lengths=256
        %5: c64[64,129] = mul(%3, %4)
        %6: c64[129] = select(%1) [(0:1 255:127:-1)[i0]]
        %7: c64[64,129] = broadcast(%6) [i1]
        %8: c64[64,129] = conj(%4)
        %9: c64[64,129] = mul(%7, %8)
        %10: c64[64,129] = conj(%9)
        %11: c64[64,129] = add(%5, %10)
        %12: f32[64,256] = irfft(%11) axes=1 lengths=256 scale=0.00195312
        return %12
        """,
    )


def test_a_transform_that_cannot_fuse_is_one_call_between_its_other_selections():
    def function(x):
        return fft.fft(x[::-1], 10**8)[1:]

    assert_ir(
        ir_after("leave_unfusable_transforms", function, "9 c8", platform="cuda"),
        """
        %0: c64[9] = input
        %1: c64[9] = select(%0) [(8:-1:-1)[i0]]
        %2: c64[100000000] = call.fft(%1) axes=0 lengths=100000000  # unfused: lines of 100000000 points would not stay on the chip
        %3: c64[99999999] = select(%2) [(1:100000000)[i0]]
        return %3
        """,  # noqa: E501
    )


def test_a_short_transform_is_a_plain_call():
    text = ir_after("leave_slow_transforms", lambda x: fft.fft(x * x), "9 4 c8")
    assert "call.fft(%1) axes=1 lengths=4  # unfused: length 4 is too short" in text


@pytest.mark.parametrize(
    ("weights", "product"), [("40 c8", ["mul", "sum"]), ("30 40 c8", ["xla.dot_general"])]
)
def test_only_a_product_with_a_vector_or_a_small_matrix_is_expanded(weights, product):
    text = ir_after("expand_products", lambda x, w: w @ fft.fft(x) ** 2, "40 64 c8", weights)
    assert [x for x in operations_in(text) if x in ("mul", "sum", "xla.dot_general")] == product


def test_components_that_are_mixed_become_arrays_of_their_own():
    text = ir_after("unroll_components", lambda x: (y := fft.fft(x))[0] * y[1], "2 40 64 c8")
    assert operations_in(text) == ["input", *["select", "fft", "reshape"] * 2, "mul"]


def test_a_reshape_moves_behind_a_transforms_steps():
    text = ir_after("move_layout_changes", lambda x: fft.fft(x).reshape(2, 20, 64) ** 2, "40 64 c8")
    assert operations_in(text) == ["input", "fft", "integer_pow", "reshape"]


def test_a_real_factor_is_cast_after_its_broadcast():
    def function(x, k):
        return lax.mul(fft.fft(x), jnp.broadcast_to(k.astype("c8"), x.shape))

    text = ir_after("cast_after_broadcasts", function, "40 64 c8", "64 f4")
    assert operations_in(text)[2:] == ["fft", "broadcast", "convert_element_type", "mul"]


@pytest.mark.parametrize(("axis", "sums"), [(1, ["line.sum"]), (0, ["serial.sum", "sum"])])
def test_a_kernel_sums_its_line_or_accumulates_partial_sums(axis, sums):
    text = ir_after("grouping", lambda x: (abs(fft.fft(x)) ** 2).sum(axis), "256 256 c8")
    assert [x for x in operations_in(text) if x.endswith("sum")] == sums


def test_unit_axes_go():
    assert_ir(
        ir_after("drop_unit_axes", lambda x: fft.ifft(fft.fft(x)[:, None] ** 2), "3 1 8 c8"),
        """
        %0: c64[3,1,8] = input
        %1: c64[3,8] = reshape(%0) [i0, 0, i1]
        %2: c64[3,8] = fft(%1) axes=1 lengths=8
        %3: c64[3,8] = integer_pow(%2)
        %4: c64[3,8] = ifft(%3) axes=1 lengths=8 scale=0.125
        %5: c64[3,1,1,8] = reshape(%4) [i0, i3]
        return %5
        """,
    )


def test_a_batch_of_one_is_planned_like_no_batch():
    def function(x):
        return fft.rfft(sum(jnp.roll(x, shift, -2) for shift in range(-2, 3)))

    texts = (ir_after("leave_slow_steps", function, f"{batch}64 64 f4") for batch in ("", "1 "))
    assert ["XLA runs it faster" in text for text in texts] == [True, True]


@pytest.mark.parametrize(
    ("axes", "platforms"), [((1, 0, 2), []), ((0, 2, 1), ["cuda"]), ((2, 0, 1), ["cpu", "cuda"])]
)
@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_a_transpose_that_would_scatter_a_kernels_loads_is_left_to_xla(axes, platforms, platform):
    def function(x):
        return fft.fft(x.transpose(axes))

    text = ir_after("leave_slow_transposes", function, "8 8 8 c8", platform=platform)
    assert ("unfused: it moves the last axis" in text) == (platform in platforms)


def test_a_long_line_becomes_two_short_ones():
    with environment(JAXOPS_MAX_LINE=16, JAXOPS_DISABLE="leave_slow_transforms"):
        text = ir_after("split_long_lines", lambda x: fft.fft(x * x), "96 c8")
    assert re.findall(r"c64\[(\S+)\] = fft\S+ (.*)", text) == [
        ("8,12", "axes=0 lengths=8"),
        ("12,8", "axes=0 lengths=12"),
    ]
    assert "c64[8,12] = mul(%1, %1)" in text


@pytest.mark.parametrize(("platform", "left"), [("cpu", 40), ("cuda", 0)])
def test_a_long_chain_of_real_steps_is_left_to_xla_on_the_cpu(platform, left):
    def function(x):
        for _ in range(20):
            x = x * x + 0.25
        return fft.rfft(x)

    text = ir_after("leave_slow_steps", function, "1000 512 f4", platform=platform)
    assert text.count("unfused: XLA runs it faster") == left


def test_a_loop_is_unrolled_and_scheduled_once():
    def function(x):
        return lax.fori_loop(0, 3, lambda _, x: fft.ifft(fft.fft(x) ** 2), x)

    text = ir_after("unroll_loops", function, "4 16 c8")
    assert operations_in(text).count("ifft") == 3
    assert len(dumped(function, abstract("4 16 c8"), files="*-schedule.txt")) == 1


def test_a_loop_whose_kernels_would_not_meet_is_not_unrolled():
    def step(_, x):
        y = fft.ifft(fft.fft(x) ** 2)
        return y.cumsum(0)

    def function(x):
        return lax.fori_loop(0, 3, step, x)

    assert not dumped(function, abstract("4 16 c8"), files="*-unroll_loops.txt")

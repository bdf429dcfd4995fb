"""What becomes a kernel, what each one reads and writes, and what is left alone."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_close, compiled_text, on_cpu_devices, random_values
from support.rewriting import assert_same_program, dumped, inputs, operations, plain_result

import jaxops
from jaxops._core import native

fft = jnp.fft
ON_CPU = jax.default_backend() == "cpu"
LONG = 80000 if ON_CPU else 16000  # Several workers share such a line, or it fills a block.


def rows(function, *arguments, action="fused"):
    report = jaxops.explain(function)(*arguments)
    return [row for row in report.rows if row.action == action]


def lowered(function, *arguments):
    return operations(jaxops.accelerate(function), *arguments)


def velocities(w, k):
    spectrum = fft.rfft2(w)
    return fft.rfft2(fft.irfft2(1j * k * spectrum) * fft.irfft2(spectrum / k))


def shifted(x):
    return abs(fft.fftshift(fft.fft2(fft.ifftshift(jnp.pad(x, 16)))))[24:-24, 24:-24]


def framed(x):
    return abs(fft.rfft(x[:, np.arange(0, 200, 16)[:, None] + np.arange(64)]))


# Each with its inputs and its number of kernels. XLA is left nothing to do.
WHOLLY_FUSED = {
    "a filter": (lambda u, k: fft.ifft2(k * fft.fft2(u * u)), ["64 48 c8", "64 48 c8"], 3),
    "a filter of volumes": (
        lambda u, k: fft.irfftn(k * fft.rfftn(u)) + u,
        ["48 40 64 f8", "48 1 33 c16"],
        3,
    ),
    "one line that feeds several": (velocities, ["64 64 f4", "64 33 c8"], 4),
    "jaxops' own transforms": (
        lambda u, k: jaxops.fft.ifft(k * jaxops.fft.fft(u, axis=0), axis=0),
        ["60 20 c8", "60 1 c8"],
        1,
    ),
    "padding, shifts and a crop": (shifted, ["32 48 c8"], 2),
    "half precision": (
        lambda u, g: (
            fft.irfft(fft.rfft((u * g).astype("f4"), 128) * 1j)[:, :64].astype(u.dtype) * g
        ),
        ["20 64 bfloat16", "20 64 bfloat16"],
        1,
    ),
    "a mean of zero": (
        lambda u, k: fft.irfft2((fft.rfft2(u) / k).at[0, 0].set(0)),
        ["256 256 f4", "256 129 c8"],
        3,
    ),
    "axes of size 1": (
        lambda u, k: fft.irfft(fft.rfft(u)[:, None] * k).sum(1) * u,
        ["20 64 f4", "1 1 33 c8"],
        1,
    ),
    "frames": (framed, ["3 300 f4"], 1),
    "a stack": (lambda u: jnp.stack([fft.ifft(u * u), fft.ifft(u + 1j)]), ["20 64 c8"], 1),
    "a long line": (
        lambda u, k: fft.irfft(fft.rfft(u) * k) * u,
        [f"{LONG} f4", f"{LONG // 2 + 1} c8"],
        1,
    ),
}


@pytest.mark.parametrize("name", WHOLLY_FUSED)
def test_programs_are_kernels_alone(name, every_kernel_set):
    function, types, kernels = WHOLLY_FUSED[name]
    arguments = inputs(*types)
    counts = lowered(function, *arguments)
    assert set(counts) <= {"jaxops_fused", "jaxops_fft", "reshape"}
    assert counts["jaxops_fused"] == len(rows(function, *arguments))
    # A GPU takes a small plane through several of those kernels in one call.
    assert counts["jaxops_fused"] + counts["jaxops_fft"] in (kernels, kernels if ON_CPU else 1)
    fast, expected = jax.jit(jaxops.accelerate(function)), plain_result(function, *arguments)
    for kernel_set in every_kernel_set():
        assert_close(fast(*arguments), np.asarray(expected), kernel_set, slack=20)


@pytest.mark.usefixtures("unchained")
def test_lines_of_padding_and_cropped_lines_are_not_transformed():
    def low_modes(x, w):
        spectrum = fft.rfft2(x)
        low, high = spectrum[:4, :6] * w, spectrum[-4:, :6] * w
        return fft.irfft2(jnp.zeros_like(spectrum).at[:4, :6].set(low).at[-4:, :6].set(high))

    arguments = inputs("64 64 f4", "4 6 c8")
    for function in (low_modes, jax.grad(lambda x, w: (low_modes(x, w) ** 2).sum())):
        columns = [
            row.shape for row in rows(function, *arguments) if "fft along axis 0" in row.reason
        ]
        assert columns and set(columns) == {(64, 6)}
        assert_same_program(function, *arguments)
    assert [row.shape for row in rows(shifted, *inputs("32 48 c8"))] == [(64, 48), (16, 80)]


def test_cropped_points_are_not_stored():
    fast = jax.jit(jaxops.accelerate(lambda x: abs(fft.rfft2(x)[2:6, 3:9])))
    (x,) = inputs("512 512 f4")
    assert fast.lower(x).compile().memory_analysis().temp_size_in_bytes < x.nbytes / 10


def test_zeros_that_are_not_padding_keep_their_signs_and_nans():
    def function(x, scale):
        padded = -jnp.pad(x, ((0, 8), (0, 0)))
        return 1 / padded, fft.fft2(padded), fft.fft2(jnp.pad(x, 4) * scale)

    reciprocal, _, spectrum = jax.jit(jaxops.accelerate(function))(jnp.ones((56, 56)), jnp.inf)
    assert (reciprocal[56:] == -np.inf).all()
    assert np.isnan(spectrum).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda z: fft.fft(z).at[0].apply(jnp.negative),
        lambda z: fft.fft(jnp.pad(z, (0, 32)).at[40:50].apply(jnp.cos)),
        lambda z: fft.fft(z).at[3:5].add(1).at[7].multiply(0),
        lambda z: lax.convert_element_type(fft.fft(z) * 0 + 1j, bool) * z,
    ],
)
@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_near_misses(function):
    (z,) = inputs("32 c16")
    assert_same_program(lambda z: function(z) + z[0], z)


def test_double_precision_within_a_program_in_single():
    def function(x):
        with jax.enable_x64(True):
            return fft.irfft(fft.rfft(jnp.pad(x.astype("f8"), 2)) * 2j).sum(0) * 0.1

    with jax.enable_x64(False):
        assert_same_program(function, *inputs("4 28 f4"))


def test_a_kernel_overwrites_only_what_is_dead(monkeypatch):
    monkeypatch.setenv("JAXOPS_DISABLE", "unroll_loops")

    def loop(u, k):
        def step(u, _):
            return fft.ifft(k * fft.fft(u)) + u, None

        return lax.scan(step, u, length=3)[0]

    def reading_others(u, k):
        def step(u, _):
            return fft.ifft(k * fft.fft(u)) + u[::-1] + u.reshape(64, 40).reshape(40, 64), None

        return lax.scan(step, u, length=3)[0]

    def reading_behind(u, k):
        def step(u, _):
            return fft.ifft(k * fft.fft(u)) + jnp.roll(u, 1, 1), u.sum()

        return lax.scan(step, u, length=3)

    arguments = inputs("40 64 c8", "64 c8")
    for function, aliases in ((loop, 1), (reading_others, 0), (reading_behind, 0)):
        assert_same_program(function, *arguments)
        text = compiled_text(jaxops.accelerate(function), *arguments)
        assert len(re.findall(r"jaxops_fused.*output_to_operand_aliasing", text)) == aliases


@pytest.mark.parametrize("shape", [(131,), (3, 131), (200, 131), (LONG // 2 + 1,)])
def test_overlapping_vectors_in_place(shape, every_kernel_set):
    def function(v):
        return lax.fori_loop(0, 3, lambda _, v: v * 1j + fft.rfft(fft.irfft(v) ** 2), v)

    v = random_values(shape, "c16")
    fast, expected = jax.jit(jaxops.accelerate(function)), plain_result(function, v)
    for kernel_set in every_kernel_set():
        assert_close(fast(v), expected, kernel_set, slack=20)


@on_cpu_devices
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_single_short_lines(dtype, every_kernel_set):
    def function(xs):
        return [(fft.irfft(fft.rfft(x * x) * 1j), fft.ifft(abs(fft.fft(x + 1j)))) for x in xs]

    xs = [random_values((n,), dtype) for n in (16, 20, 48, 63, 64, 100, 128, 202, 256, 360)]
    fast, expected = jax.jit(jaxops.accelerate(function)), plain_result(function, xs)
    for kernel_set in every_kernel_set():
        for got, want in zip(*map(jax.tree.leaves, (fast(xs), expected)), strict=True):
            assert_close(got, want, f"{want.shape} on {kernel_set}", slack=4)


@on_cpu_devices
@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("shape", [(256, 17), (256, 34), (3, 256, 257)])
def test_columns_that_fill_no_lane_batch(shape, dtype, every_kernel_set):
    def function(u, k):
        def step(_, u):
            return fft.ifft(k * fft.fft(u, axis=-2), axis=-2) + u

        return lax.fori_loop(0, 3, step, u)

    arguments = random_values(shape, dtype), random_values(shape[-2:], dtype, 1)
    fast, expected = jax.jit(jaxops.accelerate(function)), plain_result(function, *arguments)
    for kernel_set in every_kernel_set():
        assert_close(fast(*arguments), expected, kernel_set, slack=6)


@on_cpu_devices
def test_every_coverage_point_is_reached():
    cpu = native.cpu_module()
    cpu.start_coverage()
    for function, shape in [
        *((lambda x: fft.fft(x * x), shape) for shape in [(65, 64), (2048,), (1 << 17,)]),
        (lambda x: lax.map(lambda x: abs(fft.fft2(x * x)).sum(1), x), (2, 25, 128, 256)),
    ]:
        jax.jit(jaxops.accelerate(function))(np.ones(shape, "c8")).block_until_ready()
    taken = {point for point in cpu.stop_coverage() if point.startswith("fused")}
    # Whether a last chunk is shared depends on the number of cores.
    assert taken - {"fused: workers share a chunk"} == {
        "fused: a chunk for each worker",
        "fused: a reduction along the line",
        "fused: a slice of a stack",
        "fused: a line in each lane",
        "fused: a line at a time",
        "fused: leftover lines alone",
        "fused: workers share a line",
    }


def step(u, k):
    return fft.irfft(k * fft.rfft(jnp.sin(u))) * u


@pytest.mark.parametrize(
    ("outside", "kernels"),
    [
        (lambda f: jax.vmap(f, (0, None)), 1),
        (lambda f: lambda u, k: jax.vmap(f, (None, 0))(u, jnp.stack([k, 2 * k])), 1),
        (jaxops.accelerate, 1),
        (jax.checkpoint, 1),
        (lambda f: jax.grad(lambda u, k: f(u, k).sum()), 2),
        (lambda f: jax.grad(lambda u, k: jax.jit(f)(u, k).sum()), 2),
        (lambda f: lambda u, k: jax.jvp(f, (u, k), (u, k)), 1),
    ],
)
def test_transformations_from_outside(outside, kernels):
    arguments = inputs("6 20 64 f8", "33 c16")
    fast = outside(jaxops.accelerate(step))
    counts = operations(fast, *arguments)
    assert (counts["jaxops_fused"], counts["jaxops_fft"], counts["fft"]) == (kernels, 0, 0)
    assert_same_program(outside(step), *arguments, accelerated=fast)


def test_vmap_leaves_alone_what_does_not_depend_on_the_mapped_axis():
    def function(u, k):
        return step(u, k), fft.fft(k * k)

    u, k = inputs("6 64 f8", "33 c16")
    actual, expected = (
        jax.jit(jax.vmap(f, (0, None), (0, None)))(u, k)
        for f in (jaxops.accelerate(function), function)
    )
    jax.tree.map(lambda x, y: assert_close(x, np.asarray(y), slack=20), actual, expected)


def test_a_linear_cluster_transposes():
    u, k = inputs("20 64 c16", "64 c16")

    def linear(u):
        return fft.ifft(k * fft.fft(u))

    actual, expected = (
        jax.linear_transpose(f, u)(u)[0] for f in (jaxops.accelerate(linear), linear)
    )
    assert_close(actual, np.asarray(expected), slack=20)


def test_a_backward_pass_fuses():
    gradient = jax.grad(lambda u, k: (step(u, k) ** 2).sum())
    arguments = inputs("20 64 f4", "33 c8")
    assert lowered(gradient, *arguments)["jaxops_fused"] == 1
    assert_same_program(gradient, *arguments)


def test_a_backward_half_leaves_steps_on_many_residuals_to_xla():
    fast = jaxops.accelerate(lambda z, t: ((abs(fft.fft(z)) ** 2 - t) ** 2).sum())
    text = jax.jit(jax.grad(fast)).lower(*inputs("64 256 c8", "64 256 f4")).as_text()
    calls = re.findall(r"custom_call @jaxops_\w+\((.*?)\)", text)
    assert len(calls) == 2 and all(call.count("%") <= 2 for call in calls)


def test_accelerated_calls_fuse_with_each_other():
    def twice(step):
        return lambda u, k: step(step(u, k), k)

    arguments = inputs("20 64 f8", "33 c16")
    fast = jaxops.accelerate(twice(jaxops.accelerate(step)))
    assert operations(fast, *arguments)["jaxops_fused"] == 1
    assert_same_program(twice(step), *arguments, accelerated=fast)


def test_what_xla_computes_on_the_side_does_not_part_a_kernel():
    def function(u, k):
        spectrum = fft.fft(u * u)
        return fft.ifft(spectrum * lax.cond(k[0] > 0, jnp.sin, jnp.cos, k + 1))

    arguments = inputs("20 64 c8", "64 f4")
    assert len(rows(function, *arguments)) == 1
    assert_same_program(function, *arguments)


def test_an_unused_result_is_not_computed():
    fast = jaxops.accelerate(lambda u, k: (u + 1, step(u, k)))
    counts = operations(lambda u, k: fast(u, k)[0], *inputs("20 64 f4", "33 c8"))
    assert set(counts) == {"add"}


@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "u1", "i2", "i4", "i8", "bool"])
@pytest.mark.parametrize("name", ["rfft", "ifft2", "irfft"])
def test_narrow_input_is_read_as_it_is_outside_accelerate(name, dtype):
    x, function = (
        jnp.asarray(9 * abs(random_values((48, 65), "f4"))).astype(dtype),
        getattr(jaxops.fft, name),
    )
    assert set(operations(function, x)) <= {"jaxops_fused", "jaxops_fft", "reshape"}
    assert_close(
        function(x), np.asarray(function(x.astype("f8" if dtype == "i8" else "f4"))), slack=20
    )


def test_a_gpu_stores_one_array_for_an_activation_and_its_derivative():
    def loss(x, w):
        y = jax.nn.gelu(fft.irfft(fft.rfft(x)))
        return (fft.rfft(y @ w).real ** 2).sum()

    arguments = inputs("20 64 f8", "64 64 f8")
    assert_same_program(jax.grad(loss), *arguments)
    # The product needs the activation itself, and the backward pass what it is made from.
    (schedule,) = dumped(jax.grad(loss), *arguments, platform="cuda", files="*-schedule.txt")
    assert re.search(r"^(.*) = kernel", schedule, re.M)[1].count("%") == 2


def test_an_export_has_plain_calls():
    arguments = inputs("20 64 f4", "33 c8")
    export = jax.export.export(
        jax.jit(jaxops.accelerate(step)),
        disabled_checks=jaxops.export_safety_checks(),
    )
    exported = export(*arguments)
    assert set(re.findall(r"@(jaxops_\w+)\(.*backend_config", exported.mlir_module())) == {
        "jaxops_fft"
    }
    assert_close(exported.call(*arguments), plain_result(step, *arguments), slack=20)


def test_long_chains_and_stencils_make_programs_of_linear_size(fuse_all):
    def function(u):
        for _ in range(25):
            u = jnp.roll(u, 1) + jnp.roll(u, -3) * 0.5
        spectrum = fft.fft(u)
        for _ in range(25):
            spectrum = jnp.roll(spectrum, 2) - jnp.roll(spectrum, -1) * 0.5
        for _ in range(1200):
            spectrum = spectrum * 1j
        return spectrum

    (u,) = inputs("64 c16")
    assert len(jax.jit(jaxops.accelerate(function)).lower(u).as_text()) < 500_000
    assert_same_program(function, u)


def many_steps(x):
    for _ in range(20):
        x = x * x + 0.25
    return fft.rfft(x)


@pytest.mark.parametrize(
    ("function", "size", "reason"),
    [
        (lambda x: jaxops.fft.dct(1j * x), 64, "real data only"),
        (lambda x: fft.rfft(x * x), 4, "length 4 is too short"),
        (many_steps, 512, "XLA runs the steps beside it faster")
        if ON_CPU
        else (lambda x: fft.rfft(x * x), 1 << 15, "a split would save no pass"),
    ],
)
def test_the_report_says_why_it_did_not_fuse(function, size, reason):
    x = jax.ShapeDtypeStruct((1000, size), "f4")
    assert not lowered(function, x)["jaxops_fused"]
    (row,) = rows(function, x, action="unfused")
    assert reason in row.reason
    assert row.source.startswith(__file__)


@pytest.mark.usefixtures("unchained")
def test_the_report_describes_each_kernel():
    def function(u, k):
        return fft.ifft2(k * fft.fft2(u)).sum()

    assert [row.reason for row in rows(function, *inputs("64 48 c8", "48 c8"))] == [
        "fft along axis 1",
        "fft, ifft along axis 0; absorbs mul; 1 pass over memory in place of 3",
        "ifft along axis 1; absorbs sum; 1 pass over memory in place of 2; "
        "XLA runs the sum after it",
    ]


def test_a_kernel_with_too_many_buffers_is_split():
    def function(x):
        terms = [fft.fft(x) * (1 + i / 300) for i in range(300)]
        total = fft.ifft(sum(terms))
        return sum(total * term for term in terms)

    assert_same_program(function, *inputs("4 64 c16"))


def test_nested_rolls_before_a_split_line_make_no_graph_of_exponential_size(split_early):
    def size(levels):
        def function(x):
            for level in range(levels):
                x = x + jnp.roll(x, 2**level) + jnp.roll(x, -(2**level))
            return fft.fft(x)

        (text,) = dumped(function, *inputs("1024 c8"), files="*split_long_lines.txt")
        return len(text.splitlines())

    assert size(10) < 5 * size(5)

"""Tests the planner's choice of passes, for both devices. Planning needs no GPU."""

import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxops
from jaxops._core import native
from jaxops._fourier.fft_arguments import transform_of


def gpu_with(shared_bytes=227 << 10, l2_bytes=50 << 20):
    """Describes an H100, or a GPU that has less of something."""
    return native.cpu_module().Device(True, shared_bytes, l2_bytes, 528)


def plan(name, shape, platform="cuda", dtype=None, **arguments):
    dtype = dtype or (np.float32 if name == "rfftn" else np.complex64)
    x = jax.ShapeDtypeStruct(shape, dtype)
    return jaxops.fft.describe_plan(name, x, platform=platform, **arguments)


def totals(text):
    return tuple(map(int, re.findall(r"\d+", text.splitlines()[0])))


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize(
    ("s", "axes"),
    [((4096,), (1,)), ((750,), (3,)), ((1000, 96), (1, 3)), ((96, 8, 5, 1024), (3, 0, 2, 1))],
    ids=str,
)
def test_smooth_lengths_take_one_pass_for_each_axis(name, s, axes, norm, platform):
    assert totals(plan(name, (8, 1024, 6, 96), platform, s=s, axes=axes, norm=norm))[0] == len(axes)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_strided_complex_transforms_need_no_temporary(platform):
    assert totals(plan("ifftn", (8, 1000, 4096, 3), platform, axes=(1, 2)))[1] == 0
    assert totals(plan("ifftn", (8192, 8192), platform))[1] == 0


@pytest.mark.parametrize(
    ("name", "shape", "axes", "steps"),
    [
        ("fftn", (9, 1024), (1,), ["cufft complex 1024@1 x9"]),
        ("ifftn", (9, 1024), (1,), ["lines complex 1024@1 x9, scaled"]),
        ("fftn", (1009, 64), (0,), ["cufft complex 1009@64 x64"]),
        ("fftn", (5, 1009, 64), (1,), ["pack, cufft complex 1009@64 x320, unpack"]),
        ("irfftn", (5, 1010), (1,), ["pack, cufft half-to-real 2018@1 x5, scaled"]),
        ("rfftn", (6, 2018), (1,), ["cufft real-to-half 2018@1 x6"]),
        ("rfftn", (1, 1009), (1,), ["cufft real-to-half 1009@1 x1"]),
        ("rfftn", (6, 1009), (1,), ["pack, cufft real-to-half 1009@1 x6 as complex, unpack"]),
        ("rfftn", (6, 45), (1,), ["lines real-to-half 45@1 x6"]),
        ("rfftn", (6, 7, 51), (1, 2), ["pack, cufft real-to-half 7@51 51@1 x6 as complex, unpack"]),
        ("ifftn", (2, 16384), (1,), ["split complex 16384@1 x2, scaled"]),
        ("fftn", (200, 16384), (1,), ["cufft complex 16384@1 x200"]),
        ("ifftn", (3, 96, 100), (1, 2), ["cufft complex 96@100 100@1 x3, scaled"]),
        (
            "ifftn",
            (300, 96, 100),
            (1, 2),
            ["lines complex 100@1 x28800", "lines complex 96@100 x30000, scaled"],
        ),
        ("fftn", (2, 65536, 64), (1,), ["split complex 65536@64 x128"]),
        (
            "ifftn",
            (2, 64, 5, 1009),
            (1, 3),
            ["cufft complex 1009@1 x640", "lines complex 64@5045 x10090, scaled"],
        ),
    ],
)
def test_cuda_plans(name, shape, axes, steps):
    lines = plan(name, shape, axes=axes).splitlines()[1:]
    assert [line.split(": ")[1] for line in lines] == steps


def test_the_odd_real_lines_of_one_transform_stay_real():
    assert "as complex" not in plan("rfftn", (256, 1009), dtype="f4")
    assert "as complex" in plan("rfftn", (2, 256, 1009), dtype="f4", axes=(1, 2))


@pytest.mark.parametrize("name", ["rfftn", "irfftn"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cufft_never_takes_a_batch_of_odd_real_lines(name, dtype):
    for length in (3, 45, 51, 127, 1009, 3**9):
        for shape, axes in [((6, length), (1,)), ((length, 6), (0,)), ((2, 17, length), (1, 2))]:
            text = plan(name, shape, dtype=dtype, s=[shape[axis] for axis in axes], axes=axes)
            for line in re.findall(r"cufft (?:real-to-half|half-to-real).*", text):
                assert "as complex" in line, text


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [("ifftn", (3, 8192), "c8"), ("ifftn", (3, 4096, 5), "c16"), ("irfftn", (3, 8193), "c8")],
)
def test_lines_that_overflow_turings_shared_memory_go_elsewhere(name, shape, dtype):
    x = jax.ShapeDtypeStruct(shape, np.dtype(dtype))
    transform = transform_of(name, shape, None, (1,), None)
    assert ": lines " in transform.describe(x, gpu_with())
    assert ": lines " not in transform.describe(x, gpu_with(shared_bytes=64 << 10))


@pytest.mark.parametrize(
    ("name", "shape", "axes", "dtype", "l2_mib", "passes"),
    [
        ("rfftn", (40, 128, 512, 96), (1, 2), "f4", 50, 1),
        ("fftn", (500, 128, 256), (1, 2), "c8", 50, 1),
        ("irfftn", (256, 256, 129), (0, 1, 2), "c8", 50, 2),
        ("fftn", (5, 128, 256), (1, 2), "c8", 50, 2),
        ("fftn", (500, 128, 256), (1, 2), "c16", 50, 2),
        ("fftn", (500, 128, 256), (1, 2), "c8", 6, 2),
        ("fftn", (9, 1024, 1024, 7), (1, 2), "c8", 50, 2),
        ("rfftn", (100, 1024, 1024), (1, 2), "f4", 50, 2),
    ],
)
def test_planes_that_fit_l2_take_one_pass(name, shape, axes, dtype, l2_mib, passes):
    x, gpu = jax.ShapeDtypeStruct(shape, np.dtype(dtype)), gpu_with(l2_bytes=l2_mib << 20)
    assert totals(transform_of(name, shape, None, axes, None).describe(x, gpu))[0] == passes


def test_the_gpu_that_is_present_is_described(monkeypatch):
    turing = SimpleNamespace(describe_gpu=lambda ordinal: (64 << 10, 4 << 20, 40))
    for gpu, has_room in [(None, True), ((turing, 0), False)]:
        monkeypatch.setattr(native, "local_gpu", lambda gpu=gpu: gpu)
        assert (": lines " in plan("ifftn", (3, 8192), axes=(1,))) == has_room


def test_one_long_line_is_split_on_the_cpu():
    assert "split complex 4194304@1" in plan("fftn", (2**22,), "cpu")

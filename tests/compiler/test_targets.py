"""Plans for GPUs with less shared memory. To run them on a large GPU, set JAXOPS_SHARED_KIB."""

import re

import jax
import jax.numpy as jnp
import pytest
from support import run_python
from support.rewriting import dumped, environment

import jaxops
from jaxops._core.device import device_of

fft = jnp.fft


def filtered(u, k):
    return fft.ifft2(k * fft.fft2(u))


def kernel_rows(kib, function, *types):
    if device_of("cuda").shared_bytes < kib << 10:
        pytest.skip("this GPU has less shared memory")
    arguments = (jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in types)
    with environment(JAXOPS_SHARED_KIB=kib):
        rows = jaxops.explain(function, platform="cuda")(*arguments).rows
    return [row for row in rows if row.operation == "kernel"]


@pytest.mark.whole
@pytest.mark.parametrize(("kib", "longest"), [(64, 2000), (99, 2048), (163, 4096), (227, 4096)])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_columns_that_do_not_fit_are_split_and_stay_fused(kib, longest, dtype):
    for size in (1024, 2000, 2048, 3200, 4096):
        rows = kernel_rows(kib, filtered, *[((size, size), dtype)] * 2)
        assert {row.action for row in rows} == {"fused"}, size
        (middle,) = (row for row in rows if row.reason.startswith("fft, ifft along axis 0"))
        assert "absorbs mul" in middle.reason
        assert (middle.shape == (size, size)) == (size <= longest)


def test_a_kernel_that_does_not_fit_is_left_out_alone():
    def function(u, v):
        spectrum = fft.fft(u * u)
        near = jnp.roll(spectrum, 1, 1) * spectrum
        return jnp.roll(near, 1, 1) * near * jnp.roll(spectrum, 2, 1), fft.ifft(fft.fft(v) ** 2)

    rows = kernel_rows(64, function, ((600, 6000), "c8"), ((600, 256), "c8"))
    assert sorted((row.action, row.shape) for row in rows) == [
        ("fused", (600, 256)),
        ("unfused", (600, 6000)),
    ]
    assert any("would not fit on the chip" in row.reason for row in rows)


def test_a_volume_is_not_one_kernel_if_that_leaves_most_threads_idle():
    def function(u, k):
        return abs(fft.ifftn(k * fft.fftn(u * k, axes=(1, 2, 3)), axes=(1, 2, 3)))

    types = (jax.ShapeDtypeStruct(shape, "c8") for shape in ((700, 24, 24, 24), (24, 24, 24)))
    sources = "".join(dumped(function, *types, files="*.cu", platform="cuda"))
    threads_per_line = re.findall(r"FusedTile<T, \d+, (\d+),", sources)
    assert max(map(int, threads_per_line)) <= 8


@pytest.mark.parametrize("batch", [4, 64])
def test_the_components_of_split_lines_run_apart_only_if_each_fills_a_gpu(batch):
    def function(u):
        spectra = fft.fft(u * u)
        return fft.ifft(spectra * spectra[:, ::-1] + spectra[:, :1])

    rows = kernel_rows(227, function, ((batch, 3, 1 << 16), "c8"))
    assert (len(rows) > 4) == (batch == 64)


SCRIPT = """
import jax, jax.numpy as jnp, numpy as np, jaxops
rng = np.random.default_rng(0)
for size in (2048, 3200, 4096):
    u, k = (rng.standard_normal((size, 2 * size), "f4").view("c8") for _ in range(2))
    plain = lambda u, k: jnp.fft.ifft2(k * jnp.fft.fft2(u))
    fast = jax.jit(jaxops.accelerate(plain))
    error = jnp.linalg.norm(fast(u, k) - plain(u, k)) / jnp.linalg.norm(u)
    print("jaxops_fused" in fast.lower(u, k).as_text(), bool(error < 1e-5))
"""


@pytest.mark.cuda
@pytest.mark.parametrize("kib", [64, 99, 163])
def test_those_plans_run(kib):
    if device_of("cuda").shared_bytes < kib << 10:
        pytest.skip("this GPU has less shared memory")
    result = run_python("-c", SCRIPT, JAXOPS_SHARED_KIB=str(kib))
    assert result.stdout.splitlines() == ["True True"] * 3, result.stderr

"""What follows an STFT or precedes its inverse goes into its kernel."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, assert_same_bits, custom_calls
from support.rewriting import assert_same_program, inputs

import jaxops
from jaxops.signal import istft, stft


def gate(y, **options):
    spectra = stft(y, **options)
    return istft(spectra * abs(spectra) / (abs(spectra) + 1), **options)


def loss(y, target):
    return ((jnp.log(abs(stft(y, n_fft=64)) + 1) - abs(stft(target, n_fft=64))) ** 2).sum()


def separate(z, mask):
    return istft(z * mask), istft(z * (1 - mask), hop_length=5, length=900)


ONE_KERNEL = {
    "a level": (lambda y: jnp.log(abs(stft(y, n_fft=400, hop_length=160)) ** 2), ["3 4000 f8"]),
    "a mask": (lambda z, mask: istft(jnp.where(mask > 0, z, 0)), ["3 33 50 c8", "33 50 f4"]),
    "two masks": (separate, ["2 33 50 c16", "2 33 50 f8"]),
    "a gate": (lambda y: gate(y, n_fft=256), ["1 5 1 3000 f4"]),
    "a gradient": (jax.grad(loss), ["3 1000 f8", "3 1000 f8"]),
    "a window each": (
        jax.vmap(lambda y, w: gate(y, n_fft=32, window=2 + jnp.cos(w))),
        ["3 2 300 f8", "3 32 f8"],
    ),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_programs_are_one_kernel(name):
    function, types = ONE_KERNEL[name]
    arguments = inputs(*types)
    assert custom_calls(jaxops.accelerate(function), *arguments) == ["jaxops_fused"]
    assert_same_program(function, *arguments)


@pytest.mark.parametrize(("n_fft", "hop"), [(45, 1), (45, 20), (64, 64), (64, 90), (2048, 300)])
@pytest.mark.parametrize("shape", [(2100,), (7, 2100)])
def test_any_hop(n_fft, hop, shape, every_kernel_set):
    def function(y):
        return gate(y, n_fft=n_fft, hop_length=hop, window="hamming")

    (y,) = inputs(" ".join(map(str, shape)) + " f4")
    fast = jax.jit(jaxops.accelerate(function))
    for kernel_set in every_kernel_set():
        assert_close(fast(y), np.asarray(function(y)), kernel_set, slack=2)
        assert_same_bits(fast(y), fast(y))


@pytest.mark.parametrize(
    ("n_fft", "hop", "dtype"), [(32, 8, "f4"), (45, 20, "f8"), (400, 160, "f4"), (2048, 300, "f4")]
)
def test_spectra_in_memory_on_both_sides(n_fft, hop, dtype):
    """There are enough frames to fill a GPU, whose threads run across them for the spectra."""

    def function(y, mask):
        spectra = stft(y, n_fft=n_fft, hop_length=hop)
        return abs(spectra), istft(spectra * mask, n_fft=n_fft, hop_length=hop)

    frames = 1_000_000 // n_fft + 1
    samples = (frames - 1) * hop + 1
    y, mask = inputs(f"3 {samples} {dtype}", f"3 {n_fft // 2 + 1} {frames} {dtype}")
    assert set(custom_calls(jaxops.accelerate(function), y, mask)) == {"jaxops_fused"}
    assert_same_program(function, y, mask)


def test_neither_frames_nor_spectra_are_in_memory():
    y = jax.ShapeDtypeStruct((8, 400_000), "f4")
    compiled = jax.jit(jaxops.accelerate(lambda y: gate(y, n_fft=1024))).lower(y).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2 * 4 * y.size


def test_the_report_says_what_fused_and_why_not():
    def reasons(n_fft):
        report = jaxops.explain(lambda y: gate(y, n_fft=n_fft))(*inputs("2 900 f4"))
        return [(row.operation, row.action, row.reason) for row in report.rows]

    assert [row[:2] for row in reasons(64)] == [
        ("stft", "native"),
        ("istft", "native"),
        ("kernel", "fused"),
    ]
    assert "abs" in reasons(64)[-1][2] and "overlap-add" in reasons(64)[-1][2]
    assert reasons(68)[-1][1] == "fused"
    assert reasons(4)[-1][1:] == ("unfused", "it has too few frames or samples")


def test_a_bare_stft_stays_the_plain_call():
    fast = jaxops.accelerate(lambda y: stft(y * y, n_fft=64).sum(1))
    assert custom_calls(fast, *inputs("2 900 f4")) == ["jaxops_stft"]


@pytest.mark.parametrize("n_fft", [512, 2 * 167])
def test_a_large_stft_and_its_inverse_are_fused_kernels_on_a_gpu(n_fft):
    def round_trip(y, implementation=None):
        spectra = stft(y, n_fft=n_fft, implementation=implementation)
        return spectra, istft(spectra, implementation=implementation)

    (y,) = inputs("9 120000 f4")
    calls = custom_calls(round_trip, y)
    assert sum("fused" in name for name in calls) == 2 * (jax.default_backend() == "gpu")
    for actual, expected in zip(jax.jit(round_trip)(y), round_trip(y, "native"), strict=True):
        assert_close(actual, expected, slack=10)
    export = jax.export.export(jax.jit(round_trip), disabled_checks=jaxops.export_safety_checks())
    assert "jaxops_fused" not in export(y).mlir_module()

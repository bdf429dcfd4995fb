"""A compilation cache may hand a kernel any words at all. Run this under scripts/sanitize too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import on_cpu_devices, seeds
from support.rewriting import inputs

import jaxops
from jaxops._compiler.codegen import emitting
from jaxops._compiler.codegen.encoding import sealed
from jaxops._compiler.schedule import costs
from jaxops._core import native
from jaxops._core.device import device_of

pytestmark = on_cpu_devices
GUARD = 256


def function(u, k):
    spectrum = jnp.fft.rfft(jnp.pad(u.astype("f4"), ((0, 0), (0, 0), (5, 3)))[::-1])
    counts = abs(spectrum).astype("i2") % jax.lax.broadcasted_iota("i4", spectrum.shape, 1)
    return jnp.fft.ifft(spectrum * jnp.exp(k), 30), abs(spectrum).astype("f2"), counts


def with_an_overlap(u, k):
    return jaxops.signal.istft(
        k[:5] * u[0, :5, :25].astype("f4"), hop_length=3, window=np.ones(8, "f4")
    )


def with_sums(u, k):
    spectrum = jnp.fft.fft(jnp.roll(u.astype("f4"), 2, 1))
    return abs(spectrum).max(2), jnp.fft.ifft((spectrum**2).sum(0))


def with_chunks(u, k):
    return jnp.fft.irfft2(jnp.fft.rfft2(u.astype("f4"), (7, 48)) * k)


def with_stacks(u, k):
    def body(i, spectra):
        return jax.lax.dynamic_update_index_in_dim(spectra, jnp.fft.rfft(u[i], 48) * k, i, 0)

    u = u.astype("f4")
    return jax.lax.fori_loop(0, len(u), body, jnp.zeros((len(u), *k.shape), k.dtype))


def with_gathers(u, k):
    rows = u[0, :, 0].astype("i4")
    return jnp.fft.fft(k[rows, :23] * k.real[:, u[1, 0, :23].astype("i4")])


@pytest.fixture(
    params=[function, with_an_overlap, with_sums, with_chunks, with_stacks, with_gathers]
)
def call(request, monkeypatch, fuse_all):
    """Runs a program on arrays of the example's types, and checks the bytes around them."""
    recorded, run_call = [], emitting._run_call

    def record(call, *rest):
        recorded.append(call)
        run_call(call, *rest)

    monkeypatch.setattr(emitting, "_run_call", record)
    monkeypatch.setattr(costs, "span_of", lambda x, axis, *_: x.shape[axis])
    monkeypatch.setattr(costs, "chunks_gain", lambda *_: True)
    jax.jit(jaxops.accelerate(lambda *x: request.param(*x))).lower(
        *inputs("3 7 40 bfloat16", "7 25 c8")
    )
    program, own = recorded[0].attributes["program"], recorded[0]

    def guarded(x):
        return np.full(x.size * x.dtype.itemsize + 2 * GUARD, 7, np.uint8)

    def run(words):
        read, written = list(map(guarded, own.operands)), list(map(guarded, own.results))
        for operand, result in own.aliases.items():
            read[operand] = written[result]
        operands, results = (
            [(m.ctypes.data + GUARD, x.shape, x.dtype) for m, x in zip(*pair, strict=True)]
            for pair in ((read, own.operands), (written, own.results))
        )
        cpu = native.cpu_module()
        attributes = {"program": list(map(int, words)), "keeps_subnormals": False}
        cpu.call_at(native.FUSED, operands, results, attributes)
        assert all((m == 7).all() for i, m in enumerate(read) if i not in own.aliases)
        assert all((m[:GUARD] == 7).all() and (m[-GUARD:] == 7).all() for m in written)
        cpu.gpu_source(operands, results, attributes, device_of("cuda"))

    run(program)
    return run, program


def test_any_changed_word_is_refused(call):
    run, program = call
    for position in range(1, len(program)):
        words = program.copy()
        words[position] ^= 1 << position % 63
        with pytest.raises(ValueError, match="damaged: its checksum is wrong"):
            run(words)


def test_a_program_that_ends_early_or_late_is_refused(call):
    run, program = call
    for words in [
        *(sealed(program[2:end]) for end in range(2, len(program))),
        sealed([*program[2:], 0]),
        [],
    ]:
        with pytest.raises(ValueError, match="the program is damaged"):
            run(words)


def test_another_version_is_refused_through_xla(call):
    words = np.r_[99, call[1][1:]]
    kernel = jax.ffi.ffi_call(native.FUSED, jax.ShapeDtypeStruct((4,), "f4"))
    with pytest.raises(
        Exception, match=r"fused kernel: .*version 99.*clear JAX's compilation cache"
    ):
        kernel(jnp.ones(4), program=words).block_until_ready()


@pytest.mark.parametrize("seed", seeds(2))
def test_damage_with_a_right_checksum_stays_within_the_arrays(seed, call, every_kernel_set):
    (run, program), rng, outcomes = call, np.random.default_rng(seed), set()
    for _ in (name for name in every_kernel_set() for _ in range(1000)):
        words = program[2:].copy()
        for position in rng.integers(len(words), size=rng.integers(1, 4)):
            choices = [0, 1, -1, 2**31, 2**62, -(2**63), rng.integers(50), rng.choice(words)]
            words[position] = rng.choice(choices) if rng.random() < 0.6 else words[position] ^ 1
        try:
            run(sealed(words))
            outcomes.add("ran")
        except ValueError as error:
            outcomes.add(str(error).split(":")[0])
    assert outcomes == {"ran", "the program is damaged"}

"""The source of the GPU's kernels, and the cache of their machine code, mostly without a GPU."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import jax.numpy as jnp
import pytest
from support import ROOT, run_python
from support.rewriting import dumped, inputs

import jaxops
from jaxops._compiler.codegen.elementwise import LIBRARY_FUNCTIONS
from jaxops._compiler.codegen.instructions import signatures
from jaxops._core import native

fft = jnp.fft
DiskCache = native.cpu_module().DiskCache


def sources_of(function, *types):
    arguments = (jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in types)
    return dumped(function, *arguments, platform="cuda", files="*.cu")


def every_instruction(u, counts):
    z = fft.fft(u * counts)
    x = y = abs(jnp.exp(z * z) / z)
    for name in LIBRARY_FUNCTIONS:
        y = getattr(jax.lax, name)(*[y, x][: len(signatures()[name].inputs)]) - y
    y = jnp.where((x <= y) & (x == 1), jnp.sqrt(x * y + 1), -x / (y + x))
    narrow = ("f4", "f2", "bfloat16", "u1") if u.dtype == "c8" else ("f4", "i8")
    i, j = y.astype("i2"), jax.lax.broadcasted_iota("i4", y.shape, 1) * counts
    kept = jnp.where(i < j, (i // j ^ i % 3) | j & i, i + j - 1)
    late = fft.ifft(z * kept.astype(x.dtype)).real.astype("i4") * kept
    return [late, *(y.astype(dtype) for dtype in narrow)]


def filtered(u, k):
    return fft.irfft2(fft.rfft2(jnp.pad(u, ((2, 2), (0, 0)))) * k, (64, u.shape[1]))[4:] * u


def gathered(u, rows):
    return jaxops.fft.idctn(fft.fft2(u[rows]).real * u.real[rows])


def masked(y, mask):
    spectra = jaxops.signal.stft(y, n_fft=32)
    return abs(spectra), jaxops.signal.istft(spectra * mask)


def test_nvrtc_compiles_every_instruction_and_kind_of_kernel():
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs Linux")
    sources = [
        *sources_of(every_instruction, ((3, 12), "c8"), ((12,), "i2")),
        *sources_of(every_instruction, ((3, 12), "c16"), ((12,), "bool")),
        *sources_of(filtered, ((60, 45), "f8"), ((64, 23), "c16")),
        *sources_of(jax.vmap(filtered), ((900, 60, 48), "f4"), ((900, 64, 25), "c8")),
        *sources_of(gathered, ((131, 94), "c8"), ((131,), "i4")),
        *sources_of(masked, ((3, 1000), "f4"), ((3, 17, 126), "f4")),
    ]
    for name in signatures():
        if name.startswith(("constant", "load", "store", "index", "gather")):
            continue
        assert any(f"instructions::{name}(" in source for source in sources), name
    assert ", kAcross>" in sources[-1]
    options = [
        b"--std=c++17",
        b"--gpu-architecture=compute_75",
        b"-default-device",
        f"-I{ROOT}".encode(),
    ]
    for source in sources:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"fused.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


def test_a_gpu_kernel_is_named_after_what_it_does():
    (source,) = sources_of(lambda u, k: fft.irfft(fft.rfft(u) * k), ((90, 64), "f4"), ((33,), "c8"))
    assert " jaxops_rfft64_multiply_irfft64_f32(" in source


def test_another_batch_needs_no_other_kernel():
    def function(u):
        return fft.ifft(fft.fft(u) ** 2)

    assert sources_of(function, ((8192, 256), "c8")) == sources_of(function, ((40960, 256), "c8"))


def test_a_group_that_overflows_shared_memory_becomes_several():
    def function(*arrays):
        a, b, c, d = map(fft.fft, arrays)
        return fft.ifft(a * b + c * d)

    assert len(sources_of(function, *[((1000, 512), "c8")] * 4)) == 1
    assert len(sources_of(function, *[((1000, 8192), "c8")] * 4)) > 1


def test_the_report_says_why_a_gpu_has_no_kernels(monkeypatch):
    module = mock.Mock(**{"check_compiler.side_effect": RuntimeError("no NVRTC")})
    monkeypatch.setattr(native, "local_gpu", lambda: (module, 0))
    last = jaxops.explain(filtered, platform="cuda")(*inputs("60 48 f4", "64 25 c8")).rows[-1]
    assert last.action == "unfused"
    assert "no NVRTC" in last.reason


def test_the_cache_is_private_and_bounded(tmp_path):
    folder = tmp_path / "made" / "here"
    cache = DiskCache(str(folder), 3500)
    for number in range(3):
        cache.keep(str(number), "x" * 1000)
    (folder / "notes.txt").write_text("y" * 9000)
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    assert cache.find("0") == cache.find("2") == "x" * 1000
    cache.keep("3", "z" * 1000)
    assert [bool(cache.find(str(number))) for number in range(4)] == [True, False, True, True]
    assert (folder / "notes.txt").exists()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    folder.chmod(0o777)
    assert cache.find("3") is None


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b + b"!", lambda b: b[:-1] + b"?", lambda b: b[5:]],
)
def test_a_damaged_entry_is_absent_until_it_is_kept_again(tmp_path, damage):
    cache = DiskCache(str(tmp_path), 1 << 20)
    cache.keep("key", "value")
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cache.find("key") is None
    cache.keep("key", "value")
    assert cache.find("key") == "value"


def test_a_folder_that_cannot_be_used_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    for folder in ("", tmp_path / "file", tmp_path / "file" / "below", "/proc/jaxops"):
        cache = DiskCache(str(folder), 1 << 20)
        cache.keep("key", "value")
        assert cache.find("key") is None


def test_many_writers_leave_whole_entries(tmp_path):
    """Nothing is evicted, so a reader could only miss an entry that is being written."""
    cache, value = DiskCache(str(tmp_path), 1 << 30), "x" * 1_000_000
    cache.keep("key", value)

    def use(_):
        cache.keep("key", value)
        return cache.find("key") == value

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(200)))


@pytest.mark.cuda
def test_a_process_finds_the_kernels_of_an_earlier_one(tmp_path):
    script = (
        "import jax, jax.numpy as jnp, jaxops\n"
        "square = jaxops.accelerate(lambda x: jnp.fft.ifft(jnp.fft.fft(x) ** 2).real)\n"
        "print(round(float(jax.jit(square)(jnp.ones((4, 64)))[0, 0])))"
    )

    def run():
        assert run_python("-c", script, JAXOPS_CACHE_DIR=str(tmp_path)).stdout.strip() == "64"
        (file,) = tmp_path.iterdir()
        return file, file.stat().st_ino

    file, first = run()
    assert run() == (file, first)
    file.write_bytes(whole := file.read_bytes()[:-100])
    assert run()[0].read_bytes() != whole

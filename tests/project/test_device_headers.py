"""NVRTC, which has no standard library, compiles the line engine. That needs no GPU."""

import re

import pytest
from support import ROOT

nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs Linux")

HEADERS = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "cuda/device").rglob("*.cuh"))
ROWS, ANY = "FixedGeometry<8, false>", "RunTimeGeometry<true>"
KERNELS = [
    f"line_kernel<float, {ROWS}, TransformPass<ArrayLoad<float>, "
    "HalfSpectrum<float, ArrayStore<float, int32_t, FromL2>>>>",
    f"line_kernel<double, {ANY}, TransformPass<HalfSpectrum<double, ArrayLoad<double>>, "
    "TwiddledStore<double, ArrayStore<double>>>>",
    f"line_kernel<float, {ROWS}, TransformPass<DctLoad<float>, DctStore<float>>>",
    f"line_kernel<float, {ROWS}, "
    "FilterPass<BlockLoad<float, true>, Spectra<float>, BlockStore<float>>>",
    f"line_kernel<float, {ROWS}, SummingPass<BlockLoad<float, false>, BlockStore<float>>>",
    "copy_kernel<float, InOrder<int64_t>, BoxLoad<float, int64_t>, DctStore<float>>",
    "transposing_copy_kernel<float, int32_t, BoxLoad<float, int32_t>, BoxStore<float, int32_t>>",
]


def test_device_headers_include_only_device_code():
    for header in HEADERS:
        for included in re.findall(r"#include (.*)", (ROOT / header).read_text()):
            assert re.match(r'"(cuda/device/|common/math/|cuda/tuning.h)', included), header


def test_nvrtc_compiles_every_kind_of_pass():
    source = "".join(f'#include "{header}"\n' for header in HEADERS) + "using namespace jaxops;\n"
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"engine.cu", 0, [], [])
    for kernel in KERNELS:
        nvrtc.nvrtcAddNameExpression(program, kernel.encode())
    # NVRTC 13.0 takes a generic lambda for host code, unless device code is the default.
    flags = ["--std=c++17", "--gpu-architecture=compute_90", "-default-device", f"-I{ROOT}"]
    options = [flag.encode() for flag in flags]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    assert ptx.count(b".entry ") == len(KERNELS)

"""What happens when a native module does not suit the installed JAX, or is not needed."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from support import run_python

import jaxops
from jaxops._core import native, nvidia
from jaxops._process import status

# Each runs before jaxops is imported.
NEWER_BUILD = "module.FFI_VERSION = (0, 999)"
REFUSED_HANDLER = """
import ctypes

@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
def states_no_version(frame):
    return None

names = module.handlers()
module.handlers = lambda: dict.fromkeys(names, {"execute": jax.ffi.pycapsule(states_no_version)})
"""
PROGRAM = """
import importlib.machinery, importlib.util, sys
import jax

package = importlib.util.find_spec("jaxops").submodule_search_locations
spec = importlib.machinery.PathFinder.find_spec("jaxops._cpu", package)
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
sys.modules["jaxops._cpu"] = module
{change}
import jaxops
print(jaxops.transpose([[1, 2]]).tolist(), len(jaxops.export_safety_checks()) > 0)
"""


@pytest.mark.parametrize(
    ("change", "cause"),
    [(NEWER_BUILD, r"older than the build's \(0, 999\)"), (REFUSED_HANDLER, "")],
)
def test_handlers_that_jaxlib_cannot_take_leave_jax_working(change, cause):
    result = run_python("-c", PROGRAM.format(change=change), JAX_PLATFORMS="cpu")
    assert result.stdout == "[[1], [2]] True\n"
    assert re.search(f"plain XLA .* cannot take its handlers: .*{cause}", result.stderr)


def test_a_newer_ffi_is_no_mismatch():
    assert native._jaxlib_ffi_version() >= native.cpu_module().FFI_VERSION
    assert native.BACKENDS["cpu"].module is not None


@pytest.mark.parametrize(
    ("plugins", "cufft", "nvrtc"), [([12], 11, 12), ([13], 12, 13), ([12, 13], 12, 13)]
)
def test_the_libraries_are_those_of_jaxs_plugin(monkeypatch, tmp_path, plugins, cufft, nvrtc):
    files = {11: tmp_path / "cufft/lib/libcufft.so.11", 12: tmp_path / "cu13/lib/libcufft.so.12"}
    for file in files.values():
        file.parent.mkdir(parents=True)
        file.touch()
    specs = {f"jax_cuda{major}_plugin": True for major in plugins}
    specs["nvidia"] = SimpleNamespace(submodule_search_locations=[str(tmp_path)])
    monkeypatch.setattr("importlib.util.find_spec", specs.get)
    found = nvidia.library_files()
    assert found["cuFFT"] == [str(files[cufft]), f"libcufft.so.{cufft}"]
    assert found["NVRTC"] == [f"libnvrtc.so.{nvrtc}"]


@pytest.mark.parametrize(
    ("driver", "plugin", "variables", "message"),
    [
        (None, 12, {}, "this machine has no NVIDIA driver$"),
        (11, 12, {}, "update it to version 525"),
        (13, None, {}, r'run `pip install --upgrade "jax\[cuda12]"`'),
        (12, 13, {}, r'uninstall jax-cuda13-plugin .* install "jax\[cuda12]"'),
        (13, 13, {"JAX_PLATFORMS": "cpu"}, "unset JAX_PLATFORMS"),
        (13, 13, {"CUDA_VISIBLE_DEVICES": ""}, "unset CUDA_VISIBLE_DEVICES"),
        (13, 13, {}, r"JAX finds no GPU.*jax\[cuda13]"),
    ],
)
def test_one_line_says_why_jax_has_no_gpu(monkeypatch, driver, plugin, variables, message):
    monkeypatch.setattr(native, "first_gpu", lambda: None)
    monkeypatch.setattr(nvidia, "drivers_cuda_version", lambda: driver)
    monkeypatch.setattr(nvidia, "jaxs_cuda_version", lambda: plugin)
    monkeypatch.setattr(os, "environ", variables)
    assert re.match(f"not used: .*{message}", status.gpu_status())


@pytest.mark.parametrize(
    ("failing", "message"),
    [("probe_gpu", "built for another GPU.*JAXOPS_CUDA=ON"), ("cufft_version", "pip install")],
)
def test_a_module_that_cannot_run_on_the_gpu_is_not_used(monkeypatch, failing, message):
    module = mock.Mock(**{f"{failing}.side_effect": RuntimeError("no luck")})
    backend = native.Backend(module, probe=lambda: native._probe_gpu(module))
    monkeypatch.setitem(native.BACKENDS, "cuda", backend)
    monkeypatch.setattr(native, "first_gpu", lambda: 0)
    assert native.local_gpu() is None
    assert re.match(f"not used by jaxops.*{message}", status.gpu_status())
    traced = jax.jit(lambda x: jaxops.accelerate(jax.numpy.fft.fft)(x)).trace(np.ones(8, "c8"))
    assert "@jaxops" not in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.cuda
def test_one_line_says_that_the_gpu_is_used():
    assert re.fullmatch(r"will be used \(.*\)", status.gpu_status())


@pytest.mark.skipif(native.BACKENDS["cuda"].module is None, reason="needs the CUDA module")
def test_the_cuda_module_links_no_library_of_nvidias():
    needed = subprocess.check_output(["ldd", native.BACKENDS["cuda"].module.__file__], text=True)
    assert "libc.so" in needed and not re.search(r"lib(cu|nv)", needed)


def test_the_modules_use_the_stable_abi():
    is_stable = native.cpu_module().__file__.endswith(".abi3.so")
    assert is_stable == (sys.version_info >= (3, 12))

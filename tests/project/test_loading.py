"""What happens when a native module does not suit the installed JAX, or is not needed."""

import ctypes.util
import re
import subprocess

import jax
import pytest
from support import run_python

from jaxops._core import native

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


def test_jax_for_cuda_12_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(
        "importlib.util.find_spec", lambda name: name == "jax_cuda12_plugin" or None
    )
    assert re.match(r"JAX is installed as jax\[cuda12].*jax\[cuda13]", native._load("cuda").why)


@pytest.mark.skipif(
    jax.default_backend() == "gpu" or bool(ctypes.util.find_library("cuda")), reason="has a GPU"
)
def test_report_advises_nothing_about_cuda_without_a_gpu():
    report = run_python("-m", "jaxops").stdout
    assert "install" not in report


@pytest.mark.cuda
def test_cuda_module_does_not_link_cudnn():
    needed = subprocess.check_output(["ldd", native.BACKENDS["cuda"].module.__file__], text=True)
    assert "libcufft" in needed
    assert "libcudnn" not in needed

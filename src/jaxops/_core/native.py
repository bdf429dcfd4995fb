"""Loads the native modules and registers their handlers with XLA."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import jax
import jaxlib

from jaxops._core.versions import try_handler

# This suffix ends the names of the targets that XLA may record into CUDA graphs.
CAPTURABLE = "_capturable"
FUSED = "jaxops_fused"  # This target runs fused kernels. It is never exported.

# The libraries are listed in dependency order, by their paths in the `nvidia` namespace package.
_NVIDIA_LIBRARIES = ("cu13/lib/libnvJitLink.so.13", "cu13/lib/libcufft.so.12")
_NVRTC = ("cu13/lib/libnvrtc-builtins.so.13.*", "cu13/lib/libnvrtc.so.13")
_HOW_TO_BUILD = {
    "cpu": "reinstall jaxops with `pip install .`",
    "cuda": "reinstall jaxops with JAXOPS_CUDA=ON (see docs/install.md)",
}


@dataclass(frozen=True)
class Backend:
    """A native module whose handlers are registered with XLA, or the reason why there is none."""

    module: ModuleType | None
    cause: str = ""
    cure: str = ""

    @property
    def why(self) -> str:
        return "; ".join(filter(None, (self.cause, self.cure)))


def _in_nvidia_wheels(libraries: Sequence[str]) -> list[str]:
    """Returns the libraries' paths in NVIDIA's wheels, which JAX too prefers to system copies."""
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    return [
        str(file) for folder in folders for name in libraries for file in Path(folder).glob(name)
    ]


def _preload_nvidia_libraries() -> None:
    for library in _in_nvidia_wheels(_NVIDIA_LIBRARIES):
        # If no copy can be loaded, importing the module will name the missing library.
        with contextlib.suppress(OSError):
            ctypes.CDLL(library)


def kernel_cache_folder() -> str:
    """Returns the folder in which compiled GPU kernels are cached, or "" if that cache is off."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("JAXOPS_CACHE_DIR", os.path.join(home, "jaxops"))
    return folder and os.path.abspath(os.path.expanduser(folder))


def _absent(platform: str, cause: str, cure: str) -> Backend:
    has = importlib.util.find_spec
    if platform == "cuda" and has("jax_cuda12_plugin") and not has("jax_cuda13_plugin"):
        cause = f"JAX is installed as jax[cuda12], and jaxops needs CUDA 13 ({cause})"
        cure = "switch to jax[cuda13], and " + _HOW_TO_BUILD[platform]
    return Backend(None, cause, cure)


def _jaxlib_ffi_version() -> tuple[int, ...]:
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))


def _register(platform: str, module: ModuleType) -> None:
    """Registers the module's handlers with XLA, or raises if jaxlib would refuse them.

    JAX only queues a registration, and a handler that XLA later refuses stops the whole backend
    from starting. So one handler is first tried on the CPU backend, which has the same version of
    XLA as the CUDA plugin.
    """
    with contextlib.suppress(OSError):
        if (version := _jaxlib_ffi_version()) and version < module.FFI_VERSION:
            raise RuntimeError(f"its FFI is {version}, older than the build's {module.FFI_VERSION}")
    handlers = module.handlers()
    try_handler(f"jaxops_{platform}_trial", handlers["jaxops_transpose"]["execute"])
    if platform == "cuda":
        jax.ffi.register_ffi_type("jaxops_call_state", module.state_type(), "CUDA")
        module.configure_compiler(_in_nvidia_wheels(_NVRTC), kernel_cache_folder())
    for target, stages in handlers.items():
        jax.ffi.register_ffi_target(target, stages, "CUDA" if platform == "cuda" else platform)
        if platform == "cpu" and not target.endswith(CAPTURABLE):
            jax.ffi.register_ffi_target_as_batch_partitionable(target)


def _load(platform: str) -> Backend:
    name = f"jaxops._{platform}"
    if importlib.util.find_spec(name) is None:
        return _absent(platform, "it was not built", _HOW_TO_BUILD[platform])
    if platform == "cuda":
        _preload_nvidia_libraries()
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        lacks_cufft = "libcufft" in str(error)
        cure = 'run `pip install "jax[cuda13]"`' if lacks_cufft else _HOW_TO_BUILD[platform]
        return _absent(platform, str(error), cure)
    try:
        _register(platform, module)
    except Exception as error:
        cause = f"jaxlib {jaxlib.__version__} cannot take its handlers: {error}"
        return Backend(None, cause, "install a JAX and a jaxops that are closer in age")
    return Backend(module)


BACKENDS = {platform: _load(platform) for platform in ("cpu", "cuda")}


def cpu_module() -> ModuleType:
    """Returns the CPU module, even if XLA has refused its handlers.

    The module's planners and its list of targets work without XLA.
    """
    try:
        return importlib.import_module("jaxops._cpu")
    except ImportError:
        raise ImportError(f"jaxops: the CPU module is not loaded: {BACKENDS['cpu'].why}") from None


def local_gpu() -> tuple[ModuleType, int] | None:
    """Returns the CUDA module and the ordinal of the first local GPU, or None without either."""
    if (module := BACKENDS["cuda"].module) is None:
        return None
    try:
        return module, jax.local_devices(backend="cuda")[0].local_hardware_id
    except RuntimeError:
        return None


if _instruction_set := os.environ.get("JAXOPS_ISA"):
    try:
        cpu_module().select_instruction_set(_instruction_set)
    except ValueError as _error:
        raise ValueError(f"JAXOPS_ISA: {_error}") from None

"""Loads the native modules and registers their handlers with XLA."""

import contextlib
import functools
import importlib
import importlib.util
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import jax
import jaxlib

from jaxops._core import nvidia
from jaxops._core.versions import try_handler

# This suffix ends the names of the targets that XLA may record into CUDA graphs.
CAPTURABLE = "_capturable"
FUSED = "jaxops_fused"  # This target runs fused kernels. It is never exported.

_HOW_TO_BUILD = {
    "cpu": "reinstall jaxops with `pip install .`",
    "cuda": "install a release wheel, or in a clone run "
    "`JAXOPS_CUDA=ON pip install --force-reinstall --no-deps --no-cache-dir .`",
}


@dataclass(frozen=True)
class Backend:
    """A native module whose handlers are registered with XLA, or the reason why there is none."""

    module: ModuleType | None
    cause: str = ""
    cure: str = ""
    # Returns the backend to use in place of this one, if the module cannot run on the device.
    probe: Callable[[], "Backend | None"] = lambda: None

    @property
    def why(self) -> str:
        return "; ".join(filter(None, (self.cause, self.cure)))


def kernel_cache_folder() -> str:
    """Returns the folder in which compiled GPU kernels are cached, or "" if that cache is off."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("JAXOPS_CACHE_DIR", os.path.join(home, "jaxops"))
    return folder and os.path.abspath(os.path.expanduser(folder))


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
        module.set_library_files(nvidia.library_files())
        module.set_cache_folder(kernel_cache_folder())
    for target, stages in handlers.items():
        jax.ffi.register_ffi_target(target, stages, "CUDA" if platform == "cuda" else platform)
        if platform == "cpu" and not target.endswith(CAPTURABLE):
            jax.ffi.register_ffi_target_as_batch_partitionable(target)


def _load(platform: str) -> Backend:
    name = f"jaxops._{platform}"
    if importlib.util.find_spec(name) is None:
        return Backend(None, "it was not built", _HOW_TO_BUILD[platform])
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        return Backend(None, str(error), _HOW_TO_BUILD[platform])
    try:
        _register(platform, module)
    except Exception as error:
        cause = f"jaxlib {jaxlib.__version__} cannot take its handlers: {error}"
        return Backend(None, cause, "install a JAX and a jaxops that are closer in age")
    if platform == "cuda":
        return Backend(module, probe=functools.partial(_probe_gpu, module))
    return Backend(module)


def _probe_gpu(module: ModuleType) -> Backend | None:
    ordinal = first_gpu()
    return None if ordinal is None else _failure_on(module, ordinal)


@functools.cache
def _failure_on(module: ModuleType, ordinal: int) -> Backend | None:
    try:
        module.probe_gpu(ordinal)
    except RuntimeError as error:
        cause = f"it was built for another GPU or a newer driver ({error})"
        return Backend(None, cause, _HOW_TO_BUILD["cuda"])
    try:
        module.cufft_version()
    except RuntimeError as error:
        return Backend(None, str(error), f"run `{nvidia.install_command()}`")
    return None


def first_gpu() -> int | None:
    """Returns the ordinal of the first GPU that JAX gives this process, or None without one."""
    try:
        return jax.local_devices(backend="cuda")[0].local_hardware_id
    except (RuntimeError, AssertionError):  # JAX asserts that it has some backend.
        return None


BACKENDS = {platform: _load(platform) for platform in ("cpu", "cuda")}


def backend_of(platform: str) -> Backend:
    """Returns the platform's backend, after checking that its module can run on the device.

    That check starts JAX, so it cannot be made on import.
    """
    return BACKENDS[platform].probe() or BACKENDS[platform]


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
    module = backend_of("cuda").module
    ordinal = first_gpu() if module else None
    return None if module is None or ordinal is None else (module, ordinal)


if _instruction_set := os.environ.get("JAXOPS_ISA"):
    try:
        cpu_module().select_instruction_set(_instruction_set)
    except ValueError as _error:
        raise ValueError(f"JAXOPS_ISA: {_error}") from None

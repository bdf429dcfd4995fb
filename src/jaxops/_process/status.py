"""Says what is installed, which modules loaded, and whether the GPU will be used."""

import os
import platform
from collections.abc import Callable
from types import ModuleType

import jax
import jaxlib

import jaxops
from jaxops._compiler.codegen import nvrtc
from jaxops._core import native, nvidia


def gpu_status() -> str:
    """Returns one line that says whether the GPU will be used, and if not, what to type."""
    if why := _why_jax_has_no_gpu():
        return f"not used: {why}"
    if not (backend := native.backend_of("cuda")).module:
        return f"not used by jaxops, whose CUDA module is not loaded: {backend.why}"
    kind = jax.local_devices(backend="cuda")[0].device_kind
    why = nvrtc.why_unavailable()
    return f"will be used ({kind})" + (f", but without fused kernels: {why}" if why else "")


def _why_jax_has_no_gpu() -> str:
    if native.first_gpu() is not None:
        return ""
    driver, plugin = nvidia.drivers_cuda_version(), nvidia.jaxs_cuda_version()
    if driver is None:
        return "this machine has no NVIDIA driver"
    if driver < nvidia.OLDEST_CUDA:
        return f"the NVIDIA driver is for CUDA {driver}; update it to version 525 or later"
    if plugin is None:
        return f"JAX has no CUDA plugin; run `{nvidia.install_command()}`"
    if plugin > driver:
        remove = f"pip uninstall jax-cuda{plugin}-plugin jax-cuda{plugin}-pjrt"
        return (
            f"JAX is installed for CUDA {plugin}, and the driver is for CUDA {driver}; run "
            f'`{remove}; pip install "jax[cuda{driver}]"`'
        )
    platforms = os.environ.get("JAX_PLATFORMS", "")
    if platforms and not {"cuda", "gpu"} & set(platforms.split(",")):
        return f"JAX_PLATFORMS={platforms} leaves it out; run `unset JAX_PLATFORMS`"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES={visible} hides it; run `unset CUDA_VISIBLE_DEVICES`"
    return f"JAX finds no GPU; if `nvidia-smi` lists one, run `{nvidia.install_command()}`"


def _or_error(function: Callable[[], object]) -> object:
    try:
        return function()
    except (RuntimeError, AssertionError) as error:  # JAX asserts that it has some backend.
        return str(error) or "none"


def _devices() -> str:
    return ", ".join(f"{device} ({device.device_kind})" for device in jax.devices())


def _module_status(name: str) -> str:
    backend = native.BACKENDS[name]
    if backend.module:
        return "loaded"
    return f"not loaded: {backend.why if name == 'cpu' else backend.cause}"


def _library_versions(cuda: ModuleType) -> dict[str, object]:
    queries = {
        "cuFFT": cuda.cufft_version,
        "NVRTC": cuda.nvrtc_version,
        "cuDNN": cuda.cudnn_version,
    }
    versions = {name: _or_error(query) for name, query in queries.items()}
    return {"CUDA runtime": cuda.RUNTIME_VERSION} | versions


def text() -> str:
    rows: dict[str, object] = {
        "jaxops": jaxops.__version__,
        "jax": f"{jax.__version__} (jaxlib {jaxlib.__version__})",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "devices": _or_error(_devices),
    }
    rows |= {f"{name.upper()} module": _module_status(name) for name in native.BACKENDS}
    if cpu := native.BACKENDS["cpu"].module:
        available = ", ".join(cpu.instruction_sets())
        rows["instruction set"] = f"{cpu.active_instruction_set()} (available: {available})"
        rows["huge pages"] = "requested" if cpu.huge_pages_enabled() else "off"
    if (cuda := native.BACKENDS["cuda"].module) and nvidia.jaxs_cuda_version():
        rows |= _library_versions(cuda)
    rows["GPU"] = gpu_status()
    return "\n".join(f"{label + ':':<17}{value}" for label, value in rows.items())

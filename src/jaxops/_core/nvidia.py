"""Finds the NVIDIA driver, and the libraries that the installed JAX uses."""

import ctypes
import importlib.util
from pathlib import Path

_DRIVER = "libcuda.so.1"
# For each version of CUDA and each library: its files in dependency order, by their paths in the
# `nvidia` namespace package.
_FILES = {
    12: {
        "cuFFT": ("nvjitlink/lib/libnvJitLink.so.12", "cufft/lib/libcufft.so.11"),
        "cuDNN": ("cudnn/lib/libcudnn.so.9",),
        "NVRTC": ("cuda_nvrtc/lib/libnvrtc-builtins.so.12.*", "cuda_nvrtc/lib/libnvrtc.so.12"),
    },
    13: {
        "cuFFT": ("cu13/lib/libnvJitLink.so.13", "cu13/lib/libcufft.so.12"),
        "cuDNN": ("cudnn/lib/libcudnn.so.9",),
        "NVRTC": ("cu13/lib/libnvrtc-builtins.so.13.*", "cu13/lib/libnvrtc.so.13"),
    },
}
OLDEST_CUDA = min(_FILES)


def jaxs_cuda_version() -> int | None:
    """Returns the major version of JAX's CUDA plugin. Of two, JAX takes the newer."""
    installed = (major for major in _FILES if importlib.util.find_spec(f"jax_cuda{major}_plugin"))
    return max(installed, default=None)


def drivers_cuda_version() -> int | None:
    """Returns the newest major version of CUDA that the driver runs, or None without a driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL(_DRIVER).cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000 or None


def install_command() -> str:
    """Returns the command that installs JAX's CUDA plugin and all its libraries."""
    return f'pip install --upgrade "jax[cuda{jaxs_cuda_version() or OLDEST_CUDA}]"'


def library_files() -> dict[str, list[str]]:
    """Returns the files that the CUDA module opens in turn for each library.

    Those in NVIDIA's wheels come first, since JAX prefers them too. The bare name that comes last
    then finds the copy that is already open, or else the system's.
    """
    spec = importlib.util.find_spec("nvidia")
    folders = [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]
    files = {"the CUDA driver": [_DRIVER]}
    for library, paths in _FILES[jaxs_cuda_version() or max(_FILES)].items():
        in_wheels = [
            str(file) for path in paths for folder in folders for file in folder.glob(path)
        ]
        files[library] = [*in_wheels, Path(paths[-1]).name]
    return files

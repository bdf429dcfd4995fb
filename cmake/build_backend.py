"""The build backend: scikit-build-core's, after deciding whether and how to build the CUDA module.

The decision is made here and not in CMake, because what the machine lacks must be named as a build
requirement before CMake runs.
"""

import ctypes
import dataclasses
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from scikit_build_core import build

Settings = dict[str, Any] | None

_SYSTEM_FOLDERS = (Path("/usr/local/cuda"), Path("/usr"))
# NVIDIA's wheels hold nvcc only from CUDA 13 on.
_NVCC_WHEELS = [
    f"nvidia-{name}==13.0.*"
    for name in ("cuda-cccl", "cuda-crt", "cuda-nvcc", "cuda-runtime", "nvvm")
]
# For each version of CUDA and each header: the wheel that has it, and its folder in `nvidia`.
_HEADER_WHEELS = {
    12: {
        "cufft.h": ("nvidia-cufft-cu12", "cufft"),
        "nvrtc.h": ("nvidia-cuda-nvrtc-cu12", "cuda_nvrtc"),
        "cudnn.h": ("nvidia-cudnn-cu12>=9.10,<10", "cudnn"),
    },
    13: {
        "cufft.h": ("nvidia-cufft>=12,<13", "cu13"),
        "nvrtc.h": ("nvidia-cuda-nvrtc==13.0.*", "cu13"),
        "cudnn.h": ("nvidia-cudnn-cu13>=9.12,<10", "cudnn"),
    },
}


@dataclasses.dataclass
class Toolkit:
    nvcc: Path | None
    major: int
    include_folders: list[Path]
    missing: list[str]  # The requirements that would supply what was not found.


def _folders_in(*variables: str) -> list[Path]:
    return [Path(os.environ[name]) for name in variables if os.environ.get(name)]


def _in_wheels(name: str) -> list[Path]:
    spec = importlib.util.find_spec("nvidia")
    return [Path(folder, name) for folder in (spec and spec.submodule_search_locations) or ()]


def _compilers() -> Iterator[tuple[Path, int]]:
    """Yields each supported nvcc with its major version, the system's before that of a wheel."""
    defaults = (*_SYSTEM_FOLDERS, *_in_wheels("cu13"))
    names = (
        *_folders_in("CUDACXX"),
        *(home / "bin/nvcc" for home in _folders_in("CUDA_HOME")),
        "nvcc",
        *(home / "bin/nvcc" for home in defaults),
    )
    for nvcc in filter(None, map(shutil.which, map(str, names))):
        about = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
        if release := re.search(r"release (1[23])\.", about):
            yield Path(nvcc), int(release[1])


def find_toolkit(driver: int | None) -> Toolkit:
    """Finds nvcc and the headers. It prefers a compiler whose code that driver can run."""
    compilers = sorted(_compilers(), key=lambda found: driver is not None and found[1] > driver)
    nvcc, major = compilers[0] if compilers else (None, 13)
    toolkit = Toolkit(nvcc, major, [], [] if nvcc else list(_NVCC_WHEELS))
    for header, (wheel, folder) in _HEADER_WHEELS[major].items():
        # Only cuDNN is installed apart. Other headers elsewhere may be those of another CUDA.
        apart = (*_folders_in("CUDNN_HOME"), *_SYSTEM_FOLDERS) if header == "cudnn.h" else ()
        homes = (*([nvcc.resolve().parents[1]] if nvcc else []), *apart, *_in_wheels(folder))
        files = [
            file
            for home in homes
            for pattern in ("include", "targets/*/include", "include/*-linux-gnu")
            for file in home.glob(f"{pattern}/{header}")
        ]
        if files:
            toolkit.include_folders.append(files[0].parent)
        else:
            toolkit.missing.append(wheel)
    return toolkit


def driver_version() -> int | None:
    """Returns the newest major version of CUDA that the NVIDIA driver runs, or None without one."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000 or None


def chosen_toolkit() -> Toolkit | None:
    """Returns what to build the CUDA module with, or None if it is left out."""
    setting = os.environ.get("JAXOPS_CUDA", "").strip().upper() or "AUTO"
    if setting in ("OFF", "FALSE", "NO", "0"):
        return None
    if setting in ("ON", "TRUE", "YES", "1"):
        if sys.platform != "linux":
            sys.exit(f"jaxops: JAXOPS_CUDA={setting} needs Linux, got {sys.platform}")
        return find_toolkit(driver_version())
    if setting != "AUTO":
        sys.exit(f"jaxops: JAXOPS_CUDA must be ON, OFF or AUTO, got {setting!r}")
    driver = driver_version()
    toolkit = find_toolkit(driver)
    if driver is None:
        return None if toolkit.missing else toolkit
    if driver < toolkit.major:
        sys.exit(
            f"jaxops: this machine's NVIDIA driver is for CUDA {driver}, and no nvcc was found "
            "whose code it can run. Install a release wheel, which needs no compiler; or set "
            "CUDA_HOME to a CUDA 12 toolkit; or update the driver. JAXOPS_CUDA=OFF builds for the "
            "CPU alone. See docs/install.md."
        )
    return toolkit


def _with_toolkit(settings: Settings) -> Settings:
    toolkit = chosen_toolkit()
    defines = {"JAXOPS_CUDA": "ON" if toolkit else "OFF"}
    if toolkit:
        if toolkit.missing:
            wheels = " ".join(f'"{wheel}"' for wheel in toolkit.missing)
            sys.exit(
                f"jaxops: the CUDA module needs more to build: run `pip install {wheels}`, or "
                "build with isolation. JAXOPS_CUDA=OFF builds for the CPU alone."
            )
        defines["CMAKE_CUDA_COMPILER"] = str(toolkit.nvcc)
        defines["JAXOPS_NVIDIA_INCLUDES"] = ";".join(map(str, toolkit.include_folders))
    return {f"cmake.define.{name}": value for name, value in defines.items()} | (settings or {})


def _requiring_toolkit(hook: Callable[..., list[str]]) -> Callable[..., list[str]]:
    def get_requires(config_settings: Settings = None) -> list[str]:
        toolkit = chosen_toolkit()
        return hook(config_settings) + (toolkit.missing if toolkit else [])

    return get_requires


def _using_toolkit(hook: Callable[..., str]) -> Callable[..., str]:
    def build_with_toolkit(
        wheel_directory: str,
        config_settings: Settings = None,
        metadata_directory: str | None = None,
    ) -> str:
        return hook(wheel_directory, _with_toolkit(config_settings), metadata_directory)

    return build_with_toolkit


get_requires_for_build_wheel = _requiring_toolkit(build.get_requires_for_build_wheel)
get_requires_for_build_editable = _requiring_toolkit(build.get_requires_for_build_editable)
get_requires_for_build_sdist = build.get_requires_for_build_sdist
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = build.prepare_metadata_for_build_editable
build_wheel = _using_toolkit(build.build_wheel)
build_editable = _using_toolkit(build.build_editable)
build_sdist = build.build_sdist

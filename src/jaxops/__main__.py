"""``python -m jaxops`` prints what is installed, which modules loaded, and why any did not."""

import ctypes.util
import platform

import jax
import jaxlib

import jaxops
from jaxops._core import native


def _status(name: str) -> str:
    backend = native.BACKENDS[name]
    if backend.module:
        return "loaded"
    if name == "cuda" and jax.default_backend() != "gpu" and not ctypes.util.find_library("cuda"):
        return f"not loaded, and not needed without an NVIDIA GPU: {backend.cause}"
    return f"not loaded: {backend.why}"


def _report() -> dict[str, str]:
    rows = {
        "jaxops": jaxops.__version__,
        "jax": f"{jax.__version__} (jaxlib {jaxlib.__version__})",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "devices": ", ".join(f"{device} ({device.device_kind})" for device in jax.devices()),
    }
    rows |= {f"{name.upper()} module": _status(name) for name in native.BACKENDS}
    if cpu := native.BACKENDS["cpu"].module:
        available = ", ".join(cpu.instruction_sets())
        rows["instruction set"] = f"{cpu.active_instruction_set()} (available: {available})"
        rows["huge pages"] = "requested" if cpu.huge_pages_enabled() else "off"
    if cuda := native.BACKENDS["cuda"].module:
        rows |= cuda.library_versions()
    return rows


if __name__ == "__main__":
    for _label, _value in _report().items():
        print(f"{_label + ':':<17}{_value}")

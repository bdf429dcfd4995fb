"""The suite runs on JAX's default device; beside a GPU, JAX_PLATFORMS=cpu picks the CPU."""

import os

# Several test processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import pytest

from jaxops._core import native

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 8)

ON_GPU = jax.default_backend() == "gpu"


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="run the tests that need many gigabytes")


def pytest_report_header():
    return f"jax {jax.__version__} on {jax.devices()[0].device_kind}"


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("cuda") and not ON_GPU:
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))
        if item.get_closest_marker("large") and not config.getoption("--large"):
            item.add_marker(pytest.mark.skip(reason="needs --large"))


@pytest.fixture(scope="session", autouse=True)
def _native_module_is_loaded():
    """Otherwise the tests would pass on the XLA fallback, and prove nothing."""
    backend = native.BACKENDS["cuda" if ON_GPU else "cpu"]
    assert backend.module is not None, backend.why


def _kernel_sets():
    if ON_GPU:
        return ["cuda"]
    cpu = native.cpu_module()
    return [cpu.active_instruction_set()] if os.getenv("JAXOPS_ISA") else cpu.instruction_sets()


@pytest.fixture(params=_kernel_sets())
def kernels(request):
    """Runs a test once for each set of kernels that the device has, or that JAXOPS_ISA names."""
    cpu = native.cpu_module()
    previous = cpu.active_instruction_set()
    if not ON_GPU:
        cpu.select_instruction_set(request.param)
    yield request.param
    cpu.select_instruction_set(previous)

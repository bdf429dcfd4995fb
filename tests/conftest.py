"""The suite runs on JAX's default device; beside a GPU, JAX_PLATFORMS=cpu picks the CPU."""

import collections
import os
import random

# Several test processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The tests keep their kernels out of the user's cache.
os.environ.setdefault("JAXOPS_CACHE_DIR", "")
# The IR is checked after every pass.
os.environ.setdefault("JAXOPS_VERIFY", "1")

import jax
import pytest

from jaxops._core import native

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 8)

ON_GPU = jax.default_backend() == "gpu"
UNOPTIMISED = "--xla_backend_optimization_level=0" in os.getenv("XLA_FLAGS", "")
MANY_CASES = 10
QUICK_SHARE = 0.2
LOSES_BFLOAT16_NANS = UNOPTIMISED and jax.__version_info__ < (0, 12)


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="run the tests that need many gigabytes")
    parser.addoption("--half", type=int, choices=(1, 2), help="of the tests that have many cases")


def pytest_report_header():
    return f"jax {jax.__version__} on {jax.devices()[0].device_kind}"


def _draw_lots(items):
    """Returns a fixed number between 0 and 1 for each case of a test that has many.

    Cases are picked by lot, since every second one would miss whole values of a parameter.
    """
    counts = collections.Counter(item.function for item in items)
    return {
        item: random.Random(item.name).random()
        for item in items
        if counts[item.function] >= MANY_CASES and not item.get_closest_marker("whole")
    }


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    lots = _draw_lots(items)
    if half := config.getoption("--half"):
        items[:] = [item for item in items if item not in lots or 1 + (lots[item] > 0.5) == half]
    for item in items:
        if lots.get(item, 0) > QUICK_SHARE:
            item.add_marker(pytest.mark.thorough)
        if LOSES_BFLOAT16_NANS and "bit_exact[bfloat16" in item.name:
            item.add_marker(pytest.mark.skip(reason="this XLA rewrites NaNs when unoptimised"))
        if item.get_closest_marker("cuda") and not ON_GPU:
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))
        if item.get_closest_marker("large") and not config.getoption("--large"):
            item.add_marker(pytest.mark.skip(reason="needs --large"))


@pytest.fixture(scope="session", autouse=True)
def _native_module_is_loaded():
    """Without the module, the tests would pass on the XLA fallback, and prove nothing."""
    backend = native.BACKENDS["cuda" if ON_GPU else "cpu"]
    assert backend.module is not None, backend.why


def _kernel_sets():
    if ON_GPU:
        return ["cuda"]
    cpu = native.cpu_module()
    return [cpu.active_instruction_set()] if os.getenv("JAXOPS_ISA") else cpu.instruction_sets()


@pytest.fixture
def select_kernels():
    cpu = native.cpu_module()
    previous = cpu.active_instruction_set()

    def select(name):
        if not ON_GPU:
            cpu.select_instruction_set(name)
        return name

    yield select
    cpu.select_instruction_set(previous)


@pytest.fixture(params=_kernel_sets())
def kernels(request, select_kernels):
    """Runs a test once for each set of kernels that the device has, or that JAXOPS_ISA names."""
    return select_kernels(request.param)


@pytest.fixture
def every_kernel_set(select_kernels):
    """Loops over the kernel sets within one test, where compiling would take most of the time."""
    return lambda: map(select_kernels, _kernel_sets())


def _disable(monkeypatch, *names):
    monkeypatch.setenv("JAXOPS_DISABLE", ",".join(names), prepend=",")


@pytest.fixture
def fuse_all(monkeypatch):
    """Turns the cost model off, so that everything fuses that can."""
    _disable(monkeypatch, "leave_slow_transforms", "leave_slow_steps")


@pytest.fixture
def unchained(monkeypatch):
    """Keeps a GPU from taking small planes whole, so that both devices run the same kernels."""
    _disable(monkeypatch, "chain_kernels")


@pytest.fixture
def split_early(fuse_all, monkeypatch):
    """Makes every line of over 36 points a long one, which is split."""
    monkeypatch.setenv("JAXOPS_MAX_LINE", "36")

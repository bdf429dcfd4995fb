"""Fused kernels run on the CPU, so these tests do, whatever the default device."""

import jax
import pytest

from jaxops._core import native
from jaxops._rewrite.fusion import costs


@pytest.fixture(autouse=True)
def _on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def fuse_all(monkeypatch):
    """Also what would lose, and however short its lines."""
    monkeypatch.setattr(costs, "_TRIP", 1e9)
    monkeypatch.setattr(costs, "_split_cost", lambda node: 0)
    monkeypatch.setattr(costs, "_MIN_LENGTH", 1)


@pytest.fixture
def every_instruction_set():
    """For a loop within a test, since a compiled program runs on whichever is selected."""
    cpu = native.cpu_module()
    previous = cpu.active_instruction_set()

    def each():
        for name in cpu.instruction_sets():
            cpu.select_instruction_set(name)
            yield name

    yield each
    cpu.select_instruction_set(previous)

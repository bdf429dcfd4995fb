import os

import jax
import pytest

from jaxops._rewrite.fusion import costs


@pytest.fixture(autouse=True)
def _device_fuses():
    if jax.default_backend() == "gpu" and os.getenv("JAXOPS_GPU_FUSION") != "1":
        pytest.skip("needs JAXOPS_GPU_FUSION=1")


@pytest.fixture
def fuse_all(monkeypatch):
    """Also what would lose, and however short its lines."""
    monkeypatch.setattr(costs, "_TRIP", 1e9)
    monkeypatch.setattr(costs, "_split_cost", lambda node: 0)
    # A GPU has no stage for a line of two real points.
    monkeypatch.setattr(costs, "_MIN_LENGTH", 3)

import pytest

from jaxops._rewrite.fusion import costs


@pytest.fixture
def fuse_all(monkeypatch):
    """Also what would lose, and however short its lines."""
    monkeypatch.setattr(costs, "_TRIP", 1e9)
    monkeypatch.setattr(costs, "_split_cost", lambda node: 0)
    # A GPU has no stage for a line of two real points.
    monkeypatch.setattr(costs, "_MIN_LENGTH", 3)


@pytest.fixture
def split_early(fuse_all, monkeypatch):
    """Any line of over 36 points counts as long."""
    monkeypatch.setattr(costs, "_longest_line", lambda *_: 36)
    monkeypatch.setattr(costs, "split_gains", lambda *_: True)

import pytest


@pytest.fixture(autouse=True)
def _banded_solvers_at_any_size(monkeypatch):
    """A GPU would leave these tests' small systems to its dense solvers."""
    monkeypatch.setenv("JAXOPS_DISABLE", "leave_slow_sweeps", prepend=",")

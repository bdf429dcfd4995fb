"""Products, factors and solves with banded matrices."""

"""Implements `accelerate` and `explain`: their arguments, side effects and report."""

"""Fourier transforms along sharded axes."""

"""Accelerates every program of a process: `enable`, and the command `python -m jaxops`."""

"""Tells users what jaxops does with a program, and what that gains: `explain` and `compare`."""

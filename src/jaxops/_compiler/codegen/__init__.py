"""Writes the programs of kernels, and turns a plan back into the equations of a jaxpr."""

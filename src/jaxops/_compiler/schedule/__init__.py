"""Decides what fuses, and gathers the nodes of a graph into kernels."""

"""The passes. Each takes a graph and returns one; pipeline.py has their order."""

"""Finds banded matrices in a jaxpr, and rewrites what reads them to skip their zeros."""

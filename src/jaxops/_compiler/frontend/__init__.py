"""Brings a jaxpr into a normal form, recognises JAX's idioms, and imports it into the IR."""

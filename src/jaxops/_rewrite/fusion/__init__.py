"""Fuses the steps around transforms into them. docs/architecture.md has the order of the files."""

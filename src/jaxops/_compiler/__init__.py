"""The compiler, which rewrites each marked call when JAX lowers it. Start at pipeline.py."""

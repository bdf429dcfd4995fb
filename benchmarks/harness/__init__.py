"""Compiles, checks and times a case, and keeps the raw results."""

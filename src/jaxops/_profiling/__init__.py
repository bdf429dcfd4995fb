"""Reads a compiled program and its profile, to say where its time goes."""

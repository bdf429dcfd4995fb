"""Turns raw results into the tables and charts of the documentation."""

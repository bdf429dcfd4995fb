"""The other libraries that single operations are timed against."""

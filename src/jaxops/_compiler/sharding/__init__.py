"""Partitions a sharded program, so that the rest of the compiler sees what one device runs."""

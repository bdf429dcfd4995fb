"""Measurements that need processes or a timing loop of their own, and so are no suite."""

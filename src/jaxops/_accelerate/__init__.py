"""`accelerate` and `explain`: arguments, side effects and the report."""

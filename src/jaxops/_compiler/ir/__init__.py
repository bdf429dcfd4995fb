"""The IR: a graph of immutable nodes, with its index maps, rewrite driver, printer and verifier."""

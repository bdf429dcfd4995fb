"""The pass that splits long lines, and the algorithm and layout that it uses."""

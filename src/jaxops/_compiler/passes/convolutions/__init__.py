"""The passes on linear convolutions that are written with transforms, and their analysis."""

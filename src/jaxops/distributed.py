"""Fourier transforms of arrays that are sharded along the transformed axes.

The functions take `jaxops.fft`'s arguments, give NumPy's shapes and values, and never gather the
array: they alternate local transforms with all-to-all exchanges. They also take:

- ``mesh``: the device mesh.
- ``spec``: how the signal is sharded: the input of a forward transform, the result of an inverse.
- ``spectrum_spec``: how the spectrum is sharded; by default as ``spec``. The spec that
  `best_spectrum_spec` returns saves the exchanges that would bring the spectrum back to ``spec``.
"""

from jaxops._distributed.functions import best_spectrum_spec, fftn, ifftn, irfftn, rfftn

__all__ = ["best_spectrum_spec", "fftn", "ifftn", "irfftn", "rfftn"]

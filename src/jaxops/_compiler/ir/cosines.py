"""Writes a cosine or sine transform along one axis as steps around a Fourier transform.

    type 1   the real transform of the line's even or odd extension
    type 2   that of its even points and then its odd points in reverse, times twiddles (Makhoul)
    type 3   the same steps backwards
    type 4   a complex transform of half the length between twiddles, or of twice an odd length

A sine transform of types 2 to 4 is the cosine transform with one side reversed, and with
alternating signs on the other.
"""

from typing import Any

import numpy as np
from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import applied, cast, selected_along, table_along
from jaxops._compiler.ir.index_map import changed_at
from jaxops._compiler.ir.nodes import AxisTransform, Concatenate, Node, Unpack
from jaxops._compiler.ir.runs import Run
from jaxops._fourier.dct import Dct
from jaxops._fourier.fft import Kind, Transform


def fourier_length(dct: Dct, length: int) -> int:
    """Returns the length of the Fourier transform within one of that length."""
    if dct.type == 1:
        return 2 * (length + 1 if dct.sine else length - 1)
    return length if dct.type != 4 else 2 * length if length % 2 else length // 2


def cosine_steps(x: Node, dct: Dct, eqn: Any) -> Node:
    """Returns the transform of `x`, whose lines must have the transform's length."""
    lines, n = _Lines(x, dct, eqn), dct.lengths[0]
    before, after = np.ones(n), np.ones(n)
    for factors, (first, last) in ((before, dct.in_edges), (after, dct.out_edges)):
        factors[0] *= first
        factors[-1] *= last
    if dct.type == 1:
        return lines.times(lines.first_type(lines.times(x, before)), after)
    backwards, signs = Run(n, n - 1, -1), (-1.0) ** np.arange(n)
    if dct.sine and dct.type == 2:
        before, after = before * signs, after[::-1]
    elif dct.sine:
        x, before, after = lines.picked(x, backwards), before[::-1], after * signs
    # The factor on the first bin, which a norm has, is free among the twiddles.
    spectral = after if dct.type == 2 else before
    first, spectral[0] = spectral[0], 1
    method = {2: lines.second_type, 3: lines.third_type, 4: lines.fourth_type}[dct.type]
    y = lines.times(method(lines.times(x, before), first), after)
    return lines.picked(y, backwards) if dct.sine and dct.type == 2 else y


class _Lines:
    """Makes the nodes along the transform's axis. `first` multiplies the first bin."""

    def __init__(self, x: Node, dct: Dct, eqn: Any) -> None:
        (self._axis,), (self._n,), self._dct, self._eqn = dct.axes, dct.lengths, dct, eqn
        self._real, self._complex = x.dtype, np.result_type(x.dtype, np.complex64)

    def first_type(self, x: Node) -> Node:
        n = self._n
        if not self._dct.sine:
            return self._part(self._fourier(self.picked(x, Run(n, 0), Run(n - 2, n - 2, -1))), 0)
        padded = self.picked(x, Run(1, None), Run(n, 0), Run(n + 1, None))
        return self._part(self.picked(self._fourier(padded, factor=-2), Run(n, 1)), 1)

    def second_type(self, x: Node, first: float) -> Node:
        n = self._n
        # Rows are loaded in their order, and only a buffer is read at every second point.
        if all(size == 1 for size in x.shape[self._axis + 1 :]):
            x = self._unpacked(x)
        folded = self.picked(x, Run((n + 1) // 2, 0, 2), Run(n // 2, n // 2 * 2 - 1, -2))
        z = self.times(self._fourier(folded, factor=2), self._twiddles(n // 2 + 1, 0, first))
        if (upper := (n - 1) // 2) == 0:
            return self._part(z, 0)
        mirrored = applied(lax.neg_p, self._part(self.picked(z, Run(upper, upper, -1)), 1))
        return Concatenate(x.shape, x.dtype, (self._part(z, 0), mirrored), self._axis)

    def third_type(self, x: Node, first: float) -> Node:
        n, bins = self._n, self._n // 2 + 1
        mirrored = self.picked(x, Run(1, None), Run(bins - 1, n - 1, -1))
        z = self._joined(self.picked(x, Run(bins, 0)), mirrored)
        folded = self._fourier(self.times(z, self._twiddles(bins, 0, first)), Kind.HALF_TO_REAL)
        odd = self.picked(folded, Run(n // 2, n - 1, -1), Run(n % 2, None))
        return self._unpacked(self._joined(self.picked(folded, Run((n + 1) // 2, 0)), odd))

    def fourth_type(self, x: Node, first: float) -> Node:
        n, half = self._n, self._n // 2
        x = self.times(x, np.r_[first, np.ones(n - 1)])
        if n % 2:
            z = self.times(cast(x, self._complex), self._twiddles(n, 0))
            z = self._fourier(self.picked(z, Run(n, 0), Run(n, None)), Kind.COMPLEX, 2)
            return self._part(self.times(self.picked(z, Run(n, 0)), self._twiddles(n, 0.5)), 0)
        z = self._joined(self.picked(x, Run(half, 0, 2)), self.picked(x, Run(half, n - 1, -2)))
        twiddles = self._twiddles(half, 1 / 8) ** 2
        z = self.times(self._fourier(self.times(z, twiddles), Kind.COMPLEX, 2), twiddles)
        odd = applied(lax.neg_p, self._part(self.picked(z, Run(half, half - 1, -1)), 1))
        return self._unpacked(self._joined(self._part(z, 0), odd))

    def picked(self, x: Node, *line: Run) -> Node:
        return selected_along(x, self._axis, runs.joined(line))

    def times(self, x: Node, factors: np.ndarray) -> Node:
        table = table_along(self._axis, factors.astype(x.dtype), x.shape)
        return x if (factors == 1).all() else applied(lax.mul_p, x, table)

    def _twiddles(self, count: int, shift: float, first: float = 1) -> np.ndarray:
        twiddles = np.exp(-0.5j * np.pi * (np.arange(count) + shift) / self._n)
        return twiddles * np.r_[first, np.ones(count - 1)]

    def _part(self, z: Node, part: int) -> Node:
        return applied(lax.imag_p if part else lax.real_p, z, dtype=self._real)

    def _joined(self, real: Node, imag: Node) -> Node:
        return applied(lax.complex_p, real, imag, dtype=self._complex)

    def _unpacked(self, x: Node) -> Node:
        shape = changed_at(x.shape, self._axis, self._n)
        return Unpack(shape, self._real, (x,), self._axis, eqn=self._eqn)

    def _fourier(self, x: Node, kind: Kind = Kind.REAL_TO_HALF, factor: float = 1) -> Node:
        """Returns the transform with a negative exponent, times the DCT's scale and the factor."""
        length, is_real = fourier_length(self._dct, self._n), kind == Kind.HALF_TO_REAL
        made = length // 2 + 1 if kind == Kind.REAL_TO_HALF else length
        scale = self._dct.scale * factor
        transform = Transform((self._axis,), (length,), (made,), kind, is_real, False, scale)
        shape, dtype = (
            changed_at(x.shape, self._axis, made),
            self._real if is_real else self._complex,
        )
        return AxisTransform(shape, dtype, (x,), transform, eqn=self._eqn)

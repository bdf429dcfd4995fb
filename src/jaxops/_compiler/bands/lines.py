"""Finds the zeros of a vector that is to be a row or a column of a matrix.

A boundary condition makes such vectors, also in the Jacobian that JAX derives from a residual.
"""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import entries
from jaxops._compiler.bands.matrix import Matrix, matrices_in
from jaxops._compiler.bands.views import axis_sources

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis

_SUMS = ("add", "add_any", "sub", "neg", "convert_element_type", "copy")


def nonzeros_along(analysis: "Analysis", x: Any, axis: int) -> np.ndarray | bool:
    """Flags the positions along an axis at which some element may be non-zero."""
    if (value := analysis.constants.exact(x, limit=x.aval.size)) is not None:
        return np.moveaxis(value != 0, axis, 0).reshape(value.shape[axis], -1).any(1)
    if not (eqn := analysis.graph.producer(x)):
        return True

    def of(operand: Any, own: int | None = axis) -> np.ndarray:
        if own is None or not operand.aval.ndim or operand.aval.shape[own] != x.aval.shape[axis]:
            return np.array(analysis.masks.uniform(operand) != 0)
        return analysis.line_support(operand, own)

    name = eqn.primitive.name
    if (sources := axis_sources(eqn)) is not None:
        return of(eqn.invars[0], sources[axis])
    if name == "reduce_sum":
        kept = [i for i in range(eqn.invars[0].aval.ndim) if i not in eqn.params["axes"]]
        return of(eqn.invars[0], kept[axis])
    if name in _SUMS or name == "mul":
        join = np.logical_and if name == "mul" else np.logical_or
        return functools.reduce(join, map(of, eqn.invars))
    if name == "div" and x.aval.dtype.kind not in "iu":
        return of(eqn.invars[0])
    return _of_a_matrix(analysis, eqn, axis) if name in ("slice", "gather") else True


def _of_a_matrix(analysis: "Analysis", eqn: JaxprEqn, axis: int) -> np.ndarray | bool:
    """Flags the positions in a row or a column that a slice or a gather takes from a matrix."""
    for whole in matrices_in(eqn.invars[0]):
        if eqn.primitive is lax.gather_p:
            found = entries.thin_entries_of(eqn, analysis.constants, whole)
            if found and found.value_axes == (axis,):
                return analysis.support(whole)[found.columns - found.rows + whole.rows - 1]
        elif axis in whole.axes:
            line = Matrix.of(eqn.outvars[0], sum(whole.axes) - axis, axis)
            if line.rows == 1:
                return analysis.support(line)
    return True

"""Tells quickly whether a program may have a band, so that others do not pay for the rules."""

import math
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

from jaxops._compiler.bands.masks import COMPARISONS
from jaxops._compiler.bands.matrix import MIN_SIDE
from jaxops._compiler.frontend.bodies import opened

_SIGNS = {
    *("tridiagonal_solve", "jaxops_band_part", "jaxops_triangle"),
    *("jaxops_matrix_diag", "jaxops_matrix_diag_part", "jaxops_matrix_set_diag"),
    *("jaxops_tensor_diag", "jaxops_tensor_diag_part"),
}
_INDEXING = ("gather", "scatter", "scatter-add")


def may_have_bands(program: Any) -> bool:
    """Looks for diagonal indices, a banded constant, or comparisons that bound a band."""
    pending, seen, bounds = [program], set(), 0
    while pending:
        jaxpr, consts = opened(pending.pop())
        if any(map(_may_be_banded, consts)):
            return True
        varying = {x for x in jaxpr.invars if _is_array(x)}  # What depends on an array of data.
        for eqn in jaxpr.eqns:
            name = eqn.primitive.name
            operands = [x for x in eqn.invars if isinstance(x, Var)]
            if name in _SIGNS or (name in _INDEXING and _names_entries(eqn, varying)):
                return True
            if not varying.isdisjoint(operands):
                varying.update(eqn.outvars)
            elif name in (*COMPARISONS, "abs") and _is_matrix(eqn.outvars[0].aval):
                # One inequality makes a triangle, which is not narrow.
                bounds += 1 if name in ("lt", "le", "gt", "ge") else 2
            literals = (x.val for x in eqn.invars if isinstance(x, Literal) and _is_array(x))
            if bounds > 1 or any(map(_may_be_banded, literals)):
                return True
            inner = [x for x in _jaxprs_in(eqn) if x not in seen]
            seen.update(inner)
            pending += inner
    return False


def _jaxprs_in(eqn: JaxprEqn) -> list[Any]:
    if next(jaxprs_in_params(eqn.params), None) is None:
        return []
    values = (y for x in eqn.params.values() for y in (x if isinstance(x, tuple) else (x,)))
    return [x for x in values if isinstance(x, Jaxpr | ClosedJaxpr)]


def _is_array(x: Any) -> bool:
    return bool(getattr(x.aval, "shape", ()))


def _is_matrix(x: Any) -> bool:
    return sum(isinstance(size, int) and size >= MIN_SIDE for size in x.shape) > 1


def _may_be_banded(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or not _is_matrix(value):
        return False
    return (
        2 * np.count_nonzero(value[(*[0] * (value.ndim - 2), value.shape[-2] // 2)])
        < value.shape[-1]
    )


def _names_entries(eqn: JaxprEqn, varying: set[Var]) -> bool:
    """Whether it has constant indices into a matrix, or into a long line that may be a flat one."""
    x, indices = eqn.invars[:2]
    if (isinstance(indices, Var) and indices in varying) or indices.aval.ndim < 2:
        return False
    count, width = math.prod(indices.aval.shape[:-1]), indices.aval.shape[-1]
    is_flat = (
        eqn.primitive.name != "gather"
        and isinstance(x.aval.size, int)
        and isinstance(count, int)
        and x.aval.size >= count**2 >= 200
    )
    return _is_matrix(x.aval) if width == 2 else is_flat

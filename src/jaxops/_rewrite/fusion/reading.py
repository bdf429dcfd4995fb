"""Turns a cluster's equations into nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from jaxops._rewrite import constants
from jaxops._rewrite.bodies import opened
from jaxops._rewrite.fusion import costs, elementwise, indexing, views
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.nodes import (
    Constant,
    Elementwise,
    Fourier,
    Node,
    Opaque,
    Part,
    Stacked,
    broadcast,
    plain_selections,
    reshaped,
)

# The jaxpr that an equation stands for, or None if it is to be taken as it is.
Expand = Callable[[JaxprEqn], Any]

_MAX_FOLDED_SIZE = 16  # Enough for the indices of a gather or scatter.
# NumPy and XLA agree on these to the bit.
_FOLDED = {"broadcast_in_dim", "convert_element_type", "concatenate", "reshape", "squeeze", "lt"}
_FOLDED |= {"add", "sub", "mul", "neg", "complex", "real", "imag", "conj", "select_n"}


def read(
    jaxpr: Jaxpr,
    operands: Sequence[Node],
    expand: Expand,
    device: Device,
    values: Sequence[Any],
    caller: JaxprEqn | None = None,
) -> list[Node]:
    """`operands` are its consts and then its inputs, and `values` has those that are known."""
    known = constants.Constants(jaxpr, values, constants.producers_of(jaxpr).get)
    nodes: dict[Any, Node] = dict(zip((*jaxpr.constvars, *jaxpr.invars), operands, strict=True))

    def node_of(x: Any) -> Node:
        return _constant(x.aval, x.val) if isinstance(x, Literal) else nodes[x]

    for eqn in jaxpr.eqns:
        inputs = [node_of(x) for x in eqn.invars]
        if (body := expand(eqn)) is not None:
            inner, consts = opened(body)
            fixed = [
                _constant(x.aval, value) for x, value in zip(inner.constvars, consts, strict=True)
            ]
            results = read(inner, [*fixed, *inputs], expand, device, (), caller or eqn)
        else:
            results = _results(eqn, inputs, caller or eqn, known, device)
        nodes.update(zip(eqn.outvars, results, strict=True))
    return [node_of(x) for x in jaxpr.outvars]


@jax.enable_x64(True)
def read_function(
    function: Callable[..., jax.Array], operands: Sequence[Node], device: Device
) -> Node:
    """The result of elementwise steps that jaxops itself adds."""
    traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands))
    return read(traced.jaxpr, operands, lambda eqn: None, device, ())[0]


def _constant(aval: Any, value: Any) -> Constant:
    return Constant(aval.shape, aval.dtype, (), np.asarray(value).astype(aval.dtype))


def _results(
    eqn: JaxprEqn,
    operands: list[Node],
    caller: JaxprEqn,
    known: constants.Constants,
    device: Device,
) -> list[Node]:
    name = eqn.primitive.name
    if name == "split":
        return indexing.split(eqn, *operands)
    if len(eqn.outvars) != 1:
        call = Opaque((), np.dtype(bool), tuple(operands), eqn)
        return [Part(x.aval.shape, x.aval.dtype, (call,), i) for i, x in enumerate(eqn.outvars)]
    result = eqn.outvars[0].aval
    shape, dtype = result.shape, result.dtype
    if folded := _folded(eqn, operands):
        return [folded]
    if name == "stop_gradient" or (name == "convert_element_type" and operands[0].dtype == dtype):
        return operands
    if name == "jaxops_fft":
        eqn = eqn.replace(source_info=caller.source_info)
        if not costs.why_unfused(eqn, device):
            return [_fourier(eqn, operands[0])]
    if found := indexing.recognised(eqn, operands) or views.recognised(eqn, operands, known):
        return [found]
    if (axis := _stacked_axis(eqn, operands)) is not None:
        parts = tuple(reshaped(x, (*shape[:axis], *shape[axis + 1 :])) for x in operands)
        return [Stacked(shape, dtype, parts, axis)]
    if elementwise.is_supported(eqn, device):
        whole = tuple(broadcast(x, shape, tuple(range(x.ndim))) for x in operands)
        return [Elementwise(shape, dtype, whole, eqn.primitive, eqn.params)]
    return [Opaque(shape, dtype, tuple(operands), eqn)]


def _stacked_axis(eqn: JaxprEqn, operands: Sequence[Node]) -> int | None:
    axis = {"stack": "axis", "concatenate": "dimension"}.get(eqn.primitive.name)
    if axis is None or not eqn.outvars[0].aval.shape[eqn.params[axis]] == len(operands) > 1:
        return None
    return int(eqn.params[axis])


def _folded(eqn: JaxprEqn, operands: Sequence[Node]) -> Constant | None:
    name, result = eqn.primitive.name, eqn.outvars[0].aval
    if name not in _FOLDED or not all(isinstance(x, Constant) for x in operands):
        return None
    is_uniform = all(x.value.size == 1 for x in operands) and name not in ("concatenate", "reshape")
    saturates = result.dtype.kind in "iu" and operands[-1].dtype.kind not in "biu"
    if saturates or not (is_uniform or result.size <= _MAX_FOLDED_SIZE):
        return None
    if name == "complex":  # NumPy's sum of the parts would lose infinities, and the sign of a zero.
        value = np.stack(np.broadcast_arrays(*(x.value for x in operands)), -1).view(result.dtype)
        return _constant(result, value[..., 0])
    folded = constants.evaluate(eqn, [x.value for x in operands])
    return None if folded is None else _constant(result, folded)


def _fourier(eqn: JaxprEqn, x: Node) -> Fourier:
    transform, result = eqn.params["transform"], eqn.outvars[0].aval
    before, after = {}, {}
    for axis in transform.axes:
        before[axis], after[axis] = plain_selections(
            transform, axis, x.shape[axis], result.shape[axis]
        )
    return Fourier(result.shape, result.dtype, (x,), transform, before, after, eqn)

"""Turns a cluster's equations into nodes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from jaxops._rewrite.constants import Constants
from jaxops._rewrite.fusion import costs, elementwise, indexing, views
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.elementwise import DOUBLE, SINGLE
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
    uniform,
    uniform_value,
)

_MAX_FOLDED_SIZE = 16  # Enough for the indices of a gather or scatter.
# The last bit of an operand can change the result of these by any amount.
_DISCONTINUOUS = {"lt", "le", "gt", "ge", "eq", "ne", "floor", "ceil", "round", "sign"}


def read(
    jaxpr: Jaxpr, operands: Sequence[Node], constants: Constants, device: Device
) -> list[Node]:
    """Returns the nodes of its results, given those of its inputs."""
    nodes: dict[Any, Node] = dict(zip(jaxpr.invars, operands, strict=True))

    def node_of(x: Any) -> Node:
        return _constant(x.aval, x.val) if isinstance(x, Literal) else nodes[x]

    leaving = {x for x in jaxpr.outvars if not isinstance(x, Literal)}
    for eqn in jaxpr.eqns:
        inputs = [node_of(x) for x in eqn.invars]
        is_cast = eqn.primitive.name == "convert_element_type"
        if is_cast and inputs[0].dtype == bool and eqn.outvars[0] in leaving:
            # XLA must see this cast to turn a later product with the mask into a selection.
            results: list[Node] = [
                Opaque(inputs[0].shape, eqn.outvars[0].aval.dtype, tuple(inputs), eqn)
            ]
        else:
            results = _results(eqn, inputs, constants, device)
        nodes.update(zip(eqn.outvars, results, strict=True))
    return [node_of(x) for x in jaxpr.outvars]


@jax.enable_x64(True)
def read_function(
    function: Callable[..., jax.Array], operands: Sequence[Node], device: Device
) -> Node:
    """The result of elementwise steps that jaxops itself adds."""
    traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands))
    return read(traced.jaxpr, operands, Constants(traced), device)[0]


def _constant(aval: Any, value: Any) -> Constant:
    return Constant(aval.shape, aval.dtype, (), np.asarray(value).astype(aval.dtype))


def _results(
    eqn: JaxprEqn, operands: list[Node], constants: Constants, device: Device
) -> list[Node]:
    name = eqn.primitive.name
    if name == "split":
        return indexing.split(eqn, *operands)
    if len(eqn.outvars) != 1:
        call = Opaque((), np.dtype(bool), tuple(operands), eqn)
        return [Part(x.aval.shape, x.aval.dtype, (call,), i) for i, x in enumerate(eqn.outvars)]
    result = eqn.outvars[0].aval
    shape, dtype = result.shape, result.dtype
    if (value := constants.exact(eqn.outvars[0], _MAX_FOLDED_SIZE)) is not None and (
        value.size == 1 or result.size <= _MAX_FOLDED_SIZE
    ):
        return [_constant(result, value)]
    if name == "stop_gradient" or (name == "convert_element_type" and operands[0].dtype == dtype):
        return operands
    if name == "jaxops_fft" and not costs.why_unfused(eqn, device):
        return [_fourier(eqn, operands[0])]
    if found := indexing.recognised(eqn, operands) or views.recognised(
        eqn, operands, constants.exact
    ):
        return [found]
    if (axis := _stacked_axis(eqn, operands)) is not None:
        parts = tuple(reshaped(x, (*shape[:axis], *shape[axis + 1 :])) for x in operands)
        return [Stacked(shape, dtype, parts, axis)]
    if not elementwise.is_supported(eqn, device) or _needs_xlas_rounding(eqn, operands, constants):
        return [Opaque(shape, dtype, tuple(operands), eqn)]
    whole = tuple(broadcast(x, shape, tuple(range(x.ndim))) for x in operands)
    if name == "div" and dtype in (SINGLE, DOUBLE) and (divisor := uniform_value(whole[1])):
        # XLA multiplies by a constant's reciprocal, which decides ties such as 16 / 48 < 1 / 3.
        with np.errstate(all="ignore"):
            reciprocal = uniform(shape, dtype, 1 / dtype.type(divisor))
        return [Elementwise(shape, dtype, (whole[0], reciprocal), lax.mul_p, _product_parameters())]
    return [Elementwise(shape, dtype, whole, eqn.primitive, eqn.params)]


@functools.cache
def _product_parameters() -> dict[str, Any]:
    """The parameters of a plain product, which vary with JAX's version."""
    return jax.make_jaxpr(lax.mul)(1.0, 1.0).eqns[0].params


def _needs_xlas_rounding(eqn: JaxprEqn, operands: Sequence[Node], constants: Constants) -> bool:
    """Whether it makes a mask or indices from a grid of constants, which is full of exact ties."""
    name, result = eqn.primitive.name, eqn.outvars[0]
    jumps = name in _DISCONTINUOUS or (
        name == "convert_element_type" and result.aval.dtype.kind in "biu"
    )
    is_computed = any(isinstance(x, Elementwise) and x.dtype.kind not in "biu" for x in operands)
    # A sum of squares is zero however it is rounded.
    tests_for_zero = name in ("eq", "ne", "gt") and uniform_value(operands[1]) == 0
    return jumps and is_computed and not tests_for_zero and constants(result) is not None


def _stacked_axis(eqn: JaxprEqn, operands: Sequence[Node]) -> int | None:
    axis = {"stack": "axis", "concatenate": "dimension"}.get(eqn.primitive.name)
    if axis is None or not eqn.outvars[0].aval.shape[eqn.params[axis]] == len(operands) > 1:
        return None
    return int(eqn.params[axis])


def _fourier(eqn: JaxprEqn, x: Node) -> Fourier:
    transform, result = eqn.params["transform"], eqn.outvars[0].aval
    before, after = {}, {}
    for axis in transform.axes:
        before[axis], after[axis] = plain_selections(
            transform, axis, x.shape[axis], result.shape[axis]
        )
    return Fourier(result.shape, result.dtype, (x,), transform, before, after, eqn)

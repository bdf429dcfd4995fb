"""Imports the equations of a cluster into the IR. What no rule recognises is an `Opaque` node."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from jaxops._compiler.codegen.elementwise import is_supported
from jaxops._compiler.debugging import is_enabled
from jaxops._compiler.frontend import gathers, indexing
from jaxops._compiler.frontend.constants import Constants, producers_of
from jaxops._compiler.frontend.idioms import Idioms
from jaxops._compiler.frontend.jaxpr_graph import holder_of, is_plain
from jaxops._compiler.frontend.transforms import TRANSFORMS, left_alone, transform_of
from jaxops._compiler.ir.building import broadcast, uniform
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import (
    Constant,
    Elementwise,
    Input,
    Iota,
    Node,
    Opaque,
    Result,
    is_zero,
    uniform_value,
)
from jaxops._compiler.ir.transforms import transformed
from jaxops._compiler.target import Target

_MAX_FOLDED_SIZE = 16  # Enough for the indices of a gather or scatter.
# The last bit of an operand can change the result of these primitives by any amount.
_DISCONTINUOUS = {"lt", "le", "gt", "ge", "eq", "ne", "floor", "ceil", "round", "sign"}
# The elementwise primitives that a transform can absorb even where it runs unfused.
_FOLDABLE = ("conj", "real", "convert_element_type")
_KEEPING_ZEROS = ("add", "mul", "complex", "real", "imag", "convert_element_type")
_SMALL_POWERS = (-1, 2, 3, 4)  # Products give these powers as accurately as `pow`, and far faster.


def imported(
    jaxpr: Jaxpr,
    constants: Constants,
    target: Target,
    residuals: Container[Var],
    refused: Container[JaxprEqn],
) -> Graph:
    """`refused` has the transforms that are to stay as they were written."""
    inputs = tuple(Input(x.aval.shape, x.aval.dtype, (), x in residuals) for x in jaxpr.invars)
    return Graph(inputs, _Importer(jaxpr, constants, target, refused).results(inputs), target)


@jax.enable_x64(True)
def imported_function(
    function: Callable[..., jax.Array], operands: Sequence[Node], target: Target
) -> Node:
    """Returns the node for elementwise steps that a pass adds, which it writes in `jax.lax`."""
    traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands))
    return _Importer(traced.jaxpr, Constants(traced), target, ()).results(operands)[0]


def constant_of(aval: Any, value: Any) -> Constant:
    return Constant(aval.shape, aval.dtype, (), np.asarray(value).astype(aval.dtype))


class _Importer:
    def __init__(
        self, jaxpr: Jaxpr, constants: Constants, target: Target, refused: Container[JaxprEqn]
    ) -> None:
        self._jaxpr, self._constants, self._target = jaxpr, constants, target
        self._refused = refused
        self._nodes: dict[Var, Node] = {}
        self._idioms = Idioms(producers_of(jaxpr).get, constants, self._node_of)
        self._leaving = {x for x in jaxpr.outvars if isinstance(x, Var)}
        self._rounded: set[Node] = set()  # The nodes that depend on floating-point arithmetic.
        self._verbatim: dict[Var, Node] = {}

    def results(self, inputs: Sequence[Node]) -> tuple[Node, ...]:
        self._nodes.update(zip(self._jaxpr.invars, inputs, strict=True))
        for eqn in self._jaxpr.eqns:
            operands = tuple(map(self._node_of, eqn.invars))
            for x, node in zip(eqn.outvars, self._results_of(eqn, operands), strict=True):
                self._nodes[x] = node
                is_arithmetic = isinstance(node, Elementwise) and node.dtype.kind not in "biu"
                if is_arithmetic or not self._rounded.isdisjoint(operands):
                    self._rounded.add(node)
        return tuple(map(self._node_of, self._jaxpr.outvars))

    def _node_of(self, x: Any) -> Node:
        return constant_of(x.aval, x.val) if isinstance(x, Literal) else self._nodes[x]

    def _results_of(self, eqn: JaxprEqn, operands: tuple[Node, ...]) -> Sequence[Node]:
        if eqn.primitive.name in ("split", "unstack") and not self._target.no_fusion:
            return indexing.parts(eqn, *operands)
        if len(eqn.outvars) != 1 or eqn in self._refused:
            return _opaque(left_alone(eqn), operands)
        if self._needs_xlas_rounding(eqn, operands):
            return [self._as_written(eqn.outvars[0])]
        if node := self._recognised(eqn, operands):
            return [node]
        return _opaque(eqn, operands)

    def _as_written(self, root: Var) -> Node:
        """Imports all that a variable is computed from as it is, so that no pass can change it."""
        producers, pending = producers_of(self._jaxpr), [root]
        while pending:
            eqn = producers[pending[-1]]
            if eqn.primitive.name == "copy" and isinstance(literal := eqn.invars[0], Literal):
                # The literal was an argument of an inlined call, through which XLA folds later.
                eqn = holder_of(eqn.outvars[0], constant_of(literal.aval, literal.val).value)
            inner = [x for x in eqn.invars if isinstance(x, Var) and x in producers]
            if missing := [x for x in inner if x not in self._verbatim]:
                pending += missing
            elif pending.pop() not in self._verbatim:
                operands = (
                    self._verbatim[x] if x in inner else self._node_of(x) for x in eqn.invars
                )
                self._verbatim.update(zip(eqn.outvars, _opaque(eqn, (*operands,)), strict=True))
        return self._verbatim[root]

    def _recognised(self, eqn: JaxprEqn, operands: tuple[Node, ...]) -> Node | None:
        name, (result,) = eqn.primitive.name, eqn.outvars
        if name in TRANSFORMS:
            transform = transform_of(eqn)
            folded = ("the steps around its FFT",) * transform.is_optional
            return transformed(operands[0], transform, eqn, folded)
        if name == "convert_element_type" and operands[0].dtype == bool and result in self._leaving:
            return None  # XLA must see this cast, to turn a later product into a selection.
        if is_plain(result.aval):
            value = self._constants.exact(result, _MAX_FOLDED_SIZE)
            if value is not None and (value.size == 1 or result.aval.size <= _MAX_FOLDED_SIZE):
                return constant_of(result.aval, value)
            if name == "iota" and _counts_exactly(result.aval, eqn.params["dimension"]):
                return Iota(
                    result.aval.shape, result.aval.dtype, (), eqn.params["dimension"], eqn=eqn
                )
        # Sums of zeros, as `zeros + 0j` writes them, are not rounded, and may be padding.
        if name in _KEEPING_ZEROS and is_plain(result.aval) and all(map(is_zero, operands)):
            return uniform(result.aval.shape, result.aval.dtype, 0)
        if name == "add_any" and is_plain(result.aval) and any(map(is_zero, operands)):
            return operands[is_zero(operands[0])]
        is_needless_cast = name == "convert_element_type" and operands[0].dtype == result.aval.dtype
        is_copy = name == "stop_gradient" or (name == "copy" and isinstance(eqn.invars[0], Var))
        if is_copy or (is_needless_cast and eqn.params.get("sharding") is None):
            return operands[0]
        return (
            self._idioms.ending_at(eqn)
            or self._movement(eqn, operands)
            or self._elementwise(eqn, operands)
        )

    def _movement(self, eqn: JaxprEqn, operands: tuple[Node, ...]) -> Node | None:
        """Where nothing fuses, only the movement that a transform's own call can do is of use."""
        name = eqn.primitive.name
        if self._target.no_fusion and not (name in indexing.TRANSPOSES or _resizes_ends(eqn)):
            return None
        if name == "pad":
            operands = (operands[0], self._padding_of(eqn))
            if self._target.no_fusion and not is_zero(operands[1]):
                return None
        node = indexing.RULES[name](eqn, *operands) if name in indexing.RULES else None
        return node or self._indexed(eqn, operands)

    def _indexed(self, eqn: JaxprEqn, operands: tuple[Node, ...]) -> Node | None:
        """Recognises the gathers and scatters that are more than one box at constant indices."""
        if eqn.primitive in (lax.gather_p, lax.scatter_add_p):
            indices = self._constants.exact(eqn.invars[1])
            index = None if indices is None else gathers.evenly_spaced(eqn, indices)
            if eqn.primitive is lax.scatter_add_p:
                return gathers.overlap_add(eqn, operands[0], operands[2], index) if index else None
            if index and (node := gathers.frames(eqn, operands[0], index)):
                return node
        is_load = eqn.primitive in (lax.gather_p, lax.dynamic_slice_p)
        return gathers.as_load(eqn, operands) if is_load and is_enabled("load_gathers") else None

    def _padding_of(self, pad: JaxprEqn) -> Node:
        value = self._constants.exact(x := pad.invars[1], limit=1)
        return self._node_of(x) if value is None else constant_of(x.aval, value)

    def _elementwise(self, eqn: JaxprEqn, operands: tuple[Node, ...]) -> Node | None:
        name, result = eqn.primitive.name, eqn.outvars[0].aval
        shape, dtype = result.shape, result.dtype
        # The broadcast of an operand would lose the sharding that the equation expects.
        is_foldable = name in _FOLDABLE and eqn.params.get("sharding") is None
        if not (is_foldable or all(is_plain(x.aval) for x in (*eqn.invars, *eqn.outvars))):
            return None
        if not is_supported(eqn, self._target):
            return None
        whole = tuple(broadcast(x, shape, tuple(range(x.ndim))) for x in operands)
        exponent = uniform_value(whole[1]) if name == "pow" and dtype.kind == "f" else None
        if exponent == 1:
            return whole[0]
        if exponent in _SMALL_POWERS:
            params = {"y": int(exponent)}
            return Elementwise(shape, dtype, whole[:1], lax.integer_pow_p, params, eqn=eqn)
        return Elementwise(shape, dtype, whole, eqn.primitive, eqn.params, eqn=eqn)

    def _needs_xlas_rounding(self, eqn: JaxprEqn, operands: Sequence[Node]) -> bool:
        """Whether the equation makes a mask or indices from constants, which often tie exactly."""
        name, result = eqn.primitive.name, eqn.outvars[0]
        jumps = name in _DISCONTINUOUS or (
            name == "convert_element_type" and result.aval.dtype.kind in "biu"
        )
        is_computed = any(x in self._rounded and x.dtype.kind not in "biu" for x in operands)
        # A sum of squares is zero however it is rounded.
        tests_for_zero = name in ("eq", "ne", "gt") and uniform_value(operands[1]) == 0
        return jumps and is_computed and not tests_for_zero and self._constants(result) is not None


def _opaque(eqn: JaxprEqn, operands: tuple[Node, ...]) -> list[Node]:
    avals = [x.aval for x in eqn.outvars]
    if len(avals) == 1:
        return [Opaque(avals[0].shape, avals[0].dtype, operands, eqn=eqn)]
    call = Opaque((), np.dtype(bool), operands, eqn=eqn)
    return [Result(x.shape, x.dtype, (call,), i) for i, x in enumerate(avals)]


def _counts_exactly(aval: Any, axis: int) -> bool:
    """Whether every index along the axis fits both the dtype and a kernel's 32-bit integers."""
    is_wide = aval.dtype.kind in "iuf" and aval.dtype.itemsize >= 4
    return is_wide and aval.shape[axis] < 2**31 - 1


def _resizes_ends(eqn: JaxprEqn) -> bool:
    """Whether the equation only pads or crops at the ends of unsharded axes of known size."""
    if eqn.primitive.name == "slice":
        widths = (*eqn.params["start_indices"], *(n - 1 for n in eqn.params["strides"] or ()))
    elif eqn.primitive.name == "pad":
        widths = tuple(n for low, _, gap in eqn.params["padding_config"] for n in (low, gap))
    else:
        return False
    x, y = eqn.invars[0].aval, eqn.outvars[0].aval
    resized = [i for i in range(x.ndim) if x.shape[i] != y.shape[i]]
    is_known = all(isinstance(n, int) for i in resized for n in (x.shape[i], y.shape[i]))
    return is_known and all(n == 0 for n in widths) and not any(x.sharding.spec[i] for i in resized)

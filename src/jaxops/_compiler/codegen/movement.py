"""Gives each remaining transpose, band part and diagonal to a native kernel or to XLA.

A native kernel reads and writes whole arrays. XLA can make the same step part of a neighbour, at no
cost. So the kernel gets only what stands alone: between arrays that are in memory anyway.
"""

import functools
import itertools
import math

import jax
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Var

from jaxops._compiler import debugging
from jaxops._compiler.codegen.calls import Call
from jaxops._compiler.decisions import Decision
from jaxops._compiler.frontend.context import Context
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph
from jaxops._compiler.frontend.transforms import OWN_TRANSFORMS, STFTS
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.arguments import is_packed
from jaxops._movement.transpose import permute

_OPERATIONS = {
    "transpose": "transpose",
    "jaxops_transpose": "transpose",
    "jaxops_band_part": "band_part",
    "jaxops_dynamic_band_part": "band_part",
    "jaxops_triangle": "tril or triu",
    "jaxops_matrix_diag": "matrix_diag",
    "jaxops_matrix_diag_part": "matrix_diag_part",
    "jaxops_matrix_set_diag": "matrix_set_diag",
    "jaxops_tensor_diag": "tensor_diag",
    "jaxops_tensor_diag_part": "tensor_diag_part",
    "jaxops_cudnn_order_switch": "order switch",
}
VIEWS = ("reshape", "squeeze")  # These primitives move no data.
# A smaller result stays in cache, where the native kernels gain nothing that can be relied on.
MIN_NATIVE_BYTES = {"cpu": 8 << 20, "cuda": 16 << 20}
_GPU_TILE = 32


def place_movement(jaxpr: Jaxpr, context: Context, target: Target) -> tuple[Jaxpr, list[Decision]]:
    has_movement = any(eqn.primitive.name in _OPERATIONS for eqn in jaxpr.eqns)
    if not has_movement or not debugging.is_enabled("place_movement"):
        return jaxpr, []
    graph, decisions = JaxprGraph(jaxpr, may_inline=lambda eqn: False), []
    inputs, stores_results = {jaxpr.invars[i] for i in context.in_memory}, context.stores_results
    # Every operation is judged before any of its neighbours has changed.
    placed = [
        (eqn, _why_not_native(eqn, graph, inputs, stores_results) or _why_no_gain(eqn, target))
        for eqn in graph.equations()
        if eqn.primitive.name in _OPERATIONS
    ]
    for eqn, reason in placed:
        name, x = eqn.primitive.name, eqn.invars[0].aval
        action = "xla" if reason else "native"
        if implementation := eqn.params.get("implementation"):
            action, reason = implementation, f"it asks for implementation={implementation!r}"
        elif not reason:
            reason = "it is large, and XLA would write it out on its own"
            if name == "transpose":
                axes = tuple(map(int, eqn.params["permutation"]))
                native = functools.partial(permute, axes=axes, conjugate=False, implementation=None)
                graph.replace_by_call(eqn, native, eqn.invars)
        elif name == "jaxops_transpose" and _feeds_a_product(eqn, graph):
            # The XLA form moves narrow floats as integers, which would hide it from the product.
            graph.replace(
                eqn, primitive=lax.transpose_p, params={"permutation": eqn.params["axes"]}
            )
        elif name != "transpose":
            graph.replace(eqn, params=eqn.params | {"implementation": "xla"})
        traceback, is_trivial = eqn.source_info.traceback, action == "xla"
        decisions.append(Decision(traceback, _OPERATIONS[name], x, action, reason, is_trivial))
    return graph.to_jaxpr(), decisions


def _is_unfusable(eqn: JaxprEqn) -> bool:
    """Whether XLA must have the equation's operands and results in memory."""
    name, implementation = eqn.primitive.name, eqn.params.get("implementation")
    if name == "fft" or isinstance(eqn.params.get("call"), Call):
        return True
    if name in (*OWN_TRANSFORMS, *STFTS, "jaxops_convolve"):
        return implementation != "xla"
    return name in _OPERATIONS and implementation in ("native", "cudnn")


def _consumers(x: Var, graph: JaxprGraph) -> list[JaxprEqn | None]:
    """Returns the equations that read `x`, through any views. None stands for the caller."""
    consumers: list[JaxprEqn | None] = []
    pending = [x]
    while pending:
        x = pending.pop()
        consumers += [None] * graph.is_result(x)
        for eqn in graph.users(x):
            if eqn.primitive.name in VIEWS:
                pending += eqn.outvars
            else:
                consumers.append(eqn)
    return consumers


def _feeds_a_product(eqn: JaxprEqn, graph: JaxprGraph) -> bool:
    names = {user.primitive.name for user in _consumers(eqn.outvars[0], graph) if user}
    return not eqn.params["conjugate"] and bool(names & {"dot_general", "conv_general_dilated"})


def _why_not_native(
    eqn: JaxprEqn, graph: JaxprGraph, inputs: set[Var], stores_results: bool
) -> str:
    """`inputs` has those of the jaxpr's inputs that are in memory anyway."""
    x = eqn.invars[0]
    if versions.is_placed_elsewhere(eqn.ctx):
        return "it is under compute_on"
    if (
        not isinstance(x.aval.dtype, np.dtype)
        or x.aval.dtype == jax.dtypes.float0
        or is_packed(x.aval.dtype)
    ):
        return "the kernels do not take its dtype"
    if axes := eqn.params.get("permutation") or eqn.params.get("axes"):
        moved = [axis for axis in axes if x.aval.shape[axis] != 1]
        if moved == sorted(moved):
            return "it moves no data"
    for user in _consumers(eqn.outvars[0], graph):
        if user is None and not stores_results:
            return "XLA may fuse it with what follows this loop, branch, call or derivative"
        if user and not _is_unfusable(user):
            return f"XLA may absorb it in the {user.primitive.name} after it"
    while (producer := graph.producer(x)) and producer.primitive.name in VIEWS:
        x = producer.invars[0]
    if producer:
        is_in_memory = _is_unfusable(producer)
        return (
            "" if is_in_memory else f"XLA may absorb it in the {producer.primitive.name} before it"
        )
    is_in_memory = isinstance(x, Var) and x in inputs
    return "" if is_in_memory else "XLA may fuse it with what makes its operand"


def _why_no_gain(eqn: JaxprEqn, target: Target) -> str:
    result = eqn.outvars[0].aval
    if target.no_kernels:
        return target.no_kernels
    if target.partitions(result):
        return "XLA partitions its own data movement with fewer copies"
    if not isinstance(result.size, int):
        return "its size is symbolic"
    if result.size * result.dtype.itemsize < (least := MIN_NATIVE_BYTES[target.platform]):
        return f"under {least >> 20} MiB, XLA is about as fast"
    if target.is_gpu and _has_whole_tiles(eqn):
        return "its tiles are whole, which XLA transposes as fast as a copy"
    return ""


def _has_whole_tiles(eqn: JaxprEqn) -> bool:
    """Whether it swaps the last axes with others, and both have a multiple of XLA's tile size."""
    axes, shape = eqn.params.get("permutation") or eqn.params.get("axes"), eqn.invars[0].aval.shape
    if not axes or axes[-1] == len(axes) - 1:
        return False
    # Axes that are neighbours in both the operand and the result move as one.
    groups = itertools.groupby(enumerate(axes), lambda pair: pair[1] - pair[0])
    runs = [[axis for _, axis in group] for _, group in groups]
    return all(math.prod(shape[i] for i in run) % _GPU_TILE == 0 for run in (max(runs), runs[-1]))

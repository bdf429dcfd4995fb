"""Gives each transpose, band part and diagonal to a native kernel or to XLA.

A native kernel reads and writes whole arrays. XLA can make the same step part of a neighbour, at no
cost. So the kernel gets only what stands alone: between arrays that are in memory anyway.
"""

import functools

import jax
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Var

from jaxops._core import versions
from jaxops._core.arguments import is_packed
from jaxops._movement.transpose import permute
from jaxops._rewrite.fusion.stfts import STFTS
from jaxops._rewrite.graph import Graph
from jaxops._rewrite.notes import Note
from jaxops._rewrite.setting import Setting
from jaxops._rewrite.transforms import OWN_TRANSFORMS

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
_VIEWS = ("reshape", "squeeze")  # They move nothing.
# Of the result. Below this, data stays in cache and the kernels gain nothing that can be relied on.
_MIN_NATIVE_BYTES = {"cpu": 8 << 20, "cuda": 16 << 20}


def place_movement(graph: Graph, setting: Setting, inputs: set[Var], stores_results: bool) -> None:
    """`inputs` are those that are in memory anyway."""
    # Each is judged among its neighbours as they were written.
    placed = [
        (eqn, _why_not_native(eqn, graph, inputs, stores_results) or _why_no_gain(eqn, setting))
        for eqn in graph.equations()
        if eqn.primitive.name in _OPERATIONS
    ]
    for eqn, reason in placed:
        name, x = eqn.primitive.name, eqn.invars[0].aval
        note = Note(eqn.source_info.traceback, _OPERATIONS[name], x, "xla", reason)
        if implementation := eqn.params.get("implementation"):
            reason = f"it asks for implementation={implementation!r}"
            note = note._replace(action=implementation, reason=reason)
        elif not reason:
            reason = "it is large, and XLA would write it out on its own"
            note = note._replace(action="native", reason=reason)
            if name == "transpose":
                axes = tuple(map(int, eqn.params["permutation"]))
                native = functools.partial(permute, axes=axes, conjugate=False, implementation=None)
                eqn = graph.replace_by_call(eqn, native, eqn.invars)
        elif name == "jaxops_transpose" and _feeds_a_product(eqn, graph):
            # The XLA form moves narrow floats as integers, which would hide it from the product.
            eqn = graph.replace(
                eqn, primitive=lax.transpose_p, params={"permutation": eqn.params["axes"]}
            )
        elif name != "transpose":
            eqn = graph.replace(eqn, params=eqn.params | {"implementation": "xla"})
        graph.note(eqn, note)


def _is_unfusable(eqn: JaxprEqn) -> bool:
    name, implementation = eqn.primitive.name, eqn.params.get("implementation")
    if name == "fft":
        return True
    if name in (*OWN_TRANSFORMS, *STFTS, "jaxops_convolve"):
        return implementation != "xla"
    return name in _OPERATIONS and implementation in ("native", "cudnn")


def _consumers(x: Var, graph: Graph) -> list[JaxprEqn | None]:
    """None stands for the jaxpr's caller."""
    consumers: list[JaxprEqn | None] = []
    pending = [x]
    while pending:
        x = pending.pop()
        consumers += [None] * graph.is_result(x)
        for eqn in graph.users(x):
            if eqn.primitive.name in _VIEWS:
                pending += eqn.outvars
            else:
                consumers.append(eqn)
    return consumers


def _feeds_a_product(eqn: JaxprEqn, graph: Graph) -> bool:
    names = {user.primitive.name for user in _consumers(eqn.outvars[0], graph) if user}
    return not eqn.params["conjugate"] and bool(names & {"dot_general", "conv_general_dilated"})


def _why_not_native(eqn: JaxprEqn, graph: Graph, inputs: set[Var], stores_results: bool) -> str:
    x = eqn.invars[0]
    if versions.is_placed_elsewhere(eqn):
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
    while (producer := graph.producer(x)) and producer.primitive.name in _VIEWS:
        x = producer.invars[0]
    if producer:
        is_in_memory = _is_unfusable(producer)
        return (
            "" if is_in_memory else f"XLA may absorb it in the {producer.primitive.name} before it"
        )
    is_in_memory = isinstance(x, Var) and x in inputs
    return "" if is_in_memory else "XLA may fuse it with what makes its operand"


def _why_no_gain(eqn: JaxprEqn, setting: Setting) -> str:
    result = eqn.outvars[0].aval
    if setting.no_kernels:
        return setting.no_kernels
    if setting.partitions(result):
        return "XLA partitions its own data movement with fewer copies"
    if not isinstance(result.size, int):
        return "its size is symbolic"
    if result.size * result.dtype.itemsize < (least := _MIN_NATIVE_BYTES[setting.platform]):
        return f"under {least >> 20} MiB, XLA is about as fast"
    return ""

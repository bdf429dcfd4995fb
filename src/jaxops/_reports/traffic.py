"""Estimates how many bytes a call of a jaxpr reads and writes, operation by operation.

The estimate takes XLA at its best: all elementwise steps, selections and reductions between the
other operations are one loop, which reads each array once. Caches are ignored.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.bands.packing import pack_p
from jaxops._compiler.codegen.calls import Call
from jaxops._compiler.codegen.movement import VIEWS
from jaxops._compiler.frontend.bodies import CALLS, REGION, bodies_of, opened, trip_count
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_library_call
from jaxops._compiler.frontend.transforms import STFTS, TRANSFORMS
from jaxops._distributed.collectives import COLLECTIVES

_TRANSFORMS = (*TRANSFORMS, *STFTS, "jaxops_convolve")
_SELECTIONS = ("slice", "dynamic_slice", "gather", pack_p.name)
# XLA keeps the operands and results of these primitives in memory.
_UNFUSABLE = {
    *_TRANSFORMS,
    *(primitive.name for primitive in COLLECTIVES),
    *("dot_general", "conv_general_dilated", "sort", "top_k"),
    *("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"),
    *("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max"),
    *("cholesky", "eig", "eigh", "lu", "qr", "svd", "triangular_solve", "tridiagonal_solve"),
    *("custom_partitioning", "ffi_call", "pallas_call", "pure_callback"),
}


class Pass(NamedTuple):
    """An operation that works in memory, or else a read or a write by one of XLA's loops."""

    eqn: JaxprEqn | None  # None stands for XLA's loops.
    traceback: Any
    bytes: int  # The bytes of all runs together.
    runs: int = 1

    @property
    def is_native(self) -> bool:
        return self.eqn is not None and _is_native(self.eqn)

    @property
    def is_transform(self) -> bool:
        return self.eqn is not None and self.eqn.primitive.name in _TRANSFORMS


def bytes_of(x: Any) -> int:
    """Returns the size of anything with a shape and a dtype. A symbolic length counts as 1."""
    lengths = (n if isinstance(n, int) else 1 for n in getattr(x, "shape", (0,)))
    return math.prod(lengths) * getattr(getattr(x, "dtype", None), "itemsize", 0)


def passes_of(whole: Any) -> Iterator[Pass]:
    """Yields the passes of an open or closed jaxpr. A loop of unknown length counts as one run."""
    jaxpr = JaxprGraph(opened(whole)[0], lambda eqn: eqn.primitive.name in CALLS).to_jaxpr()
    viewed: dict[Var, Var] = {}
    unstored: set[Var] = set()  # The values that so far exist only inside XLA's loops.
    computed: set[Var] = set()
    reads: dict[Var, int] = {}

    def arrays(atoms: Any) -> list[Var]:
        return list(dict.fromkeys(viewed.get(x, x) for x in atoms if isinstance(x, Var)))

    def stored(atoms: Any) -> Iterator[Pass]:
        for x in unstored.intersection(arrays(atoms)):
            unstored.remove(x)
            yield Pass(None, None, bytes_of(x.aval))

    for eqn in jaxpr.eqns:
        name, operands = eqn.primitive.name, arrays(eqn.invars)
        if name in VIEWS and operands:
            viewed[eqn.outvars[0]] = operands[0]
        elif name == "dynamic_update_slice":
            yield Pass(None, None, bytes_of(eqn.invars[1].aval))
        elif name in _UNFUSABLE or _is_native(eqn) or bodies_of(eqn):
            yield from stored(eqn.invars)
            yield from _passes_within(eqn)
        else:
            for x in set(operands) - computed:
                part = eqn.outvars[0] if name in _SELECTIONS else x
                reads[x] = min(reads.get(x, 0) + bytes_of(part.aval), bytes_of(x.aval))
            computed.update(eqn.outvars)
            unstored.update(eqn.outvars)
    yield from stored(jaxpr.outvars)
    yield Pass(None, None, sum(reads.values()))


def _is_native(eqn: JaxprEqn) -> bool:
    is_kernel = eqn.primitive not in COLLECTIVES and eqn.primitive.name != REGION
    return (
        is_kernel
        and eqn.primitive.name.startswith("jaxops_")
        and eqn.params.get("implementation") != "xla"
    )


def _passes_within(eqn: JaxprEqn) -> Iterator[Pass]:
    traceback = eqn.source_info.traceback
    bodies = [body.jaxpr for body in bodies_of(eqn) if body.jaxpr]
    if bodies and eqn.primitive.name == "custom_linear_solve":
        bodies = [eqn.params["jaxprs"].solve]  # Its other functions serve only derivatives.
    runs = trip_count(eqn)
    for inner in (inner for body in bodies for inner in passes_of(body)):
        origin = traceback if is_library_call(eqn) else inner.traceback
        yield Pass(inner.eqn, origin, runs * inner.bytes, runs * inner.runs)
    if bodies:
        return
    arrays: list[Any] = [x.aval for x in (*eqn.invars, *eqn.outvars)]
    if isinstance(call := eqn.params.get("call"), Call):
        arrays = [*call.chain.operands, *call.chain.results]  # It moves only a slice of a stack.
    # A transform takes a pass for each of its axes.
    axes = eqn.params.get("fft_lengths") or getattr(eqn.params.get("transform"), "axes", ())
    yield Pass(eqn, traceback, max(len(axes), 1) * sum(map(bytes_of, arrays)))

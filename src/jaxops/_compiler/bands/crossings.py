"""Finds the bands among a body's inputs and results, by their zeros or by their readers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.bands import costs, elementwise, packing
from jaxops._compiler.bands.analysis import Analysis
from jaxops._compiler.bands.calls import Call
from jaxops._compiler.bands.layouts import Diagonals
from jaxops._compiler.bands.matrix import Matrix, Support, matrices_in
from jaxops._compiler.frontend.constants import Constants
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_jit
from jaxops._compiler.target import Target

_MAX_ITERATIONS = 4  # A carry's band that still grows after this many iterations is taken as dense.
_Band = tuple[tuple[int, int], Support]  # The axes of a body's own value, and its diagonals.


@dataclasses.dataclass(frozen=True)
class Crossing:
    """How one input or result of a body is packed. A stack of them has `leading` more axes."""

    axes: tuple[int, int]
    layout: Diagonals

    def axes_in(self, leading: int) -> tuple[int, int]:
        return self.axes[0] + leading, self.axes[1] + leading

    def pack(self, x: jax.Array) -> jax.Array:
        return packing.pack(x, self.axes, self.layout)

    def unpack(self, x: jax.Array, leading: int = 0) -> jax.Array:
        return packing.unpack(x, self.axes_in(leading), self.layout)


def crossings_of(outside: Analysis, call: Call) -> tuple[dict[int, Crossing], dict[int, Crossing]]:
    """Returns how to pack the body's inputs, and how its results, by their positions."""
    graph, (start, count) = (
        JaxprGraph(call.body.jaxpr, is_jit),
        (call.carries.start, len(call.carries)),
    )
    jaxpr = graph.to_jaxpr()
    found = {i: _narrow(outside, x, call.sliced_axes(i)) for i, x in enumerate(call.operands)}
    bands = {i: band for i, band in found.items() if band}
    inside, bands = _settled(call, graph, bands, outside.target)
    inputs = {
        i: _crossing(jaxpr.invars[i], band) for i, band in bands.items() if i not in call.tested
    }
    # A result with many diagonals would be slow to unpack, should anything need it whole.
    inputs = {i: x for i, x in inputs.items() if i not in call.carries or x.layout.is_unrolled}
    results = {i - start: x for i, x in inputs.items() if i in call.carries}
    for j, y in enumerate(jaxpr.outvars):
        if j in results or (j < count and j + start in call.tested):
            continue
        band = _narrow(inside, y) if j >= count else None
        if band and (crossing := _crossing(y, band)).layout.is_unrolled:
            results[j] = crossing
        elif band := _read(outside.graph, graph, call, j):
            results[j] = _crossing(y, band)
            inputs |= {j + start: results[j]} if j < count else {}
    return inputs, results


def _crossing(atom: Any, band: _Band) -> Crossing:
    return Crossing(band[0], Matrix.of(atom, *band[0]).diagonals(band[1]))


def _narrow(analysis: Analysis, atom: Any, leading: int = 0) -> _Band | None:
    for m in (m for m in matrices_in(atom) if m.axes[0] >= leading):
        if costs.is_narrow(m, support := analysis.support(m)):
            return (m.axes[0] - leading, m.axes[1] - leading), support
    return None


def _settled(
    call: Call, graph: JaxprGraph, bands: dict[int, _Band], target: Target
) -> tuple[Analysis, dict[int, _Band]]:
    """Widens the carries' bands until the body keeps within them, and returns its analysis then."""
    jaxpr, iterations = graph.to_jaxpr(), 0
    positions = {x: i for i, x in enumerate(jaxpr.invars)}

    def given(m: Matrix) -> Support:
        band = bands.get(positions.get(m.atom, -1)) if isinstance(m.atom, Var) else None
        return band[1] if band and band[0] == m.axes else m.everywhere()

    while True:
        constants = Constants(call.body, (), graph.producer)
        inside, grown = Analysis(graph, constants, target, given=given), {}
        for i in (i for i in call.carries if i in bands):
            axes, old = bands[i]
            new = old | inside.support(Matrix.of(jaxpr.outvars[i - call.carries.start], *axes))
            if (new != old).any():
                grown[i] = axes, new
        if not grown:
            return inside, bands
        iterations += 1
        bands = {
            i: x
            for i, x in (bands | grown).items()
            if iterations < _MAX_ITERATIONS or i not in grown
        }


def _read(outside: JaxprGraph, inside: JaxprGraph, call: Call, position: int) -> _Band | None:
    """Returns the band of a result that is all that anything reads of it, if that is narrow."""
    result, leading = call.eqn.outvars[position], call.stacked_axes(position)
    readers = [(user, leading) for user in outside.users(result)]
    if position < len(call.carries):
        if (within := _readers_of_carry(inside, position, call.carries.start)) is None:
            return None
        readers += ((user, 0) for user in within)
    if outside.is_result(result) or {user.primitive for user, _ in readers} != {packing.pack_p}:
        return None
    views = [tuple(axis - leading for axis in user.params["axes"]) for user, leading in readers]
    axes: Any = tuple(sorted(views[0]))
    if axes[0] < 0 or any(set(view) != set(axes) for view in views):
        return None
    m = Matrix.of(call.body.jaxpr.outvars[position], *axes)
    pairs = zip(views, readers, strict=True)
    read = m.support_of(
        k if view == axes else -k
        for view, (user, _) in pairs
        for k in user.params["layout"].offsets
    )
    return (axes, read) if costs.is_narrow(m, read) else None


def _readers_of_carry(graph: JaxprGraph, position: int, start: int) -> Sequence[JaxprEqn] | None:
    """Returns what reads a carry or its elementwise successors; None if one is another result."""
    jaxpr = graph.to_jaxpr()
    reached, readers = [jaxpr.invars[start + position]], []
    for x in reached:
        for user in graph.users(x):
            if (
                user.primitive.name in elementwise.NAMES
                and user.outvars[0].aval.shape == x.aval.shape
            ):
                reached += [y for y in user.outvars if y not in reached]
            else:
                readers.append(user)
    escapes = any(y is x for j, y in enumerate(jaxpr.outvars) for x in reached if j != position)
    return None if escapes else readers

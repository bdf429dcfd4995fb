"""Rewrites the scatters into a transform, and the gathers from one, that have constant indices.

Such indices often fill only a small box of the grid, as a sphere of plane waves does. The box
becomes padding or a crop, whose lines the transform then prunes. A scatter at distinct indices is a
gather by the inverse table, which a kernel can load.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.codegen.emitting import reindex
from jaxops._compiler.frontend.clustering import is_transform
from jaxops._compiler.frontend.context import Scope
from jaxops._compiler.frontend.gathers import Windows, evenly_spaced, windows_of
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_plain, is_pure_array_operation
from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.runs import Runs
from jaxops._compiler.target import Target

_MAX_NEAR_EQUATIONS = 24  # The search for a transform beside an equation ends at this many.
_MIN_POINTS, _MAX_TABLE_SIZE = 16, 1 << 24
# If a scatter fills less than this share of its table, writing its few points is faster.
_MIN_SHARE_OF_TABLE = 1 / 32
_MAX_SHARE_OF_CROP = 0.75  # A crop that keeps more of the grid saves too little.


def tabulate_indices(scope: Scope, target: Target) -> None:
    graph = scope.graph
    for eqn in () if target.no_fusion else graph.equations():
        is_gather = eqn.primitive is lax.gather_p
        is_set = eqn.primitive is lax.scatter_p and eqn.params["update_jaxpr"] is None
        if not (is_gather or is_set or eqn.primitive is lax.scatter_add_p) or eqn not in graph:
            continue
        points = _points_of(eqn, scope) if _is_beside_a_transform(eqn, graph) else None
        if points is None:
            continue
        function = _cropped_gather(eqn, points) if is_gather else _as_gather(eqn, points, scope)
        if function:
            graph.replace_by_call(eqn, function, eqn.invars[::2])


def _is_beside_a_transform(eqn: JaxprEqn, graph: JaxprGraph) -> bool:
    """Whether a scatter leads to a transform, or a gather is all that reads what one has made."""

    def neighbours(step: JaxprEqn) -> Iterable[JaxprEqn]:
        if eqn.primitive is not lax.gather_p:
            return (user for x in step.outvars for user in graph.users(x))
        operands = (x for x in step.invars if isinstance(x, Var) and graph.is_used_only_by(x, near))
        return filter(None, map(graph.producer, operands))

    near = [eqn]
    for step in near:
        if is_transform(step):
            return True
        if len(near) < _MAX_NEAR_EQUATIONS:
            near += [x for x in neighbours(step) if x not in near and is_pure_array_operation(x)]
    return False


def _points_of(eqn: JaxprEqn, scope: Scope) -> np.ndarray | None:
    """Returns the indices, one in each row, if they pick whole slices at single points in range."""
    if not all(is_plain(x.aval) for x in eqn.invars) or eqn.invars[0].aval.dtype.kind not in "fc":
        return None
    if eqn.params["dimension_numbers"].operand_batching_dims:
        return None
    windows, shape = windows_of(eqn), eqn.invars[0].aval.shape
    is_whole = (
        not windows.elements.walkers(i)
        if i in windows.indexed
        else windows.size_along(i) == n and windows.elements.walkers(i)
        for i, n in enumerate(shape)
    )
    if not all(is_whole) or (indices := scope.constants.exact(eqn.invars[1])) is None:
        return None
    points = np.broadcast_to(indices, eqn.invars[1].aval.shape).reshape(-1, len(windows.indexed))
    is_within = ((points >= 0) & (points < [shape[axis] for axis in windows.indexed])).all()
    # The importer takes frames as they are.
    is_frames = len(windows.counted) > 1 and evenly_spaced(eqn, indices)
    return (
        points.astype(np.int64)
        if is_within and len(points) >= _MIN_POINTS and not is_frames
        else None
    )


def _box_of(points: np.ndarray, sizes: Sequence[int]) -> tuple[list[range], np.ndarray]:
    """Returns the least box that has the points, which may wrap around, and their places in it."""
    box = []
    for column, size in zip(points.T, sizes, strict=True):
        used = np.unique(column)
        gaps = np.diff(used, prepend=used[-1] - size)
        first = int(used[gaps.argmax()])
        box.append(
            range(first, first + size + 1 - int(gaps.max())) if gaps.max() > 1 else range(size)
        )
    return box, (points - [axis.start for axis in box]) % sizes


def _selected(x: jax.Array, lines: dict[int, Runs]) -> jax.Array:
    every = tuple(lines.get(axis, line) for axis, line in enumerate(index_map.all_of(x.shape)))
    return reindex(x, index_map.selection(x.shape, every))


def _cropped_gather(eqn: JaxprEqn, points: np.ndarray) -> Callable | None:
    axes, shape = windows_of(eqn).indexed, eqn.invars[0].aval.shape
    sizes = [shape[axis] for axis in axes]
    box, places = _box_of(points, sizes)
    if math.prod(map(len, box)) > _MAX_SHARE_OF_CROP * math.prod(sizes):
        return None
    lines = dict(zip(axes, map(runs.wrapped, box, sizes), strict=True))
    indices = places.reshape(eqn.invars[1].aval.shape).astype(np.int32)
    params = eqn.params | {"indices_are_sorted": False}
    return lambda x: [eqn.primitive.bind(_selected(x, lines), indices, **params)]


def _as_gather(eqn: JaxprEqn, points: np.ndarray, scope: Scope) -> Callable | None:
    windows, shape = windows_of(eqn), eqn.invars[0].aval.shape
    axes, points = sorted(windows.indexed), points[:, np.argsort(windows.indexed)]
    sizes, base = [shape[axis] for axis in axes], scope.constants.exact(eqn.invars[0], limit=1)
    is_empty = base is not None and not any(base.tobytes())
    box, places = _box_of(points, sizes) if is_empty else ([*map(range, sizes)], points)
    if math.prod(map(len, box)) > min(_MAX_TABLE_SIZE, len(points) / _MIN_SHARE_OF_TABLE):
        return None
    table = np.full([*map(len, box)], -1, np.int32)
    table[tuple(places.T)] = np.arange(len(points))
    if np.count_nonzero(table >= 0) < len(points):
        return None
    lines = dict(zip(axes, map(runs.unwrapped, box, sizes), strict=True))
    gather = functools.partial(_gathered, table, windows)

    def scatter(x: jax.Array, updates: jax.Array) -> list[jax.Array]:
        if is_empty:
            return [_selected(gather(updates), lines)]
        if eqn.primitive is lax.scatter_add_p:
            return [x + gather(updates)]
        is_written = lax.broadcast_in_dim(table >= 0, shape, axes)
        return [lax.select(is_written, gather(updates), x)]

    return scatter


def _gathered(table: np.ndarray, windows: Windows, updates: jax.Array) -> jax.Array:
    """Returns the updates at the table's entries, and zeros where those are negative."""
    first, count = windows.counted[0], len(windows.counted)
    updates = jnp.moveaxis(updates, windows.counted, range(first, first + count))
    updates = lax.collapse(updates, first, first + count)
    whole = tuple(axis for axis in windows.elements.sources if axis is not None)
    numbers = lax.GatherDimensionNumbers(whole, (first,), (first,))
    sizes = index_map.changed_at(updates.shape, first, 1)
    return lax.gather(updates, table[..., None], numbers, sizes, mode="fill", fill_value=0)

"""Imports gathers and scatters whose indices are arrays: as frames, overlap-adds or loads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import applied, reindexed, selected_along
from jaxops._compiler.ir.index_map import Axis, IndexMap, Shape, changed_at
from jaxops._compiler.ir.nodes import Gather, Node, Opaque, OverlapAdd, Start, is_zero
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.schedule.legality import reads_a_slice

_MAX_OVERLAP = 32  # An overlap-add is slow if a sample lies in more frames than this.
# A kernel computes a gather's offset in 32 bits, and may pass a start through float32.
_MAX_SOURCE_SIZE, _MAX_AXIS_SIZE = 2**31 - 1, 1 << 24


class Windows(NamedTuple):
    """How the result of a gather, or the updates of a scatter, lie in the indexed array."""

    elements: IndexMap  # From the windows to the array, if every start is 0.
    counted: list[int]  # The axes of the windows that the axes of the indices run along.
    indexed: Sequence[int]  # The array's axis for each entry of an index.

    def size_along(self, axis: int) -> int:
        return max((self.elements.shape[j] for j in self.elements.walkers(axis)), default=1)


def windows_of(eqn: JaxprEqn) -> Windows:
    numbers, source = eqn.params["dimension_numbers"], eqn.invars[0].aval.shape
    if eqn.primitive is lax.gather_p:
        shape, within = eqn.outvars[0].aval.shape, numbers.offset_dims
        dropped, indexed = numbers.collapsed_slice_dims, numbers.start_index_map
        paired = numbers.start_indices_batching_dims
    else:
        shape, within = eqn.invars[2].aval.shape, numbers.update_window_dims
        dropped, indexed = numbers.inserted_window_dims, numbers.scatter_dims_to_operand_dims
        paired = numbers.scatter_indices_batching_dims
    batch = numbers.operand_batching_dims
    counted = [j for j in range(len(shape)) if j not in within]
    kept = (axis for axis in range(len(source)) if axis not in (*dropped, *batch))
    sources = dict(zip(within, kept, strict=True))
    sources |= {counted[i]: axis for i, axis in zip(paired, batch, strict=True)}
    axes = tuple(Axis(sources.get(j), runs.whole(size)) for j, size in enumerate(shape))
    return Windows(IndexMap(source, axes, (0,) * len(source)), counted, indexed)


def evenly_spaced(eqn: JaxprEqn, indices: np.ndarray) -> IndexMap | None:
    """Returns the map from the windows to the array, if they lie within it at even distances."""
    windows = windows_of(eqn)
    indices = np.broadcast_to(indices, eqn.invars[1].aval.shape).astype(np.int64)
    source_shape, shape = windows.elements.source_shape, windows.elements.shape
    axes, offsets = list(windows.elements.axes), list(windows.elements.offsets)
    for source, index in zip(windows.indexed, np.moveaxis(indices, -1, 0), strict=True):
        if index.min() < 0 or index.max() + windows.size_along(source) > source_shape[source]:
            return None
        offsets[source] = int(index.flat[0])
        for i, j in enumerate(windows.counted):
            if (steps := np.diff(index, axis=i)).any():
                if (steps != steps.flat[0]).any() or axes[j].source is not None:
                    return None
                axes[j] = Axis(source, (Run(shape[j], 0, int(steps.flat[0])),))
    return IndexMap(source_shape, tuple(axes), tuple(offsets))


def frames(eqn: JaxprEqn, x: Node, index: IndexMap) -> Node | None:
    """Recognises a gather that cuts signals into frames."""
    # A kernel gains only if the gathered points lie side by side.
    is_contiguous = index.axes and index.axes[-1] == Axis(x.ndim - 1, runs.whole(index.shape[-1]))
    return reindexed(x, index, eqn=eqn) if is_contiguous else None


def overlap_add(eqn: JaxprEqn, x: Node, updates: Node, index: IndexMap) -> Node | None:
    """Recognises a scatter that adds frames to signals, as the gradient of `frames` does."""
    last = x.ndim - 1
    pair = sorted(index.walkers(last), key=lambda j: (index.lines[j][0].step, -j))
    others = [axis for j, axis in enumerate(index.axes) if j not in pair]
    if len(pair) != 2 or others != [Axis(i, runs.whole(n)) for i, n in enumerate(x.shape[:-1])]:
        return None
    (length, _, step), (count, _, hop) = (index.lines[j][0] for j in pair)
    is_framed = step == 1 and count > 1 and hop <= length <= _MAX_OVERLAP * hop
    if not is_framed or x.dtype.name not in ("float32", "float64"):
        return None
    samples = x.shape[last] - index.offsets[last]
    total = OverlapAdd(
        changed_at(x.shape, last, samples), x.dtype, (updates,), hop, 0, *pair, eqn=eqn
    )
    placed = selected_along(total, last, runs.padded(samples, index.offsets[last], 0))
    return placed if is_zero(x) else applied(lax.add_p, x, placed)


def as_load(eqn: JaxprEqn, operands: tuple[Node, ...]) -> Node | None:
    """Returns a gather or a dynamic slice as a node that kernels can load through."""
    x, shape = operands[0], eqn.outvars[0].aval.shape
    if x.dtype.kind not in "fc" or x.size > _MAX_SOURCE_SIZE:
        return None
    fill: Any = None
    if eqn.primitive is lax.gather_p:
        windows = windows_of(eqn)
        index, starts = windows.elements, _starts_of_gather(windows, operands[1].shape)
        if (mode := eqn.params["mode"]) == lax.GatherScatterMode.FILL_OR_DROP:
            fill = eqn.params["fill_value"]
        if fill is None and mode.name not in ("CLIP", "PROMISE_IN_BOUNDS"):
            return None
    elif reads_a_slice(Opaque(shape, x.dtype, operands, eqn=eqn)):
        return None
    else:
        index = IndexMap(
            x.shape, tuple(Axis(i, runs.whole(n)) for i, n in enumerate(shape)), (0,) * x.ndim
        )
        scalar = IndexMap((), tuple(Axis(None, runs.whole(n)) for n in shape), ())
        starts = [
            Start(i, 1 + i, scalar, n - shape[i]) for i, n in enumerate(x.shape) if n > shape[i]
        ]
    if any(x.shape[start.axis] > _MAX_AXIS_SIZE for start in starts):
        return None
    return Gather(shape, x.dtype, operands, index, tuple(starts), fill, eqn=eqn)


def _starts_of_gather(windows: Windows, indices: Shape) -> list[Start]:
    walked = {j: i for i, j in enumerate(windows.counted)}
    axes = tuple(Axis(walked.get(j), runs.whole(n)) for j, n in enumerate(windows.elements.shape))
    return [
        Start(
            axis,
            1,
            IndexMap(indices, axes, (*(0 for _ in windows.counted), entry)),
            windows.elements.source_shape[axis] - windows.size_along(axis),
        )
        for entry, axis in enumerate(windows.indexed)
    ]

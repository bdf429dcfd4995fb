"""Moves crops, rolls and other selections into the transforms that come before them.

A transform then crops one axis at a time, just after it transforms that axis. So lines that are
cropped away are neither transformed nor moved.
"""

import dataclasses
from collections.abc import Sequence

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import reindexed, selected
from jaxops._compiler.ir.graph import Graph, follows_a_transform
from jaxops._compiler.ir.index_map import Lines, Movement, all_of, changed_at, shape_of
from jaxops._compiler.ir.nodes import Elementwise, Fourier, Node, is_selection, movement_of
from jaxops._compiler.ir.rewriting import Uses, rebuild, rewrite, with_operands
from jaxops._compiler.ir.runs import Runs
from jaxops._compiler.ir.transforms import writes_plainly


def absorb_cropping(graph: Graph) -> Graph:
    return rewrite(_Cropping(graph).result(), _padding_after)


class _Cropping:
    """Works out which points of each node its users read, and computes only those."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._transformed: set[Node] = set()
        for node in graph.nodes:
            is_moved = _is_transpose(node) and node.operands[0] in self._transformed
            if is_moved or follows_a_transform(node, self._transformed):
                self._transformed.add(node)
        asked: dict[Node, list[Lines]] = {node: [] for node in graph.nodes}
        for node in graph.results:
            asked[node].append(all_of(node.shape))
        self._kept: dict[Node, Lines] = {}
        for node in reversed(graph.nodes):
            may_shrink = node in self._transformed
            self._kept[node] = _enough(node, asked[node]) if may_shrink else all_of(node.shape)
            for x in node.operands:
                asked[x].append(self._wanted(node, x))

    def result(self) -> Graph:
        graph = rebuild(self._graph, self._kept_part)
        pairs = zip(self._graph.results, graph.results, strict=True)
        return graph.with_results([self._part(x, new, all_of(x.shape)) for x, new in pairs])

    def _wanted(self, node: Node, x: Node) -> Lines:
        """Returns what `node` needs of its operand `x`."""
        kept = self._kept[node]
        if is_selection(node):
            return tuple(map(runs.composed, kept, node.index.lines))
        if _is_transpose(node):
            return tuple(kept[node.index.sources.index(axis)] for axis in range(node.ndim))
        if isinstance(node, Fourier):
            # A transform reads its points in any order, so nothing before it need reorder them.
            for axis, line in node.before.items():
                used = runs.covered(line)
                crops = len(used) == 1 and x in self._transformed
                kept = changed_at(kept, axis, used if crops else runs.whole(x.shape[axis]))
            return kept
        return kept if isinstance(node, Elementwise) else all_of(x.shape)

    def _part(self, old: Node, new: Node, wanted: Lines) -> Node:
        """Selects the wanted points of `old` from `new`, which has only its kept points."""
        if wanted == self._kept[old]:
            return new
        return selected(new, tuple(map(_within, wanted, self._kept[old], old.shape)))

    def _kept_part(self, node: Node, made: Sequence[Node]) -> Node:
        pairs, kept = zip(node.operands, made, strict=True), self._kept[node]
        operands = tuple(self._part(x, new, self._wanted(node, x)) for x, new in pairs)
        if is_selection(node):
            return operands[0]
        if _is_transpose(node) and shape_of(kept) != node.shape:
            index = index_map.transposition(operands[0].shape, node.index.sources)
            return reindexed(operands[0], index, eqn=node.eqn)
        if not isinstance(node, Fourier):
            is_whole = shape_of(kept) == node.shape
            node = node if is_whole else dataclasses.replace(node, shape=shape_of(kept))
            return with_operands(node, operands)
        old, wanted = node.operands[0], self._wanted(node, node.operands[0])
        before = {
            axis: runs.composed(line, runs.restored(wanted[axis], old.shape[axis]))
            for axis, line in node.before.items()
        }
        after = {axis: runs.composed(kept[axis], line) for axis, line in node.after.items()}
        folded = node.folded + ("cropping",) * (kept != all_of(node.shape))
        return dataclasses.replace(
            node, shape=shape_of(kept), operands=operands, before=before, after=after, folded=folded
        )


def _is_transpose(node: Node) -> bool:
    return movement_of(node) == Movement.TRANSPOSE


def _enough(node: Node, asked: Sequence[Lines]) -> Lines:
    """Returns all that the node's users ask for, in their own order if they agree on one."""

    def along(axis: int, size: int) -> Runs:
        lines = {runs.without_zeros(wanted[axis]) for wanted in asked}
        line = runs.covered(*lines)
        # A transform gains nothing from reordering its lines.
        may_reorder = not isinstance(node, Fourier) or axis in node.after
        if may_reorder and len(lines) == 1:
            only = lines.pop()
            line = only if runs.size_of(only) <= runs.size_of(line) else line
        return line if 0 < len(line) <= runs.MAX_RUNS else runs.whole(size)

    return tuple(along(axis, size) for axis, size in enumerate(node.shape))


def _within(wanted: Runs, kept: Runs, size: int) -> Runs:
    """Returns the runs that select from the kept points what `wanted` selects from all."""
    if runs.without_zeros(wanted) == kept:
        return runs.restored(runs.filled(wanted), runs.size_of(wanted))
    return runs.composed(wanted, runs.restored(kept, size))


def _padding_after(node: Node, uses: Uses) -> Node | None:
    """Folds in zeros at the end of a transform's own axes, as the gradient of a crop has them."""
    if not is_selection(node) or not isinstance(x := node.operands[0], Fourier) or uses[x] > 1:
        return None
    lines = node.index.lines
    if any(line != runs.whole(x.shape[i]) for i, line in enumerate(lines) if i not in x.after):
        return None
    after = {axis: runs.composed(lines[axis], line) for axis, line in x.after.items()}
    padded = dataclasses.replace(x, shape=node.shape, after=after, folded=(*x.folded, "padding"))
    return padded if all(writes_plainly(padded, axis) for axis in after) else None

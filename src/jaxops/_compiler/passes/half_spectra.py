"""Runs real data on half spectra, where a program sends it through complex transforms.

The real part of a transform of Y is the real transform of Y's Hermitian part, which is
(Y[k] + conj(Y[-k])) / 2. So the steps that make Y are computed twice on half of the bins: at k, and
at -k. There the spectrum of real data is its own conjugate, and other operands are read mirrored.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import applied, cast, conjugated, selected
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Lines, all_of, changed_at
from jaxops._compiler.ir.nodes import Fourier, Node, is_primitive
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run, Runs
from jaxops._compiler.ir.slicing import sliced
from jaxops._compiler.ir.transforms import kind_of, transformed
from jaxops._fourier.fft import Kind, Transform

_MIN_LENGTH = 4  # Half of a shorter line is hardly shorter.
_MAX_DEPTH = 60  # The most steps on a path between the two transforms, or from an operand.


class _Refused(Exception):
    """The steps before a transform cannot run on half of the bins."""


def halve_spectra(graph: Graph) -> Graph:
    ends = _ends_that_gain(graph)
    spectra = {x for steps in ends.values() for x in steps}
    halver = _Halver()

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        halver.spectra.update([node] * (old in spectra))
        return halver.halved(node) if old in ends and isinstance(node, Fourier) else node

    return rebuild(graph, visit) if ends else graph


def _ends_that_gain(graph: Graph) -> dict[Node, set[Node]]:
    """Returns the transforms to halve, each with the nodes that lead to it from other transforms.

    None of those nodes may be needed whole, or the transforms before them would run twice.
    """
    ends: dict[Node, set[Node]] = {}
    for node in graph.transforms:
        if kind_of(node) == Kind.COMPLEX and node.transform.real_output:
            try:
                (trial := _Halver(graph.downstream)).halved(node)
            except _Refused:
                continue
            if trial.visited:
                ends[node] = trial.visited
    while True:
        inside = {*ends, *(x for steps in ends.values() for x in steps if not _is_source(x))}
        whole = {
            x for steps in ends.values() for x in steps if not inside.issuperset(graph.users[x])
        }
        whole.update(graph.results)
        kept = {node: steps for node, steps in ends.items() if whole.isdisjoint(steps)}
        if len(kept) == len(ends):
            return ends
        ends = kept


def _is_source(node: Node) -> bool:
    """Whether the node is the complex transform of real data."""
    return kind_of(node) == Kind.COMPLEX and node.operands[0].dtype.kind != node.dtype.kind == "c"


def _bins(transform: Transform, is_mirrored: bool) -> dict[int, Runs]:
    """Returns, along each axis, the bins of the half spectrum or their negatives."""
    bins = {}
    for axis, length in zip(transform.axes, transform.lengths, strict=True):
        size = length // 2 + 1 if axis == max(transform.axes) else length
        mirrored = runs.joined([Run(1, 0), Run(size - 1, length - 1, -1)])
        bins[axis] = mirrored if is_mirrored else runs.whole(size)
    return bins


def _real_transform(node: Fourier, x: Node, kind: Kind, scale: float) -> Fourier:
    transform = node.transform
    axes, lengths = zip(*sorted(zip(transform.axes, transform.lengths, strict=True)), strict=True)
    last = lengths[-1] // 2 + 1 if kind == Kind.REAL_TO_HALF else lengths[-1]
    real = dataclasses.replace(
        transform,
        axes=axes,
        lengths=lengths,
        out_extents=(*lengths[:-1], last),
        kind=kind,
        scale=transform.scale * scale,
    )
    return transformed(x, real, node.eqn, (*node.folded, "a half spectrum"))


class _Halver:
    def __init__(self, spectra: set[Node] | None = None) -> None:
        self.spectra = set() if spectra is None else spectra  # The nodes that follow a transform.
        self.visited: set[Node] = set()  # Those of them that have been halved.
        self._parts: dict[tuple[Node, Lines], Node] = {}
        self._halves: dict[Node, Node] = {}

    def halved(self, node: Fourier) -> Node:
        (y,), before = node.operands, node.before
        if min(node.transform.lengths) < _MIN_LENGTH or any(map(runs.has_zeros, before.values())):
            raise _Refused
        parts = []
        for is_mirrored in (False, True):
            lines = all_of(y.shape)
            for axis, bins in _bins(node.transform, is_mirrored).items():
                lines = changed_at(lines, axis, runs.composed(bins, before[axis]))
            parts.append(self._part(y, lines, 0))
        total = applied(lax.add_p, parts[0], conjugated(parts[1]))
        x = cast(total, np.result_type(total.dtype, np.complex64))
        real = _real_transform(node, x, Kind.HALF_TO_REAL, 0.5)
        return dataclasses.replace(real, shape=node.shape, after=node.after)

    def _part(self, x: Node, lines: Lines, depth: int) -> Node:
        if (x, lines) not in self._parts:
            self._parts[x, lines] = self._new_part(x, lines, depth)
        return self._parts[x, lines]

    def _new_part(self, x: Node, lines: Lines, depth: int) -> Node:
        if lines == all_of(x.shape):
            return x
        if max(map(len, lines)) > runs.MAX_RUNS:
            raise _Refused
        is_spectrum = x in self.spectra
        self.visited.update([x] * is_spectrum)
        if isinstance(x, Fourier):
            return self._from_half(x, lines)
        # At a bin that is its own mirror, a zero's sign differs between the two evaluations.
        has_branch_cut = is_primitive(x, "atan2") or (
            is_primitive(x, "sqrt", "rsqrt", "log", "pow") and x.dtype.kind == "c"
        )
        found = None
        if depth < _MAX_DEPTH and not (is_spectrum and has_branch_cut):
            found = sliced(x, lines, lambda y, inner: self._part(y, inner, depth + 1))
        if found is None and is_spectrum:
            raise _Refused
        return found or selected(x, lines)

    def _from_half(self, x: Fourier, lines: Lines) -> Node:
        wanted = {axis: runs.composed(lines[axis], line) for axis, line in x.after.items()}
        others = (i for i in range(x.ndim) if i not in wanted)
        if not _is_source(x) or any(lines[i] != runs.whole(x.shape[i]) for i in others):
            raise _Refused
        if x not in self._halves:
            half = _real_transform(x, x.operands[0], Kind.REAL_TO_HALF, 1)
            self._halves[x] = dataclasses.replace(half, before=x.before)
        for is_mirrored in (False, True):
            if wanted == _bins(x.transform, is_mirrored):
                return conjugated(self._halves[x]) if is_mirrored else self._halves[x]
        raise _Refused

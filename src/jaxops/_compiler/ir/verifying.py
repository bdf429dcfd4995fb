"""Checks that a graph is well formed. `JAXOPS_VERIFY=1` runs it after every pass."""

from collections.abc import Iterator

from jaxops._compiler.ir import nodes, runs
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import IndexMap, Movement, changed_at
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.ir.printing import names_of, node_text
from jaxops._compiler.ir.transforms import extents_along

_KEEP_DTYPE = (
    *(nodes.Reindex, nodes.Reshape, nodes.Stack, nodes.Concatenate, nodes.Scale, nodes.Stored),
    *(nodes.Reduce, nodes.Accumulate, nodes.LineReduce, nodes.OverlapAdd),
)


def verify(graph: Graph, before: Graph, after_pass: str) -> None:
    """Raises an AssertionError that names the pass, the faulty node and the fault."""
    where = f"jaxops: invalid IR after {after_pass}"
    types = [[(x.shape, x.dtype) for x in g.results] for g in (graph, before)]
    if graph.inputs != before.inputs or types[0] != types[1]:
        raise AssertionError(f"{where}: the inputs or the types of the results have changed")
    inputs = set(graph.inputs)
    for node in graph.nodes:
        is_foreign = isinstance(node, nodes.Input) and node not in inputs
        if fault := "it is no input of the graph" if is_foreign else next(_faults(node), ""):
            raise AssertionError(f"{where}: {fault}: {node_text(node, names_of(graph))}")


def _faults(node: Node) -> Iterator[str]:
    shapes = [x.shape for x in node.operands]
    if isinstance(node, _KEEP_DTYPE) and any(x.dtype != node.dtype for x in node.operands):
        yield "an operand has another dtype"
    match node:
        case nodes.Elementwise() | nodes.Scale() if set(shapes) != {node.shape}:
            yield "an operand has another shape"
        case nodes.Constant(value=value):
            pairs = zip(value.shape, node.shape, strict=False)
            fits = value.ndim == node.ndim and all(n in (1, size) for n, size in pairs)
            if not fits or value.dtype != node.dtype:
                yield "its value does not have its type"
        case nodes.Opaque(eqn=eqn):
            wanted = [(x.aval.shape, x.aval.dtype) for x in eqn.invars]
            if [(x.shape, x.dtype) for x in node.operands] != wanted:
                yield "its operands do not have the types that its equation takes"
        case nodes.Stack(axis=axis):
            if shapes != [changed_at(node.shape, axis)] * node.shape[axis]:
                yield "its operands are not its slices"
        case nodes.Concatenate(axis=axis):
            others = {changed_at(shape, axis) for shape in (node.shape, *shapes)}
            if len(others) > 1 or sum(shape[axis] for shape in shapes) != node.shape[axis]:
                yield "its operands are not its parts"
        case nodes.Reshape() if node.size != node.operands[0].size:
            yield "its operand has another size"
        case nodes.Reduce(axes=axes):
            if tuple(1 if i in axes else n for i, n in enumerate(shapes[0])) != node.shape:
                yield "its reduction gives another shape"
        case nodes.Accumulate(axis=axis, span=span):
            if changed_at(node.shape, axis, node.shape[axis] * span) != shapes[0]:
                yield "its reduction gives another shape"
        case nodes.OverlapAdd():
            pair = node.frame_axis, node.point_axis
            if tuple(n for i, n in enumerate(shapes[0]) if i not in pair) != node.shape[:-1]:
                yield "its frames are those of other signals"
        case nodes.Unpack(axis=axis):
            points = -(-node.shape[axis] // (1 + (node.operands[0].dtype.kind == "c")))
            if shapes != [changed_at(node.shape, axis, points)]:
                yield "its operand has other real numbers"
        case nodes.Reindex(index=index) | nodes.Pack(index=index):
            if [index.source_shape, index.shape] != [*shapes, node.shape]:
                yield "its index map is for other shapes"
            if not index.is_affine and index.movement != Movement.SELECT:
                yield "only a selection may have several runs along an axis"
            if not _is_within_source(index):
                yield "its index map reaches outside its operand"
        case nodes.Fourier():
            yield from _faults_of_transform(node)
        case nodes.NativeCall() | nodes.AxisTransform():
            shape = list(shapes[0])
            for axis in node.transform.axes:
                is_bare = isinstance(node, nodes.AxisTransform)
                read, made = extents_along(node.transform, axis)
                if is_bare and shape[axis] != read:
                    yield "its operand does not have its length"
                shape[axis] = made if is_bare else node.transform.result(*node.operands).shape[axis]
            if tuple(shape) != node.shape:
                yield "its transform gives another shape"


def _faults_of_transform(node: nodes.Fourier) -> Iterator[str]:
    (x,), transform = node.operands, node.transform
    if not set(node.before) == set(node.after) == set(transform.axes):
        yield "its selections are not along its axes"
    shape = x.shape
    for axis in transform.axes:
        before, after = node.before[axis], node.after[axis]
        read, made = extents_along(transform, axis)
        if runs.size_of(before) != read:
            yield f"it selects a line of the wrong length along axis {axis}"
        if not (_is_within([before], 0, x.shape[axis]) and _is_within([after], 0, made)):
            yield f"a selection is out of range along axis {axis}"
        shape = changed_at(shape, axis, runs.size_of(after))
    if (shape, transform.result(x).dtype) != (node.shape, node.dtype):
        yield "its transform gives another type"


def _is_within_source(index: IndexMap) -> bool:
    return all(
        _is_within([index.axes[j].runs for j in index.walkers(axis)], index.offsets[axis], size)
        for axis, size in enumerate(index.source_shape)
    )


def _is_within(lines: list[runs.Runs], offset: int, size: int) -> bool:
    """Whether the offset, plus one index from each line, is always from 0 to below `size`."""
    if not isinstance(size, int):
        return all(line == runs.whole(size) for line in lines)
    ends = [
        [i + k * step for n, i, step in line if i is not None for k in (0, n - 1)] or [0]
        for line in lines
    ]
    return offset + sum(map(min, ends)) >= 0 and offset + sum(map(max, ends)) < size

"""Prints a graph as text, one node to a line. docs/architecture.md has the notation."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxops._compiler.decisions import source_line
from jaxops._compiler.ir import nodes, runs
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import IndexMap, long_axes
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.ir.transforms import extents_along

_MAX_PRINTED_VALUES = 8
_REDUCTIONS = {"add": "sum", "max": "amax", "min": "amin"}
_PLAIN_NAMES = {"convert_element_type": "cast", "select_n": "where", "add_any": "add"}


def names_of(graph: Graph) -> dict[Node, str]:
    return {node: f"%{i}" for i, node in enumerate(dict.fromkeys([*graph.inputs, *graph.nodes]))}


def graph_text(graph: Graph, with_sources: bool = False) -> str:
    names = names_of(graph)
    lines = [node_text(node, names, with_sources) for node in names]
    return "\n".join([*lines, f"return {', '.join(names[x] for x in graph.results)}"])


def node_text(node: Node, names: Mapping[Node, str], with_source: bool = False) -> str:
    operands = ", ".join(names[x] for x in node.operands)
    call = f"{operation_of(node)}({operands})" if operands else operation_of(node)
    source = source_line(node.eqn.source_info.traceback) if with_source and node.eqn else ""
    remarks = [source.rpartition("/")[2], node.unfused and f"unfused: {node.unfused}"]
    comment = "; ".join(filter(None, remarks))
    text = " ".join([f"{names[node]}: {type_text(node)} = {call}", *_attributes(node)])
    return f"{text}  # {comment}" if comment else text


def type_text(node: Any) -> str:
    name = node.dtype.name.replace("complex", "c").replace("float", "f").replace("int", "i")
    return f"{name.replace('ui', 'u')}[{','.join(map(str, node.shape))}]"


def operation_of(node: Node) -> str:
    match node:
        case nodes.Input():
            return "residual" if node.is_residual else "input"
        case nodes.Elementwise():
            return node.primitive.name
        case nodes.Gather():
            return "gather"
        case nodes.Opaque():
            return f"xla.{node.eqn.primitive.name}"
        case nodes.Reindex():
            return node.index.movement.value
        case nodes.Fourier():
            return node.transform.name
        case nodes.NativeCall():
            return f"call.{node.transform.name}"
        case nodes.AxisTransform():
            return f"line.{node.transform.name}"
        case nodes.Unpack():
            return "line.unpack"
        case nodes.OverlapAdd():
            return "overlap_add"
        case nodes.Reduce():
            return _REDUCTIONS[node.combiner.name]
        case nodes.LineReduce():
            return f"line.{_REDUCTIONS[node.combiner.name]}"
        case nodes.Accumulate():
            return f"serial.{_REDUCTIONS[node.combiner.name]}"
    return type(node).__name__.lower()


def plain_name(node: Node) -> str:
    """Returns the node's operation in the word that a user of `jax.numpy` would know it by."""
    name = operation_of(node).rpartition(".")[2].removeprefix("jaxops_")
    return _PLAIN_NAMES.get(name, name)


def _attributes(node: Node) -> Iterator[str]:
    match node:
        case nodes.Constant():
            yield _values_text(node.value)
        case nodes.Scale():
            yield from (f"axis={axis}" for axis in long_axes(node.factors.shape))
            yield f"by={_values_text(node.factors)}"
        case nodes.Opaque() if "name" in node.eqn.params:
            yield f"name={node.eqn.params['name']}"
        case nodes.Gather():
            yield index_text(node.index)
            yield f"axes={','.join(str(start.axis) for start in node.starts)}"
        case nodes.Reindex() | nodes.Pack():
            yield index_text(node.index)
        case nodes.Result():
            yield str(node.position)
        case nodes.Reduce():
            yield f"axes={','.join(map(str, node.axes))}"
        case nodes.Accumulate():
            yield f"axis={node.axis} span={node.span}"
        case nodes.Stack() | nodes.Concatenate() | nodes.Iota() | nodes.Unpack():
            yield f"axis={node.axis}"
        case nodes.OverlapAdd():
            yield f"axes={node.frame_axis},{node.point_axis} hop={node.hop} lead={node.lead}"
        case nodes.Fourier() | nodes.NativeCall() | nodes.AxisTransform():
            yield from _transform_attributes(node.transform)
    if isinstance(node, nodes.Fourier):
        for axis in node.transform.axes:
            if node.before[axis] != runs.whole(node.operands[0].shape[axis]):
                yield f"before{axis}=({_runs_text(node.before[axis])})"
            if node.after[axis] != runs.whole(extents_along(node.transform, axis)[1]):
                yield f"after{axis}=({_runs_text(node.after[axis])})"


def _transform_attributes(transform: Any) -> Iterator[str]:
    yield f"axes={','.join(map(str, transform.axes))}"
    yield f"lengths={','.join(map(str, transform.lengths))}"
    if transform.scale != 1:
        yield f"scale={transform.scale:.6g}"
    if getattr(transform, "interior_weight", 1) != 1:
        yield f"interior_weight={transform.interior_weight:g}"
    if transform.name in ("rfft", "irfft") and transform.inverse != (transform.name == "irfft"):
        yield "conjugated"


def _values_text(values: np.ndarray) -> str:
    shown = values.ravel()[:_MAX_PRINTED_VALUES].tolist()
    text = " ".join(str(x) if isinstance(x, int) else f"{x:.6g}" for x in shown)
    return text if values.size == 1 else f"[{text}{' ...' * (values.size > len(shown))}]"


def _runs_text(line: runs.Runs) -> str:
    def run_text(size: int, start: int | None, step: int) -> str:
        if start is None:
            return f"zeros({size})"
        if step == 0:
            return f"repeat({start}, {size})"
        return f"{start}:{start + size * step}" + f":{step}" * (step != 1)

    return " ".join(run_text(*run) for run in line)


def index_text(index: IndexMap) -> str:
    """Returns the source's index along each of its axes, in terms of the result's `i0`, `i1`..."""

    def term(j: int) -> str:
        source, line = index.sources[j], index.lines[j]
        is_whole = line == runs.whole(index.source_shape[source])
        return f"i{j}" if is_whole else f"({_runs_text(line)})[i{j}]"

    sums = (
        [*map(term, index.walkers(axis)), *[str(offset)] * bool(offset)]
        for axis, offset in enumerate(index.offsets)
    )
    return f"[{', '.join(' + '.join(terms) or '0' for terms in sums)}]"

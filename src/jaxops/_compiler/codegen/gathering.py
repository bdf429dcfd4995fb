"""Writes the loads that need a `gather`: windows at run-time starts, and frames of padding."""

import math
from collections.abc import Callable

import numpy as np

from jaxops._compiler.codegen.accesses import Access, Index, width_of
from jaxops._compiler.codegen.elementwise import Value
from jaxops._compiler.codegen.instructions import Integer, Real, Writer
from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.index_map import IndexMap
from jaxops._compiler.ir.nodes import (
    Elementwise,
    Gather,
    Node,
    is_primitive,
    is_selection,
    uniform_value,
)

_MAX_PADDED_SIZE = 1 << 28  # The addresses of a gather may leave its array by only so much.


def can_gather(node: Node, precision: np.dtype) -> bool:
    return node.dtype in (precision, np.result_type(precision, np.complex64))


def gains(node: Gather, index: IndexMap) -> bool:
    """Whether a kernel that reads the gather through that map should read the gather's source.

    Single points are slow to gather, so XLA does it once if the kernel would do it many times.
    """
    has_rows = bool(node.shape) and node.index.sources[-1] == node.operands[0].ndim - 1
    pairs = zip(index.shape, index.sources, strict=True)
    return has_rows or all(size == 1 for size, axis in pairs if axis is None)


def windows(
    writer: Writer,
    node: Gather,
    index: IndexMap,
    load_start: Callable[[Node, IndexMap, int], Integer],
) -> Value:
    source, terms, is_inside = node.operands[0], [], writer.real(1)
    for axis, position, elements, last in node.starts:
        start = load_start(node.operands[position], index.after(elements), source.shape[axis])
        clamped = start.choose(start < 0, 0).choose(start > last, last)
        is_inside *= clamped.is_equal_to(start)
        stride = math.prod(source.shape[axis + 1 :])
        terms.append(clamped * stride if stride > 1 else clamped)
    offset = sum(terms[1:], terms[0]) if terms else 0
    value = _gathered(writer, source, index.after(node.index), offset)
    return value if node.fill is None else _or_else(is_inside, value, node.fill)


def is_padding_of_array(node: Node) -> bool:
    """Whether the node only puts zeros around an array that is in memory anyway."""
    if not is_selection(node) or isinstance(node.operands[0], Elementwise):
        return False
    is_padded = (len(list(runs.placed(line))) == 1 for line in node.index.lines)
    steps = (run.step for line in node.index.lines for run in line)
    return all(is_padded) and set(steps) == {1} and node.size <= _MAX_PADDED_SIZE


def padded(writer: Writer, node: Node, index: IndexMap) -> Value:
    """Loads from the unpadded array as if it went on, and then puts zeros where it has ended."""
    (source,), lines, is_inside = node.operands, [], writer.real(1)
    for axis, line in enumerate(node.index.lines):
        ((first, (size, start, _)),) = runs.placed(line)
        lines.append((runs.Run(node.shape[axis], (start or 0) - first),))
        if size < node.shape[axis]:
            (position,) = writer.write("index", detail=Index(index, axis))
            is_inside *= (position < first + size) - (position < first)
    elements = index.after(index_map.selection(source.shape, tuple(lines)))
    return _or_else(is_inside, _gathered(writer, source, elements, 0), 0)


def _gathered(writer: Writer, source: Node, elements: IndexMap, offset: Integer | int) -> Value:
    name = "gather_complex" if width_of(source) == 2 else "gather"
    return writer.write(name, offset, detail=Access(source, elements, is_gathered=True))


def _or_else(condition: Real, value: Value, fill: complex) -> Value:
    return tuple(map(condition.where, value, (complex(fill).real, complex(fill).imag)))


def signed_indices(node: Node, size: int) -> Node | None:
    """Returns `i` if the node is `where(i < 0, i + size, i)`, as `jax.numpy` writes indices."""
    if not is_primitive(node, "select_n") or len(node.operands) != 3 or node.dtype.itemsize < 4:
        return None
    test, i, shifted = node.operands
    steps = ((test, "lt", 0), (shifted, "add", size))
    is_idiom = all(
        is_primitive(x, name) and x.operands[0] is i and uniform_value(x.operands[1]) == value
        for x, name, value in steps
    )
    return i if is_idiom else None

"""What a kernel is able to take. Whether that pays is for costs.py to say."""

from typing import Any, TypeGuard

from jaxops._compiler.codegen.elementwise import DOUBLE, SINGLE, fits
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Elementwise,
    Input,
    Node,
    Opaque,
    Reindex,
    is_selection,
)
from jaxops._compiler.schedule import factoring
from jaxops._compiler.target import Target
from jaxops._core import native
from jaxops._fourier.fft import Transform

# The most operands of a concatenation. Along a batch axis, a kernel computes each for every line.
_MAX_JOINED = 4
_MAX_LAST_STEPS = 48


def why_unfusable(transform: Any, x: Any, target: Target) -> str:
    """Returns why no kernel can run this transform of `x`; nothing if one can."""
    if target.no_fusion:
        return target.no_fusion
    is_cosine = not isinstance(transform, Transform)
    if is_cosine and x.dtype.kind == "c":
        return "kernels take cosine and sine transforms of real data only"
    long = factoring.axes_to_split(transform, x, target)
    if x.ndim + bool(long) > native.cpu_module().MAX_BATCH_RANK + 1:
        return "it has too many axes"
    for axis, length in zip(transform.axes, transform.lengths, strict=True):
        if axis in long and (is_cosine or not factoring.can_split(length, x.dtype, target)):
            return f"lines of {length} points would not stay on the chip"
    return ""


def is_step(node: Node) -> bool:
    """Whether the node is an elementwise step or a shift that a kernel could compute."""
    if isinstance(node, Concatenate):
        return len(node.operands) <= _MAX_JOINED
    is_typed = isinstance(node, Elementwise) and (fits(node, SINGLE) or fits(node, DOUBLE))
    return is_typed or is_selection(node)


def is_fusable(node: Node) -> bool:
    """Whether the node is a step that no pass has left to XLA."""
    return not node.unfused and is_step(node)


def last_steps(root: Node) -> list[Node]:
    """Returns a node, the last few elementwise steps before it, and the arrays that they read."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, Elementwise) and is_fusable(node) and len(nodes) < _MAX_LAST_STEPS:
            nodes += [x for x in dict.fromkeys(node.operands) if x not in nodes]
    return [x for x in nodes if x.operands or isinstance(x, Input)]


def reads_a_slice(node: Node) -> bool:
    """Whether the node is `stack[index]`, which a kernel can load where it lies."""
    is_slice = isinstance(node, Opaque) and node.eqn.primitive.name == "dynamic_slice"
    return is_slice and _is_one_slice(node, *node.operands[:2])


def writes_a_slice(node: Node) -> bool:
    """Whether the node is `stack.at[index].set(x)`, which a kernel can do by where it stores."""
    is_update = isinstance(node, Opaque) and node.eqn.primitive.name == "dynamic_update_slice"
    return is_update and node.ndim > 0 and _is_one_slice(node.operands[1], node, node.operands[2])


def _is_one_slice(part: Node, stack: Node, index: Node | None = None) -> bool:
    is_signed = index is not None and index.dtype.name in ("int32", "int64")
    return is_signed and part.shape == (1, *stack.shape[1:])


def is_view(node: Node) -> TypeGuard[Reindex]:
    """Whether a kernel reads the node's elements from the node's operand, by strides."""
    if not isinstance(node, Reindex) or not node.index.is_affine:
        return False
    # XLA computes only the slice of an elementwise operand, where a view would need all of it.
    return not isinstance(node.operands[0], Elementwise) if is_selection(node) else not node.unfused

"""The nodes of the IR. Each stands for one array, and says how it is computed from its operands.

Nodes are immutable, and are compared by identity.
"""

import dataclasses
import math
from typing import Any, NamedTuple, TypeGuard, dataclass_transform

import numpy as np
from jax.extend.core import JaxprEqn, Primitive

from jaxops._compiler.ir.index_map import IndexMap, Lines, Movement, Shape
from jaxops._compiler.ir.runs import Runs
from jaxops._fourier.fft import Transform


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def _node(cls: type) -> Any:
    return dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)


@_node
class Node:
    shape: Shape
    dtype: np.dtype
    operands: tuple["Node", ...]
    # The equation that the node comes from, which leads to the user's source line.
    eqn: Any = dataclasses.field(default=None, kw_only=True)
    # Why no kernel takes the node, if a pass has decided so.
    unfused: str = dataclasses.field(default="", kw_only=True)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


@_node
class Input(Node):
    """An array that is computed outside the graph."""

    # A residual comes from the other half of a derivative, and XLA need not have it in memory.
    is_residual: bool = False


@_node
class Constant(Node):
    value: np.ndarray  # The value has the node's rank, and broadcasts to its shape.


@_node
class Iota(Node):
    """Each element is its own index along one axis. A kernel computes it, and never loads it."""

    axis: int


@_node
class Opaque(Node):
    """An equation that XLA runs as it is. If it has several results, each is a `Result`."""

    eqn: JaxprEqn = dataclasses.field(kw_only=True)


@_node
class Result(Node):
    """One result of an `Opaque` node that has several."""

    position: int


@_node
class Update(Opaque):
    """An equation that writes one operand over a box, at constant indices, of its first operand."""

    box: Lines
    position: int  # The position of the written array among the operands.
    combiner: Primitive | None = None  # What combines the old elements with the written ones.


class Start(NamedTuple):
    """Where a gather finds its start along one axis of its source."""

    axis: int
    position: int  # The position of the array of starts among the gather's operands.
    elements: IndexMap  # From the gather's result to that array.
    last: int  # The greatest start that is in range.


@_node
class Gather(Opaque):
    """Windows of the first operand, at starts that are known only at run time.

    A kernel loads them where they lie. A start out of range gives `fill`, or else is clamped.
    """

    index: IndexMap  # From the result to the first operand, if every start is 0.
    starts: tuple[Start, ...]
    fill: complex | None


@_node
class Elementwise(Node):
    """One of JAX's elementwise primitives. Every operand has the node's shape."""

    primitive: Primitive
    params: dict[str, Any]


@_node
class Scale(Node):
    """A product with real factors that JAX's FFT wrote: a norm, or a derivative's weights.

    Unlike a factor that the user wrote, it may move into a transform.
    """

    factors: np.ndarray  # The factors have the node's rank, and broadcast to its shape.


@_node
class Reindex(Node):
    """Data movement: the operand's elements, or zeros, as an index map arranges them."""

    index: IndexMap


@_node
class Pack(Node):
    """The operand's parts for an exchange, along a new first axis."""

    index: IndexMap

    @property
    def axis(self) -> int:
        """The operand's axis that is cut into parts."""
        return self.index.sources[0]


@_node
class Reshape(Node):
    """The operand's elements in their order, with axes split or merged."""


@_node
class Stack(Node):
    axis: int  # The new axis.


@_node
class Concatenate(Node):
    axis: int


@_node
class Reduce(Node):
    """A sum, maximum or minimum. The reduced axes stay, with size 1."""

    combiner: Primitive  # `add_p`, `max_p` or `min_p`.
    axes: tuple[int, ...]


@_node
class Accumulate(Node):
    """A reduction along a batch axis, for which a kernel repeats its phases.

    Each slice of the result combines `span` slices, which lie as far apart as the result is long.
    """

    combiner: Primitive
    axis: int
    span: int


@_node
class Fourier(Node):
    """A Fourier, cosine or sine transform along one or more axes, which may yet be fused.

    Along each axis it selects a line from its operand, transforms that, and selects from the
    result. Those selections take the place of the transform's own `out_extents`.
    """

    transform: Any  # A Transform or a Dct.
    before: dict[int, Runs]
    after: dict[int, Runs]
    folded: tuple[str, ...] = ()  # What it has absorbed, in words for the report.


@_node
class NativeCall(Node):
    """A transform that runs unfused, as one call of its primitive."""

    transform: Any  # A Transform or a Dct.


@_node
class LineOperation(Node):
    """An operation that needs whole lines of its operand, which a kernel puts in a buffer."""


@_node
class AxisTransform(LineOperation):
    """A bare FFT along one axis, in a kernel. Its selections and casts are nodes of their own."""

    transform: Transform


@_node
class OverlapAdd(LineOperation):
    """The sums of the operand's frames, as signals whose samples lie along the last axis."""

    hop: int
    lead: int  # The number of the first frame's points that lie before the first sample.
    point_axis: int  # The operand's axis of the points of a frame, and that of the frames.
    frame_axis: int

    @property
    def length(self) -> int:
        return self.operands[0].shape[self.point_axis]


@_node
class Stored(LineOperation):
    """The operand, computed only once, so that every reader sees equal bits.

    It is kept in a kernel's buffer, or else in memory.
    """


@_node
class Unpack(LineOperation):
    """The real numbers of the operand's lines along `axis`, which a kernel reads from a buffer.

    A complex point gives its two parts in turn. A line's last part is dropped if its size is odd.
    """

    axis: int


@_node
class LineReduce(LineOperation):
    """A reduction along a kernel's own axis, which leaves one point of each line."""

    combiner: Primitive


def movement_of(node: Node) -> Movement | None:
    return node.index.movement if isinstance(node, Reindex) else None


def is_selection(node: Node) -> TypeGuard[Reindex]:
    return movement_of(node) == Movement.SELECT


def is_shift(node: Node) -> bool:
    """Whether the node is a selection or a concatenation, which move points along their axes."""
    return is_selection(node) or isinstance(node, Concatenate)


def is_placement(node: Node) -> bool:
    """Whether a kernel that has the node's operands can make the node by where it stores them."""
    return isinstance(node, Stack | Pack) or movement_of(node) == Movement.TRANSPOSE


def is_primitive(node: Node, *names: str) -> TypeGuard[Elementwise]:
    """Whether the node is an elementwise primitive with one of those names."""
    return isinstance(node, Elementwise) and node.primitive.name in names


def uniform_value(node: Node) -> Any:
    """Returns the value that all of the node's elements are known to have, or else None."""
    return node.value.item() if isinstance(node, Constant) and node.value.size == 1 else None


def is_same_along(node: Node, axis: int) -> bool:
    """Whether the node is known to repeat its elements along that axis."""
    is_repeated = movement_of(node) == Movement.BROADCAST and node.index.sources[axis] is None
    return is_repeated or uniform_value(node) is not None


def is_zero(node: Node) -> bool:
    """Whether the node is all zeros with no minus sign, as padding is."""
    return isinstance(node, Constant) and node.value.size == 1 and not any(node.value.tobytes())


def is_same(x: Node, y: Node) -> bool:
    """Whether the nodes are one, but for the constants and broadcasts that each use has anew."""
    if isinstance(x, Reindex) and isinstance(y, Reindex):
        return x.index == y.index and is_same(x.operands[0], y.operands[0])
    if isinstance(x, Constant) and isinstance(y, Constant):
        return x.value.shape == y.value.shape and x.value.tobytes() == y.value.tobytes()
    return x is y

"""A cluster's arrays as a graph, in terms that say what a kernel can do with each."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn, Primitive

from jaxops._fourier.fft import Kind, Transform
from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.runs import Selection
from jaxops._signal.stft import Framing

Shape = tuple[int, ...]
Selections = tuple[Selection, ...]  # One for each axis.

MAX_RUNS = 8  # In a selection. A kernel repeats its instructions for each.


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    """Without a subclass, it is one of the cluster's operands."""

    shape: Shape
    dtype: np.dtype
    operands: tuple["Node", ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclasses.dataclass(eq=False, repr=False)
class Residual(Node):
    """An operand from the other half of a derivative, which XLA need not have written to memory."""


@dataclasses.dataclass(eq=False, repr=False)
class Constant(Node):
    value: np.ndarray  # It broadcasts to the shape.


@dataclasses.dataclass(eq=False, repr=False)
class Opaque(Node):
    """An equation that only XLA runs. If it has several results, each is a Part."""

    eqn: JaxprEqn


@dataclasses.dataclass(eq=False, repr=False)
class Part(Node):
    index: int


@dataclasses.dataclass(eq=False, repr=False)
class Update(Opaque):
    """Its first operand, with another written over the box that `box` selects."""

    box: Selections
    position: int  # Of that other operand.


@dataclasses.dataclass(eq=False, repr=False)
class Elementwise(Node):
    """Its operands all have its shape."""

    primitive: Primitive
    params: dict[str, Any]


@dataclasses.dataclass(eq=False, repr=False)
class Broadcast(Node):
    axes: Shape  # Where those of its operand go.


@dataclasses.dataclass(eq=False, repr=False)
class Reshaped(Node):
    """Its operand, with other axes of size 1."""


@dataclasses.dataclass(eq=False, repr=False)
class Strided(Opaque):
    """Its element at `index` is its first operand's at `starts + steps @ index`."""

    starts: Shape
    steps: tuple[Shape, ...]


@dataclasses.dataclass(eq=False, repr=False)
class Stacked(Node):
    axis: int  # The new one.


@dataclasses.dataclass(eq=False, repr=False)
class Selected(Node):
    selections: Selections


@dataclasses.dataclass(eq=False, repr=False)
class Fourier(Node):
    """Along each of its axes it selects a line, transforms that, and selects from the result."""

    transform: Transform
    before: dict[int, Selection]
    after: dict[int, Selection]
    eqn: JaxprEqn  # That it was read from, with the source of the user's call.


@dataclasses.dataclass(eq=False, repr=False)
class OnLines(Node):
    """It needs each line of its operand whole, and so is a phase of a kernel to itself."""


@dataclasses.dataclass(eq=False, repr=False)
class OverlapAdded(OnLines):
    """The signals that are the sums of its operand's frames, which are ``[..., point, frame]``."""

    framing: Framing


@dataclasses.dataclass(eq=False, repr=False)
class AxisTransform(OnLines):
    """A transform along one axis, in a kernel. Its selections and casts are nodes of their own."""

    transform: Transform
    eqn: JaxprEqn


def plain_selections(transform: Transform, axis: int, before: int, after: int) -> Selections:
    """How the FFT's primitive pads or crops along that axis, given the sizes of its arrays."""
    length = transform.lengths[transform.axes.index(axis)]
    kind = transform.kind if axis == transform.axes[-1] else Kind.COMPLEX
    read = length // 2 + 1 if kind == Kind.HALF_TO_REAL else length
    made = length // 2 + 1 if kind == Kind.REAL_TO_HALF else length
    return runs.padded(before, 0, read - before), runs.padded(made, 0, after - made)


def in_order(results: Iterable[Node]) -> list[Node]:
    """All that the results depend on, with each node after its operands."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(node, False) for node in reversed(list(results))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((x, False) for x in reversed(node.operands))]
    return order


def users_of(order: Sequence[Node]) -> dict[Node, list[Node]]:
    users: dict[Node, list[Node]] = {node: [] for node in order}
    for node in order:
        for x in dict.fromkeys(node.operands):
            users[x].append(node)
    return users


def is_transformed(node: Node, transformed: set[Node]) -> bool:
    """Whether the kernel of a transform may compute it, given the earlier nodes that one may."""
    follows = isinstance(node, Elementwise | Selected) and not transformed.isdisjoint(node.operands)
    return follows or isinstance(node, Fourier)


def uniform(shape: Shape, dtype: np.dtype, value: Any) -> Constant:
    return Constant(shape, dtype, (), np.asarray(value, dtype).reshape([1] * len(shape)))


def uniform_value(x: Node) -> Any:
    """None unless all its elements are known to be the same."""
    return x.value.item() if isinstance(x, Constant) and x.value.size == 1 else None


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def reshaped(x: Node, shape: Shape) -> Node:
    """Only axes of size 1 may come or go."""
    if isinstance(x, Reshaped):
        (x,) = x.operands
    if x.shape == shape:
        return x
    places = dict(zip(long_axes(x.shape), long_axes(shape), strict=True))
    if isinstance(x, Constant):
        sizes = {places[axis]: x.value.shape[axis] for axis in places}
        return Constant(
            shape, x.dtype, (), x.value.reshape([sizes.get(i, 1) for i in range(len(shape))])
        )
    if isinstance(x, Broadcast):
        (source,), axes = x.operands, long_axes(x.operands[0].shape)
        source = reshaped(source, tuple(source.shape[axis] for axis in axes))
        return broadcast(source, shape, tuple(places[x.axes[axis]] for axis in axes))
    return Reshaped(shape, x.dtype, (x,))


def broadcast(x: Node, shape: Shape, axes: Shape) -> Node:
    if x.size == math.prod(shape):
        return reshaped(x, shape)
    if uniform_value(x) is not None:
        return uniform(shape, x.dtype, x.value)
    if isinstance(x, Broadcast):
        x, axes = x.operands[0], tuple(axes[axis] for axis in x.axes)
    return Broadcast(shape, x.dtype, (x,), axes)


def all_of(shape: Shape) -> Selections:
    return tuple(map(runs.whole, shape))


def shape_of(selections: Selections) -> Shape:
    return tuple(map(runs.size_of, selections))


def changed_at(values: tuple[Any, ...], axis: int, value: Any) -> tuple[Any, ...]:
    return (*values[:axis], value, *values[axis + 1 :])


def as_selected(x: Node) -> tuple[Node, Selections]:
    return (x.operands[0], x.selections) if isinstance(x, Selected) else (x, all_of(x.shape))


def selected(x: Node, selections: Selections) -> Node:
    """Goes as near to the data's source as costs nothing."""
    shape, has_zeros = shape_of(selections), any(map(runs.has_zeros, selections))
    if selections == all_of(x.shape):
        return x
    if not all(map(runs.without_zeros, selections)) or (has_zeros and is_zero(x)):
        return uniform(shape, x.dtype, 0)
    if uniform_value(x) is not None and not has_zeros:
        return uniform(shape, x.dtype, x.value)
    base = x
    while isinstance(base, Update) and not all(map(runs.overlap, selections, base.box)):
        base = base.operands[0]
    # XLA would copy an array in memory that is still read after it has been updated.
    if isinstance(base, Update | Constant | Broadcast | Elementwise | Selected | Fourier):
        x = base
    if isinstance(x, Selected):
        both = tuple(map(runs.composed, selections, x.selections))
        if max(map(len, both)) <= MAX_RUNS:
            return selected(x.operands[0], both)
    if isinstance(x, Broadcast) and not has_zeros:
        pairs = zip(x.axes, x.operands[0].shape, strict=True)
        inner = tuple(selections[axis] if size > 1 else runs.whole(1) for axis, size in pairs)
        return broadcast(selected(x.operands[0], inner), shape, x.axes)
    return Selected(shape, x.dtype, (x,), selections)


def is_zero(x: Node) -> bool:
    """Whether it is zeros with no minus sign, as padding is."""
    return uniform_value(x) is not None and not any(x.value.tobytes())

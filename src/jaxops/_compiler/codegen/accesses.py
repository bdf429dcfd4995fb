"""What the loads, stores and indices of a pointwise loop address."""

from typing import NamedTuple

from jaxops._compiler.ir.index_map import Addresses, IndexMap
from jaxops._compiler.ir.nodes import Node


class Access(NamedTuple):
    """What a load or a store addresses."""

    node: Node
    elements: IndexMap  # From the loop's lines and points to the node's elements.
    buffer: int | None = None  # The buffer that holds the node's line; None if it is in memory.
    part: int = 0  # 1 addresses the imaginary parts alone.
    is_gathered: bool = False  # Whether the addresses move at run time, or may leave the array.


class Index(NamedTuple):
    """What an `index` instruction yields: the position along one axis of an array."""

    elements: IndexMap  # From the loop's lines and points to the array's elements.
    axis: int

    def addresses(self) -> Addresses:
        return self.elements.addresses([i == self.axis for i in range(len(self.elements.offsets))])


def width_of(node: Node) -> int:
    """Returns how many real numbers make one of the node's elements."""
    return 2 if node.dtype.kind == "c" else 1

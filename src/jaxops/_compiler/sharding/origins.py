"""What the partitioner knows about an array: its layout, and how sure that is."""

import enum
from typing import NamedTuple

from jaxops._distributed.problem import Layout


class Origin(enum.IntEnum):
    """What an array is computed from. Of its operands' origins, it has the greatest."""

    UNSHARDED = 0  # Constants and replicated arrays, so that it may be made in any layout.
    SHARDED = 1
    UNKNOWN = 2  # An array whose sharding only XLA will know.


class Value(NamedTuple):
    layout: Layout
    origin: Origin

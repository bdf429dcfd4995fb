"""What a distributed transform has to do, and the states that its array passes through.

An array axis can be transformed whenever no mesh axis is on it. Exchanges move the mesh axes.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

# For each array axis, the mesh axes that split it, major first.
Layout = tuple[tuple[str, ...], ...]


class Problem(NamedTuple):
    mesh: tuple[tuple[str, int], ...]  # Names and sizes.
    in_shape: tuple[int, ...]
    out_shape: tuple[int, ...]
    axes: tuple[int, ...]
    first: int | None  # An axis that no other may be transformed before, or after.
    last: int | None
    start: Layout
    goal: Layout | None  # None for any that splits evenly.

    def shards(self, mesh_axes: tuple[str, ...]) -> int:
        return _shards(self.mesh, mesh_axes)

    def transformed(self, done: tuple[int, ...], whole: Iterable[int]) -> tuple[int, ...]:
        """Adds to `done` those of the unsplit axes `whole` whose turn has come."""
        ready = set(self.axes).intersection(whole).union(done)
        if self.first is not None and self.first not in ready:
            return ()
        if len(ready) < len(self.axes):
            ready.discard(self.last)
        return tuple(sorted(ready))

    def extent(self, axis: int, done: tuple[int, ...]) -> int:
        """The size of an axis without padding."""
        return (self.out_shape if axis in done else self.in_shape)[axis]


class State(NamedTuple):
    """The array after the local transforms that its layout allows."""

    layout: Layout
    done: tuple[int, ...]


def splits(extent: int, shards: int, max_padding: float) -> bool:
    """Whether an axis splits evenly once it has grown by at most that factor."""
    return extent + -extent % shards <= extent * max_padding


@functools.lru_cache(maxsize=4096)
def _shards(mesh: tuple[tuple[str, int], ...], mesh_axes: tuple[str, ...]) -> int:
    return math.prod(size for name, size in mesh if name in mesh_axes)

"""Describes what a distributed transform has to do, and the states that its array goes through.

An array axis can be transformed whenever no mesh axis is on it. Exchanges move the mesh axes.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

# A layout lists, for each array axis, the mesh axes that split it, major first.
Layout = tuple[tuple[str, ...], ...]


class Problem(NamedTuple):
    mesh: tuple[tuple[str, int], ...]  # Each mesh axis has a name and a size.
    in_shape: tuple[int, ...]
    out_shape: tuple[int, ...]
    axes: tuple[int, ...]
    # `first` must be transformed before all other axes, and `last` after all others.
    first: int | None
    last: int | None
    start: Layout
    goal: Layout | None  # None allows any final layout that splits the array evenly.

    def shards(self, mesh_axes: tuple[str, ...]) -> int:
        return _shards(self.mesh, mesh_axes)

    def transformed(self, done: tuple[int, ...], whole: Iterable[int]) -> tuple[int, ...]:
        """Returns `done` plus those of the unsplit axes `whole` that may be transformed now."""
        ready = set(self.axes).intersection(whole).union(done)
        if self.first is not None and self.first not in ready:
            return ()
        if len(ready) < len(self.axes):
            ready.discard(self.last)
        return tuple(sorted(ready))

    def extent(self, axis: int, done: tuple[int, ...]) -> int:
        """Returns the size of an axis without padding, once the axes `done` are transformed."""
        return (self.out_shape if axis in done else self.in_shape)[axis]


class State(NamedTuple):
    """A layout of the array, with the axes that are done after the local transforms in it."""

    layout: Layout
    done: tuple[int, ...]


def splits(extent: int, shards: int, max_padding: float) -> bool:
    """Returns whether padding by a factor of at most `max_padding` makes an axis split evenly."""
    return extent + -extent % shards <= extent * max_padding


@functools.lru_cache(maxsize=4096)
def _shards(mesh: tuple[tuple[str, int], ...], mesh_axes: tuple[str, ...]) -> int:
    return math.prod(size for name, size in mesh if name in mesh_axes)

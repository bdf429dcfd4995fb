"""The one description of data movement: where each element of a result lies in its source.

Each axis of the result walks along one axis of the source, or along none. The source's index along
an axis is that axis's offset, plus what every result axis that walks along it contributes:

    slice, padding, roll   axis j walks along axis j, in one or several runs
    transpose              the axes walk in another order
    broadcast              a new axis walks along none
    frames, split line     two axes walk along the same one, with different steps

A kernel's loads and stores are index maps too, from the kernel's loops to an array.
"""

import dataclasses
import enum
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.runs import Run, Runs

Shape = tuple[int, ...]
Lines = tuple[Runs, ...]  # The runs of each axis.


class Axis(NamedTuple):
    source: int | None  # The source's axis that it walks along. None repeats the same elements.
    runs: Runs


class Break(NamedTuple):
    """From index `first` of a result's axis on, addresses gain `offset + index * stride`."""

    axis: int
    first: int
    offset: int
    stride: int


class Addresses(NamedTuple):
    offset: int
    strides: list[int]  # One for each axis of the result.
    breaks: list[Break]


class Movement(enum.StrEnum):
    """The kinds of index map that passes and cost rules tell apart."""

    SELECT = "select"  # Every axis stays in its place: slices, zero padding, rolls and reversals.
    TRANSPOSE = "transpose"
    RESHAPE = "reshape"  # Only axes of size 1 come or go.
    BROADCAST = "broadcast"
    STRIDED = "strided"  # Any other map. Each of its axes is one run.


@dataclasses.dataclass(frozen=True)
class IndexMap:
    source_shape: Shape
    axes: tuple[Axis, ...]
    offsets: Shape

    @property
    def lines(self) -> Lines:
        return tuple(axis.runs for axis in self.axes)

    @property
    def sources(self) -> tuple[Any, ...]:
        return tuple(axis.source for axis in self.axes)

    @property
    def shape(self) -> Shape:
        return shape_of(self.lines)

    @property
    def is_affine(self) -> bool:
        """Whether an offset and strides can address it."""
        return all(runs.is_strided_slice(axis.runs) for axis in self.axes)

    @functools.cached_property
    def movement(self) -> Movement:
        if any(self.offsets):
            return Movement.STRIDED
        if self.sources == tuple(range(len(self.source_shape))):
            return Movement.SELECT
        walking = [axis for axis in self.axes if axis.source is not None]
        order = [source for source in self.sources if source is not None]
        is_whole = walking == [Axis(i, runs.whole(self.source_shape[i])) for i in order]
        if not is_whole or len(set(order)) < len(order):
            return Movement.STRIDED
        if len(order) == len(self.axes) == len(self.source_shape):
            return Movement.TRANSPOSE
        if order != sorted(order) or not set(long_axes(self.source_shape)) <= set(order):
            return Movement.STRIDED
        repeats = any(self.axes[axis].source is None for axis in long_axes(self.shape))
        return Movement.BROADCAST if repeats else Movement.RESHAPE

    def walkers(self, source: int) -> list[int]:
        """Returns the result's axes that walk along that axis of the source."""
        return [j for j, axis in enumerate(self.axes) if axis.source == source]

    def after(self, inner: "IndexMap") -> "IndexMap":
        """Returns the map that applies `inner` first, and this one to its result.

        An axis of `inner` may have several runs only if a single axis of this map walks along it.
        """
        axes, offsets = list(self.axes), list(inner.offsets)
        for middle, (source, line) in enumerate(inner.axes):
            walkers = self.walkers(middle)
            if source is None:
                for j in walkers:
                    axes[j] = Axis(None, runs.whole(runs.size_of(axes[j].runs)))
            elif len(walkers) == 1 and not self.offsets[middle]:
                axes[walkers[0]] = Axis(source, runs.composed(axes[walkers[0]].runs, line))
            else:
                ((_, start, step),) = line
                offsets[source] += (start or 0) + step * self.offsets[middle]
                for j in walkers:
                    scaled = (Run(n, i and i * step, gap * step) for n, i, gap in axes[j].runs)
                    axes[j] = Axis(source, tuple(scaled))
        return IndexMap(inner.source_shape, tuple(axes), tuple(offsets))

    def addresses(self, source_strides: Sequence[int]) -> Addresses:
        """Returns the addresses of a map without zeros, given the strides of its source."""
        offset = sum(i * stride for i, stride in zip(self.offsets, source_strides, strict=True))
        strides, breaks = [], []
        for j, (source, line) in enumerate(self.axes):
            unit = 0 if source is None else source_strides[source]
            pieces = [
                (first, ((start or 0) - first * step) * unit, step * unit)
                for first, (_, start, step) in runs.placed(line)
            ]
            offset += pieces[0][1]
            strides.append(pieces[0][2])
            for old, new in itertools.pairwise(pieces):
                if old[1:] != new[1:]:
                    breaks.append(Break(j, new[0], new[1] - old[1], new[2] - old[2]))
        return Addresses(offset, strides, breaks)


def all_of(shape: Shape) -> Lines:
    return tuple(map(runs.whole, shape))


def shape_of(lines: Lines) -> Shape:
    return tuple(map(runs.size_of, lines))


def long_axes(shape: Shape) -> list[int]:
    """Returns the axes whose size is not 1."""
    return [axis for axis, size in enumerate(shape) if size != 1]


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def changed_at(values: tuple[Any, ...], axis: int, *new: Any) -> tuple[Any, ...]:
    """Returns one value for each axis, with the value of `axis` replaced by the new ones."""
    return (*values[:axis], *new, *values[axis + 1 :])


def _without_offsets(source_shape: Shape, axes: Sequence[Axis]) -> IndexMap:
    return IndexMap(source_shape, tuple(axes), (0,) * len(source_shape))


def selection(source_shape: Shape, lines: Lines) -> IndexMap:
    return _without_offsets(source_shape, [Axis(*pair) for pair in enumerate(lines)])


def transposition(source_shape: Shape, order: Sequence[int]) -> IndexMap:
    return _without_offsets(source_shape, [Axis(i, runs.whole(source_shape[i])) for i in order])


def broadcasting(source_shape: Shape, shape: Shape, places: Sequence[int]) -> IndexMap:
    """`places` has the result's axis for each axis of the source."""
    sources = {places[axis]: axis for axis in long_axes(source_shape)}
    axes = [Axis(sources.get(j), runs.whole(size)) for j, size in enumerate(shape)]
    return _without_offsets(source_shape, axes)


def reshaping(source_shape: Shape, shape: Shape) -> IndexMap:
    """The two shapes may differ only by axes of size 1."""
    places = dict(zip(long_axes(source_shape), long_axes(shape), strict=True))
    return broadcasting(source_shape, shape, [places.get(i, 0) for i in range(len(source_shape))])


def splitting(source_shape: Shape, axis: int, rows: Run, columns: Run) -> IndexMap:
    """Makes two axes of one: element (i, j) is the source's element `rows[i] + columns[j]`."""
    axes = selection(source_shape, all_of(source_shape)).axes
    pair = Axis(axis, (rows,)), Axis(axis, (columns,))
    return _without_offsets(source_shape, changed_at(axes, axis, *pair))

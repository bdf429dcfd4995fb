"""Finds the products of spectra that are linear convolutions: those in which nothing wraps around.

Each spectrum stands for a signal, which can differ from zero only within its support. A transform's
support is what its padding leaves. A product adds two supports, a sum joins them, and a conjugation
reverses one. A transform back gives a linear convolution if no point that it keeps lies a whole
period away from a point of the support.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.graph import Graph, connected
from jaxops._compiler.ir.index_map import Movement
from jaxops._compiler.ir.nodes import (
    Fourier,
    Node,
    Opaque,
    Reduce,
    Reindex,
    is_primitive,
    is_same_along,
    movement_of,
    uniform_value,
)
from jaxops._compiler.ir.transforms import extents_along, inputs_of, kind_of
from jaxops._fourier.fft import Kind


class Grid(NamedTuple):
    """The transformed axes of a spectrum. If it is a half spectrum, that is along the last."""

    axes: tuple[int, ...]
    lengths: tuple[int, ...]
    is_half: bool


@dataclasses.dataclass(frozen=True)
class Spectrum:
    grid: Grid
    # The support along each axis. A real or an imaginary part has none that is of use.
    supports: tuple[range, ...] | None
    interior_weight: float = 1


class Convolutions(NamedTuple):
    """Spectra that lead to nothing but each other and transforms back, which are the `ends`."""

    spectra: dict[Node, Spectrum]
    ends: list[Fourier]


def convolutions_of(graph: Graph) -> Iterator[Convolutions]:
    spectra: dict[Node, Spectrum] = {}
    ends: set[Node] = set()
    for node in graph.nodes:
        if isinstance(node, Fourier) and _is_end(node, spectra.get(node.operands[0])):
            ends.add(node)
        elif found := _of_transform(node) if isinstance(node, Fourier) else _of_step(node, spectra):
            spectra[node] = found

    def takes_on(node: Node) -> bool:
        return node in ends or (node in spectra and not isinstance(node, Fourier))

    def neighbours(node: Node) -> list[Node]:
        operands = (x for x in node.operands if x in spectra and takes_on(node))
        return [] if node in ends else [*operands, *filter(takes_on, graph.users[node])]

    for members in connected(spectra, neighbours):
        own = {x: spectra[x] for x in members if x not in ends}
        if all(x not in graph.results and all(map(takes_on, graph.users[x])) for x in own):
            yield Convolutions(own, [x for x in members if isinstance(x, Fourier) and x in ends])


def grid_of(node: Fourier) -> Grid:
    pairs = list(zip(node.transform.axes, node.transform.lengths, strict=True))
    is_half = kind_of(node) != Kind.COMPLEX
    axes, lengths = zip(
        *(sorted(pairs[:-1]) + pairs[-1:] if is_half else sorted(pairs)), strict=True
    )
    return Grid(axes, lengths, is_half)


def reversal(support: range) -> range:
    return range(1 - support.stop, 1 - support.start)


def outputs_of(end: Fourier, axis: int, length: int, support: range) -> tuple[int, range]:
    """Returns the least period at which the points that `end` keeps are right, and those points.

    A point's number is known only modulo the length, so this picks the one nearest the support.
    """
    support = support if end.transform.inverse else reversal(support)
    first = runs.window(end.after[axis], length).start
    first -= (first - support.start) // length * length

    def numbered_from(start: int) -> tuple[int, range]:
        line = runs.composed(end.after[axis], runs.unwrapped(range(start, start + length), length))
        *_, (size, last, _) = covered = runs.covered(line)
        kept = range(start + (covered[0].start or 0), start + (last or 0) + size)
        return max(len(kept), kept.stop - support.start, support.stop - kept.start), kept

    return min(map(numbered_from, (first, first - length, support.start)), key=lambda x: x[0])


def _of_transform(node: Fourier) -> Spectrum | None:
    if kind_of(node) is None or node.transform.real_output:
        return None
    transform, grid = node.transform, grid_of(node)
    if any(node.after[i] != runs.whole(extents_along(transform, i)[1]) for i in grid.axes):
        return None
    supports = (inputs_of(node, *pair) for pair in zip(grid.axes, grid.lengths, strict=True))
    supports = (reversal(x) if transform.inverse else x for x in supports)
    return Spectrum(grid, tuple(supports), transform.interior_weight)


def _is_end(node: Fourier, spectrum: Spectrum | None) -> bool:
    if not (spectrum and spectrum.supports) or kind_of(node) in (None, Kind.REAL_TO_HALF):
        return False
    is_whole = all(line == runs.whole(node.operands[0].shape[i]) for i, line in node.before.items())
    is_even = spectrum.interior_weight * node.transform.interior_weight == 1
    return is_whole and is_even and spectrum.grid == grid_of(node)


def _of_step(node: Node, spectra: dict[Node, Spectrum]) -> Spectrum | None:
    given = [spectra[x] for x in node.operands if x in spectra]
    if not given:
        return None
    first, axes, has_factor = given[0], given[0].grid.axes, len(given) < len(node.operands)
    if isinstance(node, Reindex):
        return _moved(node, first)
    if isinstance(node, Reduce):
        return first if node.combiner is lax.add_p and set(axes).isdisjoint(node.axes) else None
    if isinstance(node, Opaque) and node.eqn.primitive.name == "dot_general" and not has_factor:
        return _contracted(node, given)
    if is_primitive(node, "conj"):
        return _conjugated(first)
    if is_primitive(node, "neg") or (
        is_primitive(node, "convert_element_type") and node.dtype.kind == "c"
    ):
        return first
    if is_primitive(node, "real", "imag"):
        return Spectrum(first.grid, None)
    if has_factor:
        *_, factor = (x for x in node.operands if x not in spectra)
        is_quotient = is_primitive(node, "div", "jaxops_div") and factor is node.operands[1]
        is_linear = is_quotient or is_primitive(node, "mul", "jaxops_mul")
        return first if is_linear and _is_plain_factor(factor, first.grid) else None
    if any(x.grid != first.grid for x in given):
        return None
    if (z := _squared_in(node)) in spectra and z:
        return _product(spectra[z], _conjugated(spectra[z]))
    if is_primitive(node, "mul", "jaxops_mul"):
        return _product(*given)
    return _sum(*given) if is_primitive(node, "add", "add_any", "sub") else None


def _conjugated(x: Spectrum) -> Spectrum:
    return dataclasses.replace(x, supports=x.supports and (*map(reversal, x.supports),))


def _product(a: Spectrum, b: Spectrum) -> Spectrum:
    pairs = zip(a.supports or (), b.supports or (), strict=False)
    supports = tuple(range(x.start + y.start, x.stop + y.stop - 1) for x, y in pairs)
    return Spectrum(a.grid, supports or None, a.interior_weight * b.interior_weight)


def _sum(a: Spectrum, b: Spectrum) -> Spectrum | None:
    pairs = zip(a.supports or (), b.supports or (), strict=False)
    supports = tuple(range(min(x.start, y.start), max(x.stop, y.stop)) for x, y in pairs)
    is_alike = a.interior_weight == b.interior_weight
    return Spectrum(a.grid, supports or None, a.interior_weight) if is_alike else None


def _on_axes(spectrum: Spectrum, axes: Sequence[int]) -> Spectrum:
    return dataclasses.replace(spectrum, grid=spectrum.grid._replace(axes=tuple(axes)))


def _moved(node: Reindex, spectrum: Spectrum) -> Spectrum | None:
    index, axes = node.index, spectrum.grid.axes
    walkers = [j for axis in axes for j in index.walkers(axis)]
    wholes = [runs.whole(index.source_shape[axis]) for axis in axes]
    is_kept = index.movement != Movement.STRIDED and [index.lines[j] for j in walkers] == wholes
    return _on_axes(spectrum, walkers) if is_kept else None


def _contracted(node: Opaque, given: Sequence[Spectrum]) -> Spectrum | None:
    """Returns a product over channels, for which the transformed axes must be batch axes."""
    pairs = list(zip(given, node.eqn.params["dimension_numbers"][1], strict=True))
    if not all(set(x.grid.axes) <= set(batch) for x, batch in pairs):
        return None
    a, b = (_on_axes(x, [list(batch).index(i) for i in x.grid.axes]) for x, batch in pairs)
    return _product(a, b) if a.grid == b.grid else None


def _is_plain_factor(x: Node, grid: Grid) -> bool:
    """Whether the factor only scales signals. A complex one would filter those of half spectra."""
    if not all(is_same_along(x, axis) for axis in grid.axes):
        return False
    if (value := uniform_value(x)) is not None:
        return not (grid.is_half and complex(value).imag)
    while movement_of(x) or is_primitive(x, "convert_element_type"):
        if x.dtype.kind != "c":
            break
        (x,) = x.operands
    return not grid.is_half or x.dtype.kind != "c"


def _squared_in(node: Node) -> Node | None:
    """Returns `z` if the node is `z.real * z.real + z.imag * z.imag`."""
    squares = [x for x in node.operands if is_primitive(x, "mul")]
    parts = [x.operands[0] for x in squares if x.operands == x.operands[:1] * 2]
    if not is_primitive(node, "add") or len(parts) != 2 or parts[0].operands != parts[1].operands:
        return None
    is_both = any(is_primitive(x, "real") for x in parts) and any(
        is_primitive(x, "imag") for x in parts
    )
    return parts[0].operands[0] if is_both else None

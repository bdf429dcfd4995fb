"""A value seen as a batch of matrices, sets of its diagonals, and expressions yet to be traced."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from jaxops._compiler.bands.layouts import Diagonals
from jaxops._compiler.frontend.jaxpr_graph import is_plain

# A support has a flag for each diagonal, from the lowest on, that is false if it is all zeros.
Support = np.ndarray

MIN_SIDE = 16
# Smaller matrices, with their whole batch, take about as long as starting one more operation.
_MIN_ENTRIES = 1 << 12


class Matrix(NamedTuple):
    """An axis is None, or has size 1, if the value is to be broadcast along it."""

    atom: Any
    row: Any
    column: Any
    rows: int
    columns: int

    @classmethod
    def of(cls, atom: Any, row: int, column: int) -> "Matrix":
        return cls(atom, row, column, atom.aval.shape[row], atom.aval.shape[column])

    @property
    def axes(self) -> Any:
        return self.row, self.column

    @property
    def batch_axes(self) -> list[int]:
        return [axis for axis in range(self.atom.aval.ndim) if axis not in self.axes]

    @property
    def batch(self) -> tuple[int, ...]:
        return tuple(self.atom.aval.shape[axis] for axis in self.batch_axes)

    @property
    def varies(self) -> tuple[bool, ...]:
        """Whether the value has rows of its own, and columns of its own."""
        pairs = zip(self.axes, (self.rows, self.columns), strict=True)
        return tuple(axis is not None and self.atom.aval.shape[axis] == n for axis, n in pairs)

    @property
    def offsets(self) -> np.ndarray:
        return np.arange(1 - self.rows, self.columns)

    def transposed(self) -> "Matrix":
        return Matrix(self.atom, self.column, self.row, self.columns, self.rows)

    def at(self, atom: Any) -> "Matrix":
        """Returns the same view of an operand of an elementwise operation."""
        row, column = self.axes if atom.aval.ndim else (None, None)
        return Matrix(atom, row, column, self.rows, self.columns)

    def everywhere(self, flag: bool = True) -> Support:
        return np.full(self.rows + self.columns - 1, flag)

    def support_of(self, offsets: Iterable[int] | np.ndarray) -> Support:
        """Returns the support that has those of the diagonals which lie in the matrix."""
        positions = np.asarray(offsets if isinstance(offsets, np.ndarray) else list(offsets), int)
        positions, support = positions + self.rows - 1, self.everywhere(False)
        support[positions[(positions >= 0) & (positions < support.size)]] = True
        return support

    def diagonals(self, support: Support) -> Diagonals:
        """Returns the layout of those diagonals. That of none has the main one."""
        return Diagonals(tuple(self.offsets[support].tolist()) or (0,), self.rows, self.columns)


@dataclasses.dataclass(eq=False)
class Term:
    """A call of a function, whose operands are other terms or atoms of the jaxpr."""

    function: Callable[..., Any]
    operands: Sequence[Any] = ()
    product: Any = None  # The result of the product or solve of which the term computes a part.

    def parts(self) -> list[Any]:
        """Returns all terms and atoms within this term, each after its own operands."""
        found: dict[int, Any] = {}

        def visit(part: Any) -> None:
            if id(part) not in found:
                for operand in part.operands if isinstance(part, Term) else ():
                    visit(operand)
                found[id(part)] = part

        visit(self)
        return list(found.values())

    def atoms(self) -> list[Any]:
        return [part for part in self.parts() if not isinstance(part, Term)]

    def products(self) -> set[Any]:
        return {x.product for x in self.parts() if isinstance(x, Term) and x.product is not None}

    def __call__(self, *arrays: jax.Array) -> Any:
        """Evaluates the term, given the values of its atoms."""
        values = dict(zip(map(id, self.atoms()), arrays, strict=True))
        for part in (part for part in self.parts() if isinstance(part, Term)):
            values[id(part)] = part.function(*(values[id(x)] for x in part.operands))
        return values[id(self)]


def key_of(m: Matrix) -> Any:
    """Returns a key for a dictionary, which a literal cannot be."""
    return (id(m.atom), *m[1:]) if isinstance(m.atom, Literal) else m


def is_large(m: Matrix) -> bool:
    return min(m.rows, m.columns) >= MIN_SIDE and m.atom.aval.size >= _MIN_ENTRIES


def matrices_in(atom: Any) -> Iterator[Matrix]:
    """Yields each way to see the value as a batch of large matrices, the last axes first."""
    if is_plain(atom.aval):
        pairs = itertools.combinations(reversed(range(atom.aval.ndim)), 2)
        yield from filter(is_large, (Matrix.of(atom, row, column) for column, row in pairs))

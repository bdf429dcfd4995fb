"""A transform, with the equations around it that one native call can take over."""

import dataclasses
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._fourier.dct import Dct, trigonometric
from jaxops._fourier.fft import Kind, Transform, fourier


class Region(NamedTuple):
    """result = transpose(transform(source), order), and then conjugated if it ends so."""

    source: Any
    result: Any
    transform: Any  # A Transform or a Dct, with the axes as `source` has them.
    order: tuple[int, ...]
    equations: tuple[JaxprEqn, ...]  # In order.
    ends_conjugated: bool = False
    # A conjugation has moved from before the transform to after it. Only a real result drops it.
    owes_conjugation: bool = False
    folded: tuple[str, ...] = ()  # What it has absorbed, in words.
    transposed_sides: frozenset[str] = frozenset()

    @property
    def is_permuted(self) -> bool:
        return self.order != tuple(range(len(self.order)))

    @property
    def kind(self) -> Kind | None:
        return self.transform.kind if isinstance(self.transform, Transform) else None

    def changed(self, **changes: Any) -> "Region":
        """With those changes to its transform."""
        return self._replace(transform=dataclasses.replace(self.transform, **changes))

    def full_extent(self, index: int, is_input: bool) -> int:
        """How many points the transform reads or makes along its axis of that index."""
        has_half = self.kind == (Kind.HALF_TO_REAL if is_input else Kind.REAL_TO_HALF)
        lengths = self.transform.lengths
        return lengths[index] // 2 + 1 if has_half and index == len(lengths) - 1 else lengths[index]

    def operation(self) -> str:
        transform, suffix = self.transform, "n" * (len(self.transform.axes) > 1)
        if isinstance(transform, Dct):
            return f"{'dst' if transform.sine else 'dct'}{suffix}, type {transform.type}"
        return transform.name + suffix

    def native(self, x: jax.Array) -> jax.Array:
        operation = trigonometric if self.kind is None else fourier
        y = operation.primitive.bind(x, transform=self.transform, implementation=None)
        return lax.transpose(lax.conj(y) if self.ends_conjugated else y, self.order)


def region_of(source: Any, transform: Any, equations: tuple[JaxprEqn, ...]) -> Region:
    return Region(
        source, equations[-1].outvars[0], transform, tuple(range(source.aval.ndim)), equations
    )

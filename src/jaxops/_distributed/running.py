"""Runs the plan of a distributed transform on one device's shard."""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax

from jaxops._distributed.collectives import exchange_p
from jaxops._distributed.problem import Layout, Problem, State
from jaxops._fourier.along_axes import resize
from jaxops._fourier.dct import Dct, trigonometric
from jaxops._fourier.fft import Kind, fourier


def order_of(transform: Any) -> tuple[int | None, int | None]:
    """Returns the axis that must be transformed first, and that which must be last, if any."""
    kind, half = getattr(transform, "kind", None), transform.axes[-1]
    return half if kind == Kind.REAL_TO_HALF else None, half if kind == Kind.HALF_TO_REAL else None


def run_plan(
    x: jax.Array,
    problem: Problem,
    states: Sequence[State],
    shape: Sequence[int],
    transform: Any = None,
    implementation: str | None = None,
) -> jax.Array:
    """Alternates local transforms with exchanges.

    Args:
        shape: the whole operand's shape, without the padding that the problem's shapes may have.
        transform: a Transform or a Dct, or None if the array only changes its layout.
    """
    previous, own = State(states[0].layout, ()), set(transform.axes if transform else ())
    for state in states:
        if state.layout != previous.layout:
            x = _exchange(x, previous.layout, state.layout, dict(problem.mesh))
        # An axis that is no longer split drops the padding that made it divisible.
        extents = (
            problem.extent(i, previous.done) if i in previous.done else n
            for i, n in enumerate(shape)
        )
        sizes = [
            n if names else whole
            for n, whole, names in zip(x.shape, extents, state.layout, strict=True)
        ]
        x, ready = resize(x, sizes), set(state.done) - set(previous.done)
        if axes := ready & own:
            is_first, is_last = own.isdisjoint(previous.done), own <= set(state.done)
            operation = trigonometric if isinstance(transform, Dct) else fourier
            part = _restricted(transform, axes, is_first, is_last)
            x = operation(x, transform=part, implementation=implementation)
        x = resize(
            x,
            [
                problem.extent(i, state.done) if i in ready or not state.layout[i] else n
                for i, n in enumerate(x.shape)
            ],
        )
        previous = state
    return x


def _restricted(transform: Any, axes: Collection[int], is_first: bool, is_last: bool) -> Any:
    chosen = [i for i, axis in enumerate(transform.axes) if axis in axes]
    changes: dict[str, Any] = {
        name: tuple(getattr(transform, name)[i] for i in chosen)
        for name in ("axes", "lengths", "out_extents")
    }
    changes |= {"scale": transform.scale if is_first else 1.0, "is_optional": False}
    if not isinstance(transform, Dct):
        changes["real_output"] = transform.real_output and is_last
        if transform.axes[-1] not in axes:
            changes |= {"kind": Kind.COMPLEX, "interior_weight": 1.0}
    return dataclasses.replace(transform, **changes)


def _exchange(x: jax.Array, before: Layout, after: Layout, mesh: Mapping[str, int]) -> jax.Array:
    """Takes a shard from one layout to the next, by one all-to-all over the mesh axes that move."""
    gained = [new[len(old) :] for old, new in zip(before, after, strict=True)]
    lost = [old[len(new) :] for old, new in zip(before, after, strict=True)]
    group = sum(gained, ())

    def labels(mesh_axes: Sequence[tuple[str, ...]]) -> list[str | int]:
        parts: list[tuple[str | int, ...]] = [(*names, i) for i, names in enumerate(mesh_axes)]
        return [label for part in parts for label in part]

    def shards(names: tuple[str, ...]) -> int:
        return math.prod(mesh[name] for name in names)

    pieces = [-(-size // shards(names)) for size, names in zip(x.shape, gained, strict=True)]
    x = resize(x, [piece * shards(names) for piece, names in zip(pieces, gained, strict=True)])
    exchange = functools.partial(exchange_p.bind, names=group, parts=shards(group))
    if group in gained and group in lost:
        return exchange(x, split=gained.index(group), join=lost.index(group))
    sent, wire = labels(gained), [*group, *range(x.ndim)]
    x = x.reshape([mesh[label] if isinstance(label, str) else pieces[label] for label in sent])
    x = x.transpose([sent.index(label) for label in wire]).reshape(-1, *pieces)
    x = exchange(x, split=0, join=0).reshape(*(mesh[name] for name in group), *pieces)
    x = x.transpose([wire.index(label) for label in labels(lost)])
    return x.reshape([piece * shards(names) for piece, names in zip(pieces, lost, strict=True)])

"""Finds layouts in which each device can run an equation on its own shards."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn

from jaxops._compiler.sharding.labels import Labels
from jaxops._compiler.sharding.meshes import Grid, Names, is_coarser, names_in, replicated
from jaxops._distributed.problem import Layout


class Step(NamedTuple):
    """The layouts in which an equation takes its operands and gives its results."""

    operands: Sequence[Layout]
    results: Sequence[Layout]
    reduced: Names = ()  # The mesh axes over which the devices' results are yet to be combined.
    plan: Any = None  # The exchanges of a distributed transform.
    bodies: Sequence[Any] = ()  # The local forms of the equation's bodies.


def _arrays(eqn: JaxprEqn) -> list[Any]:
    return [*eqn.invars, *eqn.outvars]


def nominal_step(
    eqn: JaxprEqn, labels: Labels | None, grid: Grid, layout_of: Callable[[Any], Layout]
) -> Step | None:
    """Returns the step that gives the nominal results, if it only has to slice its operands."""
    chosen: dict[Any, Names] = {}
    for x, own in zip(_arrays(eqn), labels.of_arrays if labels else (), strict=False):
        for label, names in zip(own, layout_of(x), strict=True):
            chosen[label] = max(chosen.get(label, ()), names, key=len)
    step = _step(eqn, labels, grid, chosen)
    is_nominal = step and list(step.results) == list(map(layout_of, eqn.outvars))
    return (
        step
        if step and is_nominal and all(map(is_coarser, map(layout_of, eqn.invars), step.operands))
        else None
    )


def step_following(
    eqn: JaxprEqn,
    labels: Labels | None,
    grid: Grid,
    layout_of: Callable[[Any], Layout],
    position: int,
    layout: Layout,
) -> Step | None:
    """Returns the step in which one array, counted through operands and results, has `layout`.

    The axes that this array lacks keep their nominal sharding, if its mesh axes are still free.
    """
    if labels is None:
        return None
    chosen = dict(zip(labels.of_arrays[position], layout, strict=True))
    for x, own in zip(_arrays(eqn), labels.of_arrays, strict=True):
        for label, names in zip(own, layout_of(x), strict=True):
            is_free = names and names_in(tuple(chosen.values())).isdisjoint(names)
            if is_free and label not in chosen and label not in labels.whole:
                chosen[label] = names
    step = _step(eqn, labels, grid, chosen)
    return step if step and (*step.operands, *step.results)[position] == layout else None


def _step(
    eqn: JaxprEqn, labels: Labels | None, grid: Grid, chosen: dict[Any, Names]
) -> Step | None:
    if labels is None:
        return Step(list(map(replicated, eqn.invars)), list(map(replicated, eqn.outvars)))
    chosen = {label: names for label, names in chosen.items() if names and label is not None}
    sizes: dict[Any, set[int]] = {label: set() for label in chosen}
    for x, own in zip(_arrays(eqn), labels.of_arrays, strict=True):
        for label, size in zip(own, x.aval.shape, strict=True):
            sizes.get(label, set()).add(size)
    for label, names in chosen.items():
        # A reshape changes an axis's size, and would move its padding.
        is_uneven = len(sizes[label]) > 1 and any(n % grid.shards(names) for n in sizes[label])
        if label in labels.whole or is_uneven:
            return None
    operands, results = (
        [tuple(chosen.get(label, ()) for label in own) for own in group]
        for group in (labels.operands, labels.results)
    )
    kept = {label for own in labels.results for label in own}
    reduced = tuple(name for label, names in chosen.items() if label not in kept for name in names)
    is_valid = all(map(_are_distinct, (*operands, *((*layout, reduced) for layout in results))))
    return Step(operands, results, reduced) if is_valid else None


def _are_distinct(layout: Iterable[Names]) -> bool:
    names = [name for some in layout for name in some]
    return len(set(names)) == len(names)

"""Splits arguments or results into their arrays, which are traced, and the rest, which is not.

Unlike JAX's flattening, it keeps the order of a dict, and knows a container that it meets twice.
That is how a change to a traced copy finds its way back to the caller's own container.
"""

import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._accelerate import fingerprints

_ARRAY = object()  # Stands in a skeleton where an array was.


class _Static(NamedTuple):
    value: Any


class _Repeat(NamedTuple):
    position: int  # Among the containers that were met before.


class _Node(NamedTuple):
    kind: Any  # `tuple`, `list`, the keys of a dict, or the structure of one level of a pytree.
    children: tuple[Any, ...]


def _is_array(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype == np.bool_ or jax.dtypes.issubdtype(x.dtype, np.number)
    return isinstance(x, jax.Array | jax.core.Tracer | jax.ShapeDtypeStruct | jax.Ref)


@jax.tree_util.register_static
class Skeleton:
    """A pytree without its arrays."""

    def __init__(self, root: Any, statics: Sequence[Any]) -> None:
        self._root = root
        self.statics = statics  # Its other leaves, and the static data of its nodes.

    @functools.cached_property
    def key(self) -> Hashable | None:
        """It is None if a static value could change unseen."""
        values = fingerprints.of_value(self.statics)
        return values and (_shape_of(self._root), values)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Skeleton) and self.key is not None and self.key == other.key
        )

    def __hash__(self) -> int:
        return hash(self.key)

    def filled(self, arrays: Iterable[Any], known: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
        """Undoes `split`: returns the pytree, and its containers after those that were `known`."""
        remaining, containers = iter(arrays), list(known)

        def build(part: Any) -> Any:
            if part is _ARRAY:
                return next(remaining)
            if isinstance(part, _Static):
                return part.value
            if isinstance(part, _Repeat):
                return containers[part.position]
            kind, children = part.kind, list(map(build, part.children))
            if kind is tuple:
                return tuple(children)
            if isinstance(kind, tuple):
                containers.append(dict(zip(kind, children, strict=True)))
            else:
                containers.append(children if kind is list else kind.unflatten(children))
            return containers[-1]

        return build(self._root), containers


def _shape_of(part: Any) -> Hashable:
    if isinstance(part, _Node):
        return part.kind in (tuple, list) and part.kind, tuple(map(_shape_of, part.children))
    return _Static if isinstance(part, _Static) else part


class Split(NamedTuple):
    skeleton: Skeleton
    arrays: list[Any]
    containers: list[Any]  # Every node but plain tuples, with children before their parents.


def split(tree: Any, known: Sequence[Any] = ()) -> Split:
    """The containers that are `known` are referred to, and not taken apart."""
    arrays, statics, containers = [], [], list(known)
    indices = {id(x): i for i, x in enumerate(known)}

    def part_of(x: Any) -> Any:
        if _is_array(x):
            arrays.append(x)
            return _ARRAY
        if type(x) is tuple:
            return _Node(tuple, tuple(map(part_of, x)))
        if id(x) in indices:
            return _Repeat(indices[id(x)])
        kind: Any
        children: Iterable[Any]
        if type(x) is list:
            kind, children = list, x
        elif type(x) is dict:
            kind, children = tuple(x), x.values()
            statics.append(kind)
        elif x is None or jax.tree_util.all_leaves([x]):
            statics.append(x)
            return _Static(x)
        else:
            children, kind = jax.tree.flatten(x, is_leaf=lambda y: y is not x)
            statics.append(kind.node_data())
        node = _Node(kind, tuple(map(part_of, children)))
        indices[id(x)] = len(containers)
        containers.append(x)
        return node

    return Split(Skeleton(part_of(tree), statics), arrays, containers)

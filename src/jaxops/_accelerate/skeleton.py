"""Splits arguments or results into their arrays, which are traced, and a static skeleton.

Unlike JAX's flattening, the split keeps the order of a dict, and recognises a container that occurs
twice. That lets a change to a traced copy be applied to the caller's own container.

This module has no recursive closures, because their reference cycles would keep the arrays alive
until the next garbage collection.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._accelerate import fingerprints

_ARRAY = object()  # This marker takes the place of an array in a skeleton.


class _Static(NamedTuple):
    value: Any


class _Repeat(NamedTuple):
    """A second reference to an object that the skeleton already holds, or that is known."""

    position: int  # The position is an index into `Split.containers`.


class _Keys(NamedTuple):
    keys: tuple[Any, ...]
    kind: type  # The kind is `dict` or `defaultdict`.
    factory: Any


class _Node(NamedTuple):
    # The kind is `tuple`, `list`, a `_Keys`, or the treedef of one level of any other pytree.
    kind: Any
    children: tuple[Any, ...]


def is_array(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype == np.bool_ or jax.dtypes.issubdtype(x.dtype, np.number)
    return isinstance(x, jax.Array | jax.core.Tracer | jax.Ref)


@jax.tree_util.register_static
class Skeleton:
    """A pytree without its arrays."""

    def __init__(self, root: Any, statics: Sequence[Any]) -> None:
        self._root = root
        # The static values are the leaves that are not arrays, and the nodes' static data.
        self.statics = statics

    @functools.cached_property
    def key(self) -> Hashable | None:
        """Returns the skeleton's fingerprint, or None if one of its static values has none."""
        values = fingerprints.of_value(self.statics)
        return values and (_shape_of(self._root), values)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Skeleton) and self.key is not None and self.key == other.key
        )

    def __hash__(self) -> int:
        return hash(self.key)

    def filled(self, arrays: Iterable[Any], known: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
        """Returns the pytree rebuilt around `arrays`, and `known` followed by its containers."""
        containers = list(known)
        return _built(self._root, iter(arrays), containers), containers


def _built(part: Any, arrays: Iterator[Any], containers: list[Any]) -> Any:
    if part is _ARRAY:
        return next(arrays)
    if isinstance(part, _Static):
        return part.value
    if isinstance(part, _Repeat):
        return containers[part.position]
    kind, children = part.kind, [_built(x, arrays, containers) for x in part.children]
    if kind is tuple:
        return tuple(children)
    if isinstance(kind, _Keys):
        items = dict(zip(kind.keys, children, strict=True))
        containers.append(items if kind.kind is dict else defaultdict(kind.factory, items))
    else:
        containers.append(children if kind is list else kind.unflatten(children))
    return containers[-1]


def _shape_of(part: Any) -> Hashable:
    if isinstance(part, _Node):
        return part.kind in (tuple, list) and part.kind, tuple(map(_shape_of, part.children))
    return _Static if isinstance(part, _Static) else part


class Split:
    """A pytree taken apart into its skeleton and its arrays.

    Args:
        tree: the pytree.
        known: containers and arrays that the skeleton only refers to by position, and that are not
            taken apart.
        shared: the ids of the dicts and lists that must stay whole, as static values.
        is_traced: returns whether a value counts as an array.
    """

    def __init__(
        self,
        tree: Any,
        known: Sequence[Any] = (),
        shared: Container[int] = (),
        is_traced: Callable[[Any], bool] = is_array,
    ) -> None:
        self.arrays: list[Any] = []
        # After the known objects comes every node that is not a plain tuple, children first.
        self.containers = list(known)
        self._shared, self._is_traced = shared, is_traced
        self._statics: list[Any] = []
        # A container that is still being taken apart has no position yet.
        self._positions: dict[int, int | None] = {id(x): i for i, x in enumerate(known)}
        self.skeleton = Skeleton(self._part_of(tree), self._statics)

    def _part_of(self, x: Any) -> Any:
        kind: Any = type(x)
        if kind is tuple:
            return _Node(tuple, tuple(map(self._part_of, x)))
        if id(x) in self._positions:
            if (position := self._positions[id(x)]) is None:
                raise ValueError(f"accelerate: cannot trace a {kind.__name__} that holds itself")
            return _Repeat(position)
        if kind is list and id(x) not in self._shared:
            children = x
        elif kind in (dict, defaultdict) and id(x) not in self._shared:
            kind, children = _Keys(tuple(x), kind, getattr(x, "default_factory", None)), x.values()
            self._statics.append(kind)
        elif self._is_traced(x):
            self.arrays.append(x)
            return _ARRAY
        elif x is None or kind in (list, dict, defaultdict) or jax.tree_util.all_leaves([x]):
            self._statics.append(x)
            return _Static(x)
        else:
            children, kind = jax.tree.flatten(x, is_leaf=lambda y: y is not x)
            self._statics.append(kind.node_data())
        self._positions[id(x)] = None
        node = _Node(kind, tuple(map(self._part_of, children)))
        self._positions[id(x)] = len(self.containers)
        self.containers.append(x)
        return node

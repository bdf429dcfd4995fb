"""Splits arguments or results into their arrays, which are traced, and the rest, which is not."""

import enum
import functools
import types
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

_ARRAY = object()  # Stands in a skeleton where an array was.
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, functools.partial, type)


class _Dict(OrderedDict):
    """A plain dict, as a pytree that keeps its order. JAX would sort its keys."""


def _rebuild(keys: Any, values: Any) -> Any:
    return dict(zip(keys, values, strict=True))


jax.tree_util.register_pytree_node(
    _Dict, lambda items: (list(map(_in_order, items.values())), tuple(items)), _rebuild
)


def _in_order(tree: Any) -> Any:
    def is_dict(x: Any) -> bool:
        return type(x) is dict

    leaves, structure = jax.tree.flatten(tree, is_leaf=is_dict)
    if not any(map(is_dict, leaves)):
        return tree
    return structure.unflatten([_Dict(x) if is_dict(x) else x for x in leaves])


def _is_array(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype == np.bool_ or jax.dtypes.issubdtype(x.dtype, np.number)
    return isinstance(x, jax.Array | jax.core.Tracer | jax.ShapeDtypeStruct | jax.Ref)


def _is_immutable(x: Any) -> bool:
    """An object that is hashed by identity can change and still equal itself."""
    if x is _ARRAY or isinstance(x, (enum.Enum, *_CODE)):
        return True
    try:
        hash(x)
    except TypeError:
        return False
    is_jaxs = type(x).__module__.partition(".")[0] in ("jax", "jaxlib")
    return is_jaxs or not (type(x).__hash__ is object.__hash__ or isinstance(x, types.MethodType))


@jax.tree_util.register_static
class Skeleton:
    """A pytree without its arrays."""

    def __init__(self, structure: Any, leaves: Sequence[Any]) -> None:
        self._structure, self._leaves = structure, leaves
        self.is_immutable = all(map(_is_immutable, leaves))
        self._key = (structure, *map(self._identify, leaves))

    def _identify(self, leaf: Any) -> Any:
        """Tells apart what Python finds equal: 1, 1.0 and True, or 0.0 and -0.0."""
        if isinstance(leaf, float | complex | np.inexact):
            return type(leaf), repr(leaf)
        return type(leaf), leaf if self.is_immutable else id(leaf)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Skeleton) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def filled(self, arrays: Iterable[Any]) -> Any:
        remaining = iter(arrays)
        return self._structure.unflatten(
            next(remaining) if x is _ARRAY else x for x in self._leaves
        )


def split(tree: Any) -> tuple[Skeleton, list[Any]]:
    leaves, structure = jax.tree.flatten(_in_order(tree))
    skeleton = Skeleton(structure, [_ARRAY if _is_array(x) else x for x in leaves])
    return skeleton, list(filter(_is_array, leaves))

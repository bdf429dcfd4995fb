"""Makes the cache keys for traces and compiled programs.

Such a key is called a fingerprint. Two fingerprints are equal only if the trace or program that was
made for one is valid for the other.
"""

import enum
import functools
import hashlib
import types
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxops._accelerate.contents import contents_of, is_jaxs
from jaxops._compiler.frontend.bodies import opened
from jaxops._core import versions

_CODE = (types.FunctionType, types.ModuleType, np.ufunc, type)
_VALUES = (int, str, bytes, range, np.generic, np.dtype, enum.Enum, types.NoneType)
_MAX_DEPTH = 32  # The limit on nesting stops the recursion in an object that contains itself.


class _NoFingerprintError(Exception):
    pass


class _Empty:
    pass


class _Identity:
    """Compares an array by identity, and keeps it alive so that no other array gets its id."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._array is other._array

    def __hash__(self) -> int:
        return id(self._array)


def of_value(x: Any) -> Hashable | None:
    """Returns the fingerprint of a Python value, or None if it has none.

    A value has none if it is or holds an object whose changes a fingerprint would not show.
    """
    try:
        return _of_value(x, 0)
    except _NoFingerprintError:
        return None


def _of_value(x: Any, depth: int) -> Any:
    def of_each(*values: Any) -> Any:
        return type(x), *(_of_value(y, depth + 1) for y in values)

    if depth > _MAX_DEPTH or isinstance(x, jax.core.Tracer):
        raise _NoFingerprintError
    # Python treats 1, 1.0 and True as equal, and 0.0 and -0.0 too, but their traces differ. So the
    # key holds a number's type, and a float's text.
    if isinstance(x, float | complex | np.inexact):
        return type(x), repr(x)
    if isinstance(x, _VALUES) or x is Ellipsis:
        return type(x), x
    if isinstance(x, jax.Array | jax.Ref):
        return _Identity(x)
    if isinstance(x, tuple | list | set | frozenset):
        return of_each(*x)
    if isinstance(x, dict):
        return of_each(*x.items())
    if isinstance(x, slice):
        return of_each(x.start, x.stop, x.step)
    if isinstance(x, functools.partial):
        return of_each(x.func, x.args, x.keywords)
    if isinstance(x, types.MethodType):
        return of_each(x.__func__, x.__self__)
    if isinstance(x, types.BuiltinMethodType):
        return x.__qualname__, of_each(x.__self__)
    if isinstance(x, types.FunctionType) and hasattr(x, "__wrapped__"):
        return x, of_each(x.__wrapped__)
    if isinstance(x, _CODE) or _is_sentinel(x) or (is_jaxs(type(x)) and is_hashable(x)):
        return x
    if type(x).__hash__ in (None, object.__hash__):
        raise _NoFingerprintError
    # An object that is hashed by value, such as a frozen dataclass, may hold a mutable one, so its
    # contents are part of the key.
    return is_hashable(x) and x, of_each(contents_of(x))


def is_hashable(x: Any) -> bool:
    try:
        hash(x)
    except TypeError:
        return False
    return True


def _is_sentinel(x: Any) -> bool:
    """Returns whether `x` has no state and no methods, like the markers in libraries' pytrees."""
    kind: Any = type(x)
    return _has_no_members(kind) and not getattr(x, "__dict__", None)


@functools.lru_cache(maxsize=256)
def _has_no_members(kind: Any) -> bool:
    usual = {*dir(_Empty), "__annotations__", "__bool__", "__slots__", "__slotnames__"}
    return usual.issuperset(dir(kind))


def of_jaxpr(jaxpr: Jaxpr, needs_rules: bool) -> Hashable | None:
    """Returns the fingerprint of a jaxpr, or None if its parameters hold Python functions.

    Such functions are new objects in every trace, so they would never compare equal. Custom
    derivative and batching rules are ignored unless `needs_rules` is true.
    """

    @functools.cache
    def of_body(whole: Any) -> Hashable:
        jaxpr, consts = opened(whole)
        numbers: dict[Any, Hashable] = {
            x: i for i, x in enumerate((*jaxpr.constvars, *jaxpr.invars))
        }

        def of_atom(x: Any) -> Hashable:
            return (x.aval, of_array(x.val)) if isinstance(x, Literal) else numbers[x]

        keys: list[Hashable] = [tuple(x.aval for x in numbers), tuple(map(of_array, consts))]
        for eqn in jaxpr.eqns:
            names = (n for n in eqn.params if needs_rules or n not in versions.RULE_PARAMETERS)
            params = tuple((name, of_parameter(eqn.params[name])) for name in names)
            keys.append((eqn.primitive, eqn.ctx, params, *map(of_atom, eqn.invars)))
            numbers.update({x: (len(keys), i) for i, x in enumerate(eqn.outvars)})
        return *keys, tuple(map(of_atom, jaxpr.outvars))

    def of_parameter(x: Any) -> Hashable:
        if isinstance(x, Jaxpr | ClosedJaxpr):
            return of_body(x)
        if isinstance(x, tuple | list):
            return tuple(map(of_parameter, x))
        if isinstance(x, np.ndarray):
            return of_array(x)
        is_function = callable(x) and not isinstance(x, type | jax.sharding.Mesh)
        if is_function or hasattr(x, "call_wrapped"):
            raise _NoFingerprintError
        return x

    try:
        hash(key := of_body(jaxpr))
    except (_NoFingerprintError, TypeError):
        return None
    return key


def of_array(x: Any) -> Hashable:
    """Returns a key for an array: its identity if it is JAX's, and otherwise a hash of its data."""
    if isinstance(x, jax.Array | jax.Ref | jax.core.Tracer):
        return _Identity(x)
    array = np.asarray(x)
    return array.shape, array.dtype, hashlib.blake2b(array.tobytes()).digest()

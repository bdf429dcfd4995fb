"""Follows references between Python objects, to find those that hold tracers."""

import functools
import gc
import sys
import types
import weakref
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import jax

from jaxops._accelerate.contents import contents_of, is_jaxs

_OPAQUE = (type, types.ModuleType, types.FrameType, types.CodeType, *weakref.ProxyTypes)
# What a function or a cache holds is not the program's state.
_FUNCTIONS = (types.FunctionType, types.MethodType, type(functools.cache(id)))
_MAX_DISTANCE_FROM_A_GLOBAL = 8  # In references.


def is_opaque(x: Any) -> bool:
    """Whether it holds nothing that the traced function could have put there."""
    return not (gc.is_tracked(x) or type(x) is dict) or issubclass(type(x), _OPAQUE) or is_jaxs(x)


def reachable(
    roots: Iterable[Any], skipped: Collection[int] = ()
) -> Iterator[tuple[Any, list[Any]]]:
    """Yields the objects that the roots lead to, each with what it refers to beyond its contents.

    The search stays out of modules and classes, and so out of a function's globals.
    """
    pending, seen = list(roots), {}
    while pending:
        x = pending.pop()
        if id(x) in seen or id(x) in skipped or is_opaque(x):
            continue
        seen[id(x)] = x
        values = list(contents_of(x).values())
        if isinstance(x, types.FunctionType):
            others = [*(x.__closure__ or ()), x.__defaults__]
        else:
            listed = {id(getattr(x, "__dict__", None)), *map(id, values)}
            others = [y for y in gc.get_referents(x) if id(y) not in listed]
        pending += (*values, *others)
        yield x, others


def global_that_holds(trace: Any) -> str:
    """Names a global variable that leads to a tracer of the finished trace, if there is one."""
    tracers = {id(x) for x in gc.get_referrers(trace) if isinstance(x, jax.core.Tracer)}
    modules = [(name, x) for name, x in list(sys.modules.items()) if type(x) is types.ModuleType]
    seen = {id(vars(module)) for _, module in modules}
    is_followed: dict[type, bool] = {}

    def followed(objects: Iterable[Any]) -> Iterator[Any]:
        for x in filter(gc.is_tracked, objects):
            if (kind := type(x)) not in is_followed:
                is_followed[kind] = not (is_opaque(x) or issubclass(kind, _FUNCTIONS))
            if is_followed[kind] and id(x) not in seen:
                seen.add(id(x))
                yield x

    for name, module in modules if tracers else ():
        variables = {} if name.partition(".")[0] == "jax" else dict(vars(module))
        for root in followed(variables.values()):
            level = [root]
            for _ in range(_MAX_DISTANCE_FROM_A_GLOBAL):
                referents = gc.get_referents(*level)
                if not tracers.isdisjoint(map(id, referents)):
                    return f"{name}.{next(key for key, x in variables.items() if x is root)}"
                if not (level := list(followed(referents))):
                    break
    return ""

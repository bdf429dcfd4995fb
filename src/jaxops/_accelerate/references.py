"""Follows references between Python objects, to find the objects that hold tracers."""

import functools
import gc
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import jax

from jaxops._accelerate.contents import is_jaxs

_OPAQUE = (type, types.ModuleType, types.FrameType, types.CodeType, *weakref.ProxyTypes)
_CACHE = type(functools.cache(id))
_GC_FLAG = 1 << 14  # Py_TPFLAGS_HAVE_GC: instances of the type can refer to other objects.


def holds_state(x: Any) -> bool:
    """Returns whether a traced function could have stored something in `x`."""
    kind: Any = type(x)
    return _holds_state(kind)


@functools.lru_cache(maxsize=4096)
def _holds_state(kind: Any) -> bool:
    is_opaque = is_jaxs(kind) or issubclass(kind, (*_OPAQUE, _CACHE))
    return bool(kind.__flags__ & _GC_FLAG) and not is_opaque


def reachable(roots: Iterable[Any], seen: set[int]) -> Iterator[tuple[Any, list[Any]]]:
    """Yields each object that is reachable from the roots, with the objects that it refers to.

    The search skips objects whose ids are in `seen`, and adds the id of each object that it visits.
    It does not enter modules or classes, and so does not reach a function's globals.
    """
    pending = list(roots)
    while pending:
        x = pending.pop()
        if id(x) in seen or not holds_state(x):
            continue
        seen.add(id(x))
        if type(x) is types.FunctionType:
            referents = [*(x.__closure__ or ()), x.__defaults__]
        else:
            referents = gc.get_referents(x)
        # The garbage collector does not track a dict or tuple of only numbers and strings, and
        # those cannot lead to a tracer.
        pending += filter(gc.is_tracked, referents)
        yield x, referents


def ids_within(roots: Iterable[Any]) -> set[int]:
    """Returns the ids of the roots and of every object that is reachable from them."""
    roots = list(roots)
    ids = set(map(id, roots))
    for _, referents in reachable(roots, set()):
        ids.update(map(id, referents))
    return ids


def global_that_holds(trace: Any) -> str:
    """Returns the name of a global variable that leads to a tracer of `trace`, or else ""."""
    tracers = {id(x) for x in gc.get_referrers(trace) if isinstance(x, jax.core.Tracer)}
    modules = {name: x for name, x in list(sys.modules.items()) if type(x) is types.ModuleType}
    seen = {id(vars(module)) for module in modules.values()}
    for name, module in modules.items() if tracers else ():
        variables = {} if name.partition(".")[0] == "jax" else dict(vars(module))
        for key, root in variables.items():
            if type(root) is types.FunctionType or not holds_state(root):
                continue
            if any(not tracers.isdisjoint(map(id, xs)) for _, xs in reachable([root], seen)):
                return f"{name}.{key}"
    return ""

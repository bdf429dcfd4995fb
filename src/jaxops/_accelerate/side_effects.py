"""Carries a traced function's side effects over to its caller.

The function gets copies of the containers among its arguments, and computes tracers that are of no
use once it has returned. So what it changes in those copies, and each tracer that it leaves in
another object, becomes one more result. The caller then stores the real values.
"""

import contextlib
import functools
import gc
import sys
import types
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from jaxops._accelerate.contents import KEPT, contents_of, is_jaxs, set_contents
from jaxops._accelerate.skeleton import Split, split
from jaxops._core import versions

_OPAQUE = (type, types.ModuleType, types.FrameType, types.CodeType, *weakref.ProxyTypes)
# What a function or a cache holds is not the program's state.
_FUNCTIONS = (types.FunctionType, types.MethodType, type(functools.cache(id)))
_MAX_DISTANCE_FROM_A_GLOBAL = 8  # In references.


class Holder:
    """Refers to an object, and keeps `split` from copying it."""

    def __init__(self, target: Any) -> None:
        self.target = target


class Change(NamedTuple):
    target: Any  # A container among the arguments, or a Holder.
    contents: dict[Any, Any]


def _is_opaque(x: Any) -> bool:
    """Whether it holds nothing that the traced function could have put there."""
    return not (gc.is_tracked(x) or type(x) is dict) or issubclass(type(x), _OPAQUE) or is_jaxs(x)


class Copies:
    """The containers that a traced function gets, with their contents before it runs."""

    def __init__(self, containers: Sequence[Any], statics: Sequence[Any]) -> None:
        self._containers = containers
        # These are looked at on their own, and not as parts of whatever holds them.
        self._apart = [*containers, *(x for x, _ in reachable(statics))]
        self._before = self._snapshots()

    def changes(self) -> Iterator[Change]:
        for x, before, after in zip(self._containers, self._before, self._snapshots(), strict=True):
            kept = {key for key in after if key in before and _are_same(after[key], before[key])}
            if list(after) != list(before) or len(kept) < len(after):
                yield Change(x, {key: KEPT if key in kept else y for key, (y, _) in after.items()})

    def _snapshots(self) -> list[dict[Any, Any]]:
        """Pairs each value with a snapshot of its own, as a pytree may build inner containers."""
        seen = set(map(id, self._apart))

        def snapshot(x: Any) -> dict[Any, Any]:
            seen.add(id(x))
            return {
                key: (y, {} if id(y) in seen or _is_opaque(y) else snapshot(y))
                for key, y in contents_of(x).items()
            }

        return list(map(snapshot, self._containers))


def _are_same(first: tuple[Any, dict[Any, Any]], second: tuple[Any, dict[Any, Any]]) -> bool:
    (x, xs), (y, ys) = first, second
    return x is y and list(xs) == list(ys) and all(map(_are_same, xs.values(), ys.values()))


def reachable(
    roots: Iterable[Any], skipped: Collection[int] = ()
) -> Iterator[tuple[Any, list[Any]]]:
    """Yields the objects that the roots lead to, each with what it refers to beyond its contents.

    The search stays out of modules and classes, and so out of a function's globals.
    """
    pending, seen = list(roots), {}
    while pending:
        x = pending.pop()
        if id(x) in seen or id(x) in skipped or _is_opaque(x):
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


def escapes(roots: Iterable[Any], copies: Sequence[Any], name: str) -> Iterator[Change]:
    """Finds the objects in which the running trace has left a tracer, or one of the copies."""
    trace, copied = versions.current_trace(), {id(x) for x in copies}

    def is_traced(x: Any) -> bool:
        if isinstance(x, tuple):
            return any(map(is_traced, x))
        is_tracer = isinstance(x, jax.core.Tracer) and versions.trace_of(x) is trace
        return is_tracer or id(x) in copied

    for x, others in reachable(roots, copied):
        if any(map(is_traced, others)):
            raise TypeError(
                f"accelerate: {name} leaves a traced array in an object of type "
                f"{type(x).__qualname__}, where its value cannot be stored; keep the array in a "
                "dict, a list or an attribute, or return it as it is"
            )
        contents = {} if isinstance(x, tuple) else contents_of(x)
        if any(map(is_traced, contents.values())):
            yield Change(Holder(x), {k: y if is_traced(y) else KEPT for k, y in contents.items()})


def apply(changes: Sequence[Change], tree: Any, arguments: Split, name: str) -> None:
    """Makes the changes to the caller's own objects. `arguments` is the split of `tree`."""
    targets = [change.target for change in changes if not isinstance(change.target, Holder)]
    # A pytree may list its children in a container that it makes anew each time.
    lasting = {id(x) for x in split(tree).containers} if targets else set()
    for target in (x for x in targets if id(x) not in lasting):
        position = next(i for i, x in enumerate(arguments.containers) if x is target)
        owner = next(
            x
            for x in arguments.containers[position:]
            if id(x) in lasting and not isinstance(x, dict | list)
        )
        raise TypeError(
            f"accelerate: {name} changes a {type(target).__name__} that its argument of type "
            f"{type(owner).__qualname__} only hands out as a copy, so the change would be lost; "
            f"have {name} return a new {type(owner).__name__} instead"
        )
    for target, contents in changes:
        set_contents(target.target if isinstance(target, Holder) else target, contents)


@contextlib.contextmanager
def tracers_removed(roots: Iterable[Any]) -> Iterator[None]:
    """Afterwards, puts back the contents of each object that a trace has left a tracer in."""
    saved = [(x, contents_of(x)) for x, _ in reachable(roots) if not isinstance(x, tuple)]
    try:
        yield
    finally:
        for x, old in saved:
            new = contents_of(x)
            written = [y for key, y in new.items() if old.get(key) is not y]
            if any(isinstance(y, jax.core.Tracer) for y in _held_by(written)):
                set_contents(
                    x, {k: KEPT if k in new and new[k] is y else y for k, y in old.items()}
                )


def _held_by(roots: Sequence[Any]) -> Iterator[Any]:
    yield from roots
    for x, others in reachable(roots):
        yield from (*contents_of(x).values(), *others)


def global_that_holds(trace: Any) -> str:
    """Names a global variable that leads to a tracer of the finished trace, if there is one."""
    tracers = {id(x) for x in gc.get_referrers(trace) if isinstance(x, jax.core.Tracer)}
    modules = [(name, x) for name, x in list(sys.modules.items()) if type(x) is types.ModuleType]
    seen = {id(vars(module)) for _, module in modules}
    is_followed: dict[type, bool] = {}

    def followed(objects: Iterable[Any]) -> Iterator[Any]:
        for x in filter(gc.is_tracked, objects):
            if (kind := type(x)) not in is_followed:
                is_followed[kind] = not (_is_opaque(x) or issubclass(kind, _FUNCTIONS))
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

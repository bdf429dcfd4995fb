"""Carries a traced function's side effects over to its caller.

The function gets copies of the containers among its arguments, and computes tracers that are of no
use once it has returned. So what it changes in those copies, and each tracer that it leaves in
another object, becomes one more result. The caller then stores the real values.
"""

import contextlib
import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from jaxops._accelerate.contents import KEPT, contents_of, set_contents
from jaxops._accelerate.references import is_opaque, reachable
from jaxops._accelerate.skeleton import Split
from jaxops._core import versions


class Holder:
    """Refers to an object, and keeps a `Split` from copying it."""

    def __init__(self, target: Any) -> None:
        self.target = target


class Change(NamedTuple):
    target: Any  # A container among the arguments, or a Holder.
    contents: dict[Any, Any]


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
        seen = set(map(id, self._apart))
        return [_snapshot(x, seen) for x in self._containers]


def _snapshot(x: Any, seen: set[int]) -> dict[Any, Any]:
    """Pairs each value in `x` with its own snapshot, as a pytree may build inner containers."""
    seen.add(id(x))
    return {
        key: (y, {} if id(y) in seen or is_opaque(y) else _snapshot(y, seen))
        for key, y in contents_of(x).items()
    }


def _are_same(first: tuple[Any, dict[Any, Any]], second: tuple[Any, dict[Any, Any]]) -> bool:
    (x, xs), (y, ys) = first, second
    return x is y and list(xs) == list(ys) and all(map(_are_same, xs.values(), ys.values()))


def escapes(roots: Iterable[Any], copies: Sequence[Any], name: str) -> Iterator[Change]:
    """Finds the objects in which the running trace has left a tracer, or one of the copies."""
    copied = {id(x) for x in copies}
    is_traced = functools.partial(_is_traced, versions.current_trace(), copied)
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


def _is_traced(trace: Any, copied: Collection[int], x: Any) -> bool:
    if isinstance(x, tuple):
        return any(_is_traced(trace, copied, y) for y in x)
    return id(x) in copied or (isinstance(x, jax.core.Tracer) and versions.trace_of(x) is trace)


def apply(changes: Sequence[Change], tree: Any, arguments: Split, name: str) -> None:
    """Makes the changes to the caller's own objects. `arguments` is the split of `tree`."""
    targets = [change.target for change in changes if not isinstance(change.target, Holder)]
    # A pytree may list its children in a container that it makes anew each time.
    lasting = {id(x) for x in Split(tree).containers} if targets else set()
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

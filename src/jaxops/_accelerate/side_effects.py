"""Carries a traced function's side effects over to its caller.

The function runs on copies of the containers among its arguments, and the tracers that it computes
are invalid once it has returned. So each change that it makes to those copies, and each tracer that
it stores in another object, becomes an extra result of the trace. After the call, the real values
are written into the caller's objects.
"""

import contextlib
import functools
import gc
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from jaxops._accelerate.contents import KEPT, contents_of, set_contents
from jaxops._accelerate.references import holds_state, ids_within, reachable
from jaxops._accelerate.skeleton import Split
from jaxops._core import versions

# A snapshot maps each key or attribute of an object to a pair: the value, and the value's own
# snapshot or None.
Snapshot = dict[Any, tuple[Any, Any]]
_PLAIN = (bool, int, float, str, type(None))


class Holder:
    """Wraps an object so that a `Split` treats it as a static leaf and does not copy it."""

    def __init__(self, target: Any) -> None:
        self.target = target


class Change(NamedTuple):
    """The new contents that a traced function gave to one object."""

    target: Any  # The changed object is a container among the arguments, or is in a Holder.
    contents: dict[Any, Any]
    # Each changed attribute's name comes with the `_outline` of its value before the call. The
    # caller's own object must match those outlines.
    outlines: tuple[tuple[Any, Any], ...] = ()


class Copies:
    """Records the containers given to a traced function, to find out later what it changed."""

    def __init__(self, containers: Sequence[Any], statics: Sequence[Any]) -> None:
        self._containers = containers
        # Each container and static value is watched separately, so the snapshot of an object that
        # holds one does not descend into it.
        has_others = any(type(x) not in (dict, list) for x in containers)
        self._apart = ids_within(statics) if has_others else set(map(id, statics))
        self._apart.update(map(id, containers))
        self._before = self._snapshots()

    def changes(self) -> Iterator[Change]:
        for x, before, after in zip(self._containers, self._before, self._snapshots(), strict=True):
            kept = {key for key in after if key in before and _are_same(after[key], before[key])}
            if list(after) != list(before) or len(kept) < len(after):
                contents = {key: KEPT if key in kept else y for key, (y, _) in after.items()}
                changed = () if isinstance(x, dict | list) else before.keys() - kept
                yield Change(x, contents, tuple((k, _outline(*before[k])) for k in sorted(changed)))

    def _snapshots(self) -> list[Snapshot]:
        seen = set(self._apart)
        return [_snapshot(x, seen) for x in self._containers]


def _snapshot(x: Any, seen: set[int]) -> Snapshot:
    """Records the contents of `x` recursively, since a pytree may build containers of its own."""
    seen.add(id(x))
    return {
        key: (y, _snapshot(y, seen) if id(y) not in seen and holds_state(y) else None)
        for key, y in contents_of(x).items()
    }


def _are_same(first: tuple[Any, Snapshot | None], second: tuple[Any, Snapshot | None]) -> bool:
    xs, ys = first[1] or {}, second[1] or {}
    is_same = first[0] is second[0] and list(xs) == list(ys)
    return is_same and all(map(_are_same, xs.values(), ys.values()))


def _outline(x: Any, snapshot: Snapshot | None) -> Any:
    """Returns a value's nested keys, numbers and strings, with an ellipsis for anything else."""
    if snapshot is None:
        return x if isinstance(x, _PLAIN) else ...
    return tuple((key, _outline(*pair)) for key, pair in snapshot.items())


def _matches(outline: Any, x: Any) -> bool:
    if not isinstance(outline, tuple):
        return outline is ... or (isinstance(x, _PLAIN) and repr(x) == repr(outline))
    contents = contents_of(x)
    has_keys = contents.keys() == {key for key, _ in outline}
    return has_keys and all(_matches(inner, contents[key]) for key, inner in outline)


def escapes(roots: Iterable[Any], copies: Sequence[Any], name: str) -> Iterator[Change]:
    """Yields a change for each object that now holds a tracer of this trace, or one of `copies`."""
    copied = set(map(id, copies))
    is_traced = functools.partial(_is_traced, versions.current_trace(), copied)
    for x, referents in reachable(roots, set(copied)):
        # A tuple is immutable, so the change is recorded for the object that holds the tuple.
        if isinstance(x, tuple) or not any(map(is_traced, filter(gc.is_tracked, referents))):
            continue
        contents = contents_of(x)
        if not {id(y) for y in referents if is_traced(y)} <= set(map(id, contents.values())):
            raise TypeError(
                f"accelerate: {name} leaves a traced array in an object of type "
                f"{type(x).__qualname__}, where its value cannot be stored; keep the array in a "
                "dict, a list or an attribute, or return it as it is"
            )
        yield Change(Holder(x), {k: y if is_traced(y) else KEPT for k, y in contents.items()})


def _is_traced(trace: Any, copied: Collection[int], x: Any) -> bool:
    if isinstance(x, tuple):
        return any(_is_traced(trace, copied, y) for y in x)
    return id(x) in copied or (isinstance(x, jax.core.Tracer) and versions.trace_of(x) is trace)


def apply(changes: Sequence[Change], tree: Any, arguments: Split, name: str) -> None:
    """Writes the changes into the caller's own objects. `arguments` is the `Split` of `tree`."""
    if of_arguments := [x for x in changes if not isinstance(x.target, Holder)]:
        lasting = set(map(id, Split(tree).containers))
        for change in of_arguments:
            _check_target(change.target, arguments.containers, lasting, name)
            _check_attributes(change, name)
    for target, contents, _ in changes:
        set_contents(target.target if isinstance(target, Holder) else target, contents)


def _check_target(target: Any, containers: Sequence[Any], lasting: set[int], name: str) -> None:
    """Raises if `target` is a temporary container that a pytree builds whenever it is flattened."""
    if id(target) in lasting:
        return
    later = itertools.dropwhile(lambda x: x is not target, containers)
    owner = next(x for x in later if id(x) in lasting and not isinstance(x, dict | list))
    raise TypeError(
        f"accelerate: {name} changes a {type(target).__name__} that its argument of type "
        f"{type(owner).__qualname__} only hands out as a copy, so the change would be lost; "
        f"have {name} return a new {type(owner).__name__} instead"
    )


def _check_attributes(change: Change, name: str) -> None:
    """Raises if a changed attribute had another value in the traced copy than in the original."""
    contents = contents_of(change.target)
    for key, outline in change.outlines:
        if not _matches(outline, contents.get(key)):
            raise TypeError(
                f"accelerate: {name} changes {type(change.target).__qualname__}.{key}, which is "
                "not a part of that pytree, so its value would be lost; list the attribute among "
                "the pytree's children or its static data"
            )


@contextlib.contextmanager
def tracers_removed(roots: Iterable[Any]) -> Iterator[None]:
    """On exit, restores each object reachable from the roots in which a trace has left a tracer."""
    found = [y for x, referents in reachable(roots, set()) for y in (x, *referents)]
    holders = {id(x): x for x in found if holds_state(x) and not isinstance(x, tuple)}
    saved = [(x, contents_of(x)) for x in holders.values()]
    try:
        yield
    finally:
        for x, old in saved:
            new = contents_of(x)
            written = [y for key, y in new.items() if old.get(key) is not y]
            held = (y for _, referents in reachable([written], set()) for y in referents)
            if any(isinstance(y, jax.core.Tracer) for y in held):
                kept = {key for key in new if key in old and new[key] is old[key]}
                set_contents(x, {key: KEPT if key in kept else y for key, y in old.items()})

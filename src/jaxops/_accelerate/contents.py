"""Reads and writes what a Python object holds: its items, or else its attributes."""

import contextlib
import enum
import types
from collections import deque
from typing import Any


class _Sentinel(enum.Enum):
    KEPT = enum.auto()


KEPT = _Sentinel.KEPT  # Stands in new contents for a value that has not changed.


def is_jaxs(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in ("jax", "jaxlib")


def contents_of(x: Any) -> dict[Any, Any]:
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, list | tuple | deque):
        return dict(enumerate(x))
    if isinstance(x, types.CellType):
        with contextlib.suppress(ValueError):  # The cell of a variable that is not set yet.
            return {"cell_contents": x.cell_contents}
    state: Any = object.__getstate__(x)
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    return {**(attributes or {}), **(slots or {})}


def set_contents(x: Any, contents: dict[Any, Any]) -> None:
    old = contents_of(x)
    new = {key: old[key] if value is KEPT else value for key, value in contents.items()}
    changed = {key: value for key, value in contents.items() if value is not KEPT}
    if isinstance(x, dict | list | deque) and list(old) == list(new):
        for key, value in changed.items():
            x[key] = value
    elif isinstance(x, dict):
        for key in old:
            del x[key]
        for key, value in new.items():
            x[key] = value
    elif isinstance(x, list | deque):
        x.clear()
        x.extend(new.values())
    else:
        for name in old.keys() - new.keys():
            delattr(x, name)
        for name, value in changed.items():
            try:
                setattr(x, name, value)
            except AttributeError:
                # A frozen object can still change, as when it fills a cached property.
                object.__setattr__(x, name, value)

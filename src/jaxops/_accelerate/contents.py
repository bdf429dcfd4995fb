"""Reads and writes a Python object's contents: a container's items, or an object's attributes."""

import contextlib
import enum
import types
from collections import deque
from typing import Any


class _Sentinel(enum.Enum):
    KEPT = enum.auto()


# In the contents given to `set_contents`, KEPT marks a value that has not changed.
KEPT = _Sentinel.KEPT


def is_jaxs(kind: type) -> bool:
    """Returns whether the class is defined by JAX or jaxlib."""
    return str(kind.__module__).partition(".")[0] in ("jax", "jaxlib")


def contents_of(x: Any) -> dict[Any, Any]:
    """Returns the items or attributes of `x`, by key, index or name."""
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, list | tuple | deque):
        return dict(enumerate(x))
    if isinstance(x, types.CellType):
        # A closure's cell raises ValueError while its variable is unassigned.
        with contextlib.suppress(ValueError):
            return {"cell_contents": x.cell_contents}
    state: Any = object.__getstate__(x)
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    return {**(attributes or {}), **(slots or {})}


def set_contents(x: Any, contents: dict[Any, Any]) -> None:
    """Changes `x` in place to hold `contents`, and writes as few entries as it can."""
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
                # A frozen object refuses `setattr` but can still change, for example by filling a
                # cached property.
                object.__setattr__(x, name, value)

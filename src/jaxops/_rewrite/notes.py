"""What the rules record about their decisions, for `explain`."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import jax

_LIBRARIES = (f"{Path(jax.__file__).parent}{os.sep}", f"{Path(__file__).parents[1]}{os.sep}")


class Note(NamedTuple):
    traceback: Any
    operation: str
    operand: Any  # It has a shape and a dtype.
    action: str
    reason: str


def is_library_file(name: str) -> bool:
    """Whether the file belongs to JAX or to jaxops."""
    return name.startswith(_LIBRARIES)

"""The record of what the compiler decides, which `explain` prints."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from jaxops._core import versions

_OWN_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"


class Decision(NamedTuple):
    traceback: Any  # The traceback of the equation that the decision is about.
    operation: str
    operand: Any  # Anything with a shape and a dtype.
    action: str
    reason: str


def is_library_file(name: str) -> bool:
    """Whether the file belongs to JAX or to jaxops."""
    return name.startswith(_OWN_FOLDER) or versions.is_in_jax(name)


def source_line(traceback: Any) -> str:
    """Returns `file:line` for the innermost frame outside JAX and jaxops, or else nothing."""
    for code, instruction in zip(*traceback.raw_frames() if traceback else ((), ()), strict=True):
        if not is_library_file(code.co_filename) and not code.co_filename.endswith("contextlib.py"):
            return f"{code.co_filename}:{traceback.code_addr2line(code, instruction)}"
    return ""

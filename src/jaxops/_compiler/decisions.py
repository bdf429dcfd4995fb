"""The record of what the compiler decides, which `explain` prints."""

import os
from pathlib import Path
from typing import Any, NamedTuple, Self

from jaxops._core import versions

_OWN_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"
BANDED = "banded"  # The action of an operation that skips a band's zeros.
EXCHANGE = "exchange"  # The action of a collective that moves shards between devices.


class Advised(str):
    """A reason that a user can do something about. `problem` replaces it beside the advice."""

    advice: str
    problem: str

    def __new__(cls, reason: str, advice: str = "", problem: str = "") -> Self:
        advised = super().__new__(cls, reason)
        advised.advice, advised.problem = advice, problem or reason
        return advised


class Stop(NamedTuple):
    """An operation of XLA's that a kernel cannot absorb, so that an array goes through memory."""

    operation: str
    traceback: Any
    bytes: int


class Decision(NamedTuple):
    traceback: Any  # The traceback of the equation that the decision is about.
    operation: str
    operand: Any  # Anything with a shape and a dtype.
    action: str
    reason: str
    is_trivial: bool = False  # Whether the printed report may leave it out.
    stops: tuple[Stop, ...] = ()
    runs: int = 1  # How often it runs in one call. A loop of unknown length counts as one run.

    def repeated(self, times: int) -> "Decision":
        return self._replace(runs=self.runs * times)


def is_own_file(name: str) -> bool:
    return name.startswith(_OWN_FOLDER)


def is_library_file(name: str) -> bool:
    """Whether the file belongs to JAX or to jaxops."""
    return is_own_file(name) or versions.is_in_jax(name)


def source_line(traceback: Any) -> str:
    """Returns `file:line` for the innermost frame outside JAX and jaxops, or else nothing."""
    for code, instruction in zip(*traceback.raw_frames() if traceback else ((), ()), strict=True):
        if not is_library_file(code.co_filename) and not code.co_filename.endswith("contextlib.py"):
            return f"{code.co_filename}:{traceback.code_addr2line(code, instruction)}"
    return ""

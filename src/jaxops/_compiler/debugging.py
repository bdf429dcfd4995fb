"""The environment variables that switch passes off and dump the IR (docs/architecture.md).

They are read whenever a program is compiled, so a process may change them.
"""

import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path


def disabled() -> set[str]:
    """Returns the names in `JAXOPS_DISABLE`."""
    return set(os.environ.get("JAXOPS_DISABLE", "").replace(",", " ").split())


def is_enabled(name: str) -> bool:
    return disabled().isdisjoint((name, "all"))


def verifies() -> bool:
    return os.environ.get("JAXOPS_VERIFY", "") not in ("", "0")


class Dump:
    """A folder of numbered files below `JAXOPS_DUMP_DIR`. If that is not set, it does nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    @classmethod
    def from_environment(cls) -> "Dump":
        folder = os.environ.get("JAXOPS_DUMP_DIR")
        return cls(Path(folder).expanduser() if folder else None)

    def subfolder(self, name: str) -> "Dump":
        """Makes a new folder, also if other processes are writing beside it."""
        if self._folder is None:
            return self
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"JAXOPS_DUMP_DIR: cannot write to {self._folder}: {error}") from None
        for skipped in itertools.count():
            try:
                (folder := self._next_path(name, skipped)).mkdir()
                break
            except FileExistsError:
                continue
        return Dump(folder)

    def write(self, name: str, make_text: Callable[[], str]) -> None:
        if self._folder is not None:
            self._next_path(name).write_text(make_text() + "\n", encoding="utf-8")

    def _next_path(self, name: str, skipped: int = 0) -> Path:
        assert self._folder is not None
        number, safe_name = len(os.listdir(self._folder)) + skipped, re.sub(r"[^\w.-]", "", name)
        return self._folder / f"{number:03}-{safe_name[-120:]}"

"""Enables jaxops once a process has imported JAX. `python -m jaxops` puts this file on the path.

Importing JAX any earlier would make it miss the environment variables that a script sets, such as
`JAX_ENABLE_X64`. Child processes inherit the path, and may run another Python that has no jaxops.
"""

from __future__ import annotations

import importlib.util
import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every process down.
if TYPE_CHECKING:
    from typing import Any


class _Watcher:
    """A finder of modules that leaves the finding to the others, and waits for JAX's import."""

    def __init__(self) -> None:
        self._is_finding = False
        self._imports = 0  # The imports of JAX and of jaxops that have begun and not ended.

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in ("jax", "jaxops") or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.origin:
            # Each module that is found in a folder has a loader of its own.
            spec.loader.exec_module = self._watched(spec.loader.exec_module)
        return spec

    def _watched(self, execute: Any) -> Any:
        def execute_and_enable(module: Any) -> None:
            self._imports += 1
            try:
                execute(module)
            finally:
                self._imports -= 1
            if not self._imports and self in sys.meta_path:
                sys.meta_path.remove(self)
                if importlib.util.find_spec("jaxops"):
                    importlib.import_module("jaxops._process.runner").enable_as_asked()

        return execute_and_enable


def _import_the_shadowed_module() -> None:
    """Runs the `sitecustomize` that Python would have found without this one, if there is one."""
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
sys.meta_path.insert(0, _Watcher())
_import_the_shadowed_module()

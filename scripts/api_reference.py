"""Prints docs/api.md from the docstrings of the installed package."""

import inspect
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import jaxops

MODULES = (jaxops, jaxops.fft, jaxops.signal, jaxops.linalg, jaxops.distributed)
HEADING = """\
# API reference

<!-- Written by `python scripts/api_reference.py > docs/api.md`; edit the docstrings. -->

The examples assume `import jax, jax.numpy as jnp, jaxops`."""


def markdown(docstring: str) -> str:
    """Turns `Args:` into a list and `Example:` into a code block."""
    text, _, example = docstring.partition("Example:\n")
    text, _, arguments = text.partition("Args:\n")
    items = re.sub(r"^(\w+):", r"- `\1`:", textwrap.dedent(arguments), flags=re.M)
    parts = [part.strip().replace("``", "`") for part in (text, items.replace("\n    ", "\n  "))]
    if example:
        parts.append(f"```pycon\n{textwrap.dedent(example)}\n```")
    return "\n\n".join(filter(None, parts))


def signature(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def sections(module: ModuleType) -> Iterator[str]:
    yield f"## {module.__name__}\n\n{markdown(inspect.getdoc(module) or '')}"
    members = {name: getattr(module, name) for name in module.__all__}
    functions = {name: member for name, member in members.items() if callable(member)}
    own = {name: f for name, f in functions.items() if f.__module__.startswith("jaxops")}
    if borrowed := [f"`{name}`" for name in functions if name not in own]:
        yield f"{', '.join(borrowed)} are JAX's own functions."
    for name, function in own.items():
        yield f"### {name}\n\n`{module.__name__}.{name}{signature(function)}`"
        yield markdown(inspect.getdoc(function) or "")


if __name__ == "__main__":
    print(HEADING, *itertools.chain(*map(sections, MODULES)), sep="\n\n")

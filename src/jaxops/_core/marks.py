"""Marks a call for the compiler, which rewrites it when the program is lowered.

A marked call is a `jax.jit` with a special name. JAX keeps that name as it differentiates, batches
or checks the call, so no transformation needs a rule from jaxops.
"""

import enum
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import JaxprEqn

# The `implementation` of an operation on its way into or out of the compiler. It means the same as
# None, except that the operation does not put itself in a marked call again.
OF_THE_COMPILER = "compiler"


class Mark(enum.StrEnum):
    ACCELERATE = "jaxops.accelerate"
    LARGE_CONVOLUTIONS = "jaxops.accelerate_with_large_convolutions"
    OWN_FUNCTION = "jaxops.fuse"


def marked(function: Callable[..., Any], mark: Mark, name: str) -> Callable[..., Any]:
    """Returns `function` wrapped in two marked jits.

    JAX compiles an outermost jit without calling its lowering rule, so in an eager call the inner
    jit is the one that is rewritten. Inside a user's own jit the outer one is rewritten, because
    its operands show their shardings.
    """

    def jitted(inner: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            return inner(*arguments)

        call.__name__ = f"{mark}({name})"
        return jax.jit(call)

    return jitted(jitted(function))


def fused(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """Calls a function of jaxops as a marked call, so that it fuses outside `accelerate` too."""
    return marked(function, Mark.OWN_FUNCTION, function.__name__)(*arrays)


def parsed(name: str) -> tuple[Mark | None, str]:
    """Splits the name of a jit into its mark, if it has one, and the name of its function."""
    prefix, _, rest = name.partition("(")
    return (Mark(prefix), rest[:-1]) if prefix in list(Mark) else (None, name)


def mark_of(eqn: JaxprEqn) -> Mark | None:
    return parsed(eqn.params["name"])[0] if eqn.primitive.name == "jit" else None

"""Lowers a primitive by tracing a function that is written in JAX."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.interpreters import mlir


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Restores JAX's default dtype and rank promotion for jaxops's own arithmetic.

    A user who sets stricter rules means them for the user's own code.
    """
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@standard_promotion()
def lower_as(
    function: Callable[..., Sequence[Any]], ctx: mlir.LoweringRuleContext, *operands: Any
) -> Sequence[Any]:
    """Lowers `function`, which returns a list of arrays, in place of the primitive of `ctx`."""
    return mlir.lower_fun(function)(ctx, *operands)

"""Lowers a primitive as a function in JAX."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.interpreters import mlir


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Stricter rules that the user has set are meant for the user's own arithmetic."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@standard_promotion()
def lower_as(
    function: Callable[..., Sequence[Any]], ctx: mlir.LoweringRuleContext, *operands: Any
) -> Sequence[Any]:
    """`function` returns a list of arrays."""
    return mlir.lower_fun(function)(ctx, *operands)

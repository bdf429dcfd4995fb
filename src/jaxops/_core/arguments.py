"""Checks arguments. Each error names the operation, the requirement and the value received."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

Implementation = Literal["native", "xla"] | None
IMPLEMENTATIONS = (None, "native", "xla")

# An array may have at most 2**44 elements. That is more than any memory holds, and it bounds the
# depth of the kernels' loop nests and the size of their byte offsets.
_MAX_ELEMENTS_LOG2 = 44


def as_array(operation: str, x: Any, name: str = "x", *, min_rank: int = 0) -> jax.Array:
    if not isinstance(x, jax.Array):
        try:
            x = jnp.asarray(x)
        except OverflowError as error:
            raise ValueError(f"{operation}: {name} must fit JAX's integers, got {x!r}") from error
        except (TypeError, ValueError) as error:
            raise TypeError(f"{operation}: {name} must be a numeric array, got {x!r}") from error
    if not isinstance(x.dtype, np.dtype):
        raise TypeError(f"{operation}: {name} must be a numeric array, got dtype {x.dtype}")
    if x.ndim < min_rank:
        raise ValueError(
            f"{operation}: {name} must have rank {min_rank} or more, got shape {x.shape}"
        )
    return x


def as_integer(operation: str, value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{operation}: {name} must be a static integer, got {value!r}") from None


def as_size(operation: str, value: Any, name: str) -> Any:
    """Returns `value` as an integer, or unchanged if it is a symbolic size from `jax.export`."""
    return value if jax.export.is_symbolic_dim(value) else as_integer(operation, value, name)


def as_integers(operation: str, values: Any, name: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(
            f"{operation}: {name} must be a sequence of static integers, got {values!r}"
        ) from None


def as_axes(operation: str, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    """Returns the axes as non-negative integers in the order given, and refuses repeated ones."""
    axes = as_integers(operation, axes, "axes")
    for axis in axes:
        if not -rank <= axis < rank:
            raise ValueError(
                f"{operation}: each axis must lie in [{-rank}, {rank}) for an array of rank "
                f"{rank}, got {axis}"
            )
    normalised = tuple(axis % rank for axis in axes)
    if len(set(normalised)) != len(axes):
        raise ValueError(f"{operation}: axes must not repeat, got {axes}")
    return normalised


def check_size(operation: str, shape: Sequence[Any]) -> None:
    if isinstance(size := math.prod(shape), int) and size > 2**_MAX_ELEMENTS_LOG2:
        raise ValueError(
            f"{operation}: operands and results must have at most 2**{_MAX_ELEMENTS_LOG2} "
            f"elements, got shape {shape}"
        )


def check_choice(operation: str, value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{operation}: {name} must be one of {listed}, got {value!r}")


def check_implementation(operation: str, implementation: Any, x: Any, *more: str) -> None:
    check_choice(operation, implementation, "implementation", (*IMPLEMENTATIONS, *more))
    if implementation == "native" and is_packed(x.dtype):
        raise TypeError(
            f"{operation}: implementation='native' needs elements of whole bytes, got {x.dtype}"
        )


def is_packed(dtype: np.dtype) -> bool:
    """Returns whether XLA stores several elements of this dtype in one byte."""
    return dtype != np.bool_ and jax.dtypes.itemsize_bits(dtype) < 8

"""Implements `nhwc_to_nchw` and `nchw_to_nhwc`, which move the channel axis."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_array, check_implementation
from jaxops._core.operation import Operation, Result, mapped_axes_to_front
from jaxops._movement.transpose import permute

_CUDNN_DTYPES = ("float16", "bfloat16", "float32", "float64")
_CUDNN_MAX_ELEMENTS = 2**31 - 1


def nhwc_to_nchw(
    x: ArrayLike, *, implementation: Implementation | Literal["cudnn"] = None
) -> jax.Array:
    """Moves the channel axis from last to second place.

    Args:
        x: an array of shape ``[N, ..., C]`` with one or more spatial axes.
        implementation: ``"native"``, ``"xla"``, ``"cudnn"``, or None for the library's choice.
            cuDNN takes floats of 16 bits or more on CUDA, and rewrites NaN payloads.

    Example:
        >>> jaxops.nhwc_to_nchw(jnp.zeros((8, 32, 24, 3))).shape
        (8, 3, 32, 24)
    """
    return _switch("nhwc_to_nchw", x, True, implementation)


def nchw_to_nhwc(
    x: ArrayLike, *, implementation: Implementation | Literal["cudnn"] = None
) -> jax.Array:
    """Moves the channel axis from second to last place.

    Args:
        x: an array of shape ``[N, C, ...]`` with one or more spatial axes.
        implementation: as for `nhwc_to_nchw`.

    Example:
        >>> jaxops.nchw_to_nhwc(jnp.zeros((8, 3, 32, 24))).shape
        (8, 32, 24, 3)
    """
    return _switch("nchw_to_nhwc", x, False, implementation)


def _switch(name: str, x: ArrayLike, to_channels_first: bool, implementation: Any) -> jax.Array:
    x = as_array(name, x, min_rank=3)
    check_implementation(name, implementation, x, "cudnn")
    if implementation != "cudnn":
        return permute(x, _axes(x.ndim, 1, to_channels_first), False, implementation)
    if x.dtype.name not in _CUDNN_DTYPES:
        raise TypeError(
            f"{name}: implementation='cudnn' needs one of {', '.join(_CUDNN_DTYPES)}, got {x.dtype}"
        )
    return _cudnn(x, batch_rank=1, to_channels_first=to_channels_first, implementation="cudnn")


def _axes(rank: int, batch_rank: int, to_channels_first: bool) -> tuple[int, ...]:
    if to_channels_first:
        return (*range(batch_rank), rank - 1, *range(batch_rank, rank - 1))
    return (*range(batch_rank), *range(batch_rank + 1, rank), batch_rank)


def _shape(x: Any, *, batch_rank: int, to_channels_first: bool) -> Result:
    if isinstance(x.size, int) and x.size > _CUDNN_MAX_ELEMENTS:
        raise ValueError(
            f"{'nhwc_to_nchw' if to_channels_first else 'nchw_to_nhwc'}: implementation='cudnn' "
            f"takes at most {_CUDNN_MAX_ELEMENTS} elements, got shape {x.shape}"
        )
    axes = _axes(x.ndim, batch_rank, to_channels_first)
    return Result(tuple(x.shape[axis] for axis in axes), axes)


def _batch(
    operands: Sequence[jax.Array], mapped: Sequence[int], *, batch_rank: int, **params: Any
) -> tuple[jax.Array, int]:
    return _cudnn(*mapped_axes_to_front(operands, mapped), batch_rank=batch_rank + 1, **params), 0


def _transpose_rule(
    cotangent: jax.Array, x: Any, *, to_channels_first: bool, **params: Any
) -> jax.Array:
    return _cudnn(cotangent, to_channels_first=not to_channels_first, **params)


_cudnn = Operation(
    "cudnn_order_switch",
    label="nhwc_to_nchw or nchw_to_nhwc",
    shape=_shape,
    xla=None,
    attributes=lambda batch_rank, to_channels_first: {
        "batch_rank": np.int64(batch_rank),
        "to_channels_first": to_channels_first,
    },
    batch=_batch,
)
_cudnn.define_linear(_transpose_rule)

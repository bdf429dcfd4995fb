"""JAX's collectives, as primitives without effects, which the compiler may treat as any other.

Each is valid only where its mesh axes are manual. `names` lists those axes, major first.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from jaxops._core import versions

_COMBINERS = {"add": lax.psum, "max": lax.pmax, "min": lax.pmin}


def _define(name: str, function: Callable[..., Any], result: Callable[..., Any]) -> Primitive:
    def lower(ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
        with jax.enable_x64(True):
            return mlir.lower_fun(function, multiple_results=False)(ctx, *operands, **params)

    primitive = Primitive(f"jaxops_{name}")
    primitive.def_abstract_eval(result)
    mlir.register_lowering(primitive, lower)
    return primitive


def _all_reduce(x: jax.Array, *, names: Sequence[str], combiner: str) -> jax.Array:
    return _COMBINERS[combiner](x.astype(np.int32) if x.dtype == bool else x, names).astype(x.dtype)


def _exchanged(x: Any, *, names: Sequence[str], parts: int, split: int, join: int) -> Any:
    shape = list(x.shape)
    shape[split] //= parts
    shape[join] *= parts
    return x.update(shape=tuple(shape))


# Each of the `parts` along the axis `split` goes to one device, which joins them along `join`.
exchange_p = _define(
    "exchange",
    lambda x, names, parts, split, join: lax.all_to_all(x, names, split, join, tiled=True),
    _exchanged,
)
all_reduce_p = _define("all_reduce", _all_reduce, lambda x, names, combiner: x)
all_gather_p = _define(
    "all_gather",
    lambda x, names, axis, size: lax.all_gather(x, names, axis=axis, tiled=True),
    lambda x, names, axis, size: x.update(shape=(*x.shape[:axis], size, *x.shape[axis + 1 :])),
)
shard_index_p = _define(
    "shard_index",
    lambda names: lax.axis_index(names),
    lambda names: jax.core.ShapedArray((), np.int32),
)
COLLECTIVES = (exchange_p, all_reduce_p, all_gather_p, shard_index_p)


def _transpose_exchange(
    cotangent: jax.Array, x: Any, *, split: int, join: int, **params: Any
) -> list[jax.Array]:
    return [exchange_p.bind(cotangent, split=join, join=split, **params)]


def _batch_exchange(
    operands: Sequence[jax.Array], mapped: Sequence[int], *, split: int, join: int, **params: Any
) -> tuple[jax.Array, int]:
    split, join = (axis + (axis >= mapped[0]) for axis in (split, join))
    return exchange_p.bind(*operands, split=split, join=join, **params), mapped[0]


# Only `jaxops.distributed` binds a collective before derivatives and batches are taken.
ad.deflinear2(exchange_p, _transpose_exchange)
versions.define_batching(exchange_p, _batch_exchange)

"""JAX's collectives, as primitives without effects, which the compiler may treat as any other.

Each is valid only where its mesh axes are manual. `names` lists those axes, major first.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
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


# Part i along the first axis goes to device i, and is replaced by the part that this sends.
exchange_p = _define(
    "exchange", lambda x, names: lax.all_to_all(x, names, 0, 0, tiled=True), lambda x, names: x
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

# Only `jaxops.distributed` binds one before derivatives and batches are taken.
ad.deflinear2(exchange_p, lambda cotangent, x, names: [exchange_p.bind(cotangent, names=names)])
versions.define_batching(
    exchange_p,
    lambda xs, mapped, names: (exchange_p.bind(jnp.moveaxis(xs[0], mapped[0], 1), names=names), 1),
)

"""The primitives that pack and unpack a band. They stay visible, so that rules cancel them."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxops._compiler.bands import layouts
from jaxops._compiler.bands.layouts import Layout
from jaxops._core.lowering import lower_as


def _define(name: str, function: Callable[..., Any], shape: Callable[..., Any]) -> Primitive:
    # Every dtype is explicit here, and the program may have been traced under other settings.
    @jax.enable_x64(True)
    def lower(ctx: mlir.LoweringRuleContext, x: Any, **params: Any) -> Any:
        return lower_as(lambda x: [function(x, **params)], ctx, x)

    primitive = Primitive(name)
    primitive.def_abstract_eval(
        lambda x, **params: jax.core.ShapedArray(shape(x, **params), x.dtype)
    )
    mlir.register_lowering(primitive, lower)
    return primitive


def packed_shape(x: Any, axes: tuple[int | None, ...], layout: Layout) -> tuple[int, ...]:
    return *(size for axis, size in enumerate(x.shape) if axis not in axes), *layout.shape


def _unpacked_shape(x: Any, layout: Layout) -> tuple[int, ...]:
    return *x.shape[: -len(layout.shape)], layout.rows, layout.columns


pack_p = _define("pack_band", layouts.pack, packed_shape)
unpack_p = _define("unpack_band", layouts.unpack, _unpacked_shape)


def pack(x: jax.Array, axes: tuple[int, int], layout: Layout) -> jax.Array:
    return pack_p.bind(x, axes=axes, layout=layout)


def unpack(packed: jax.Array, axes: tuple[int, int], layout: Layout) -> jax.Array:
    """Returns the whole matrices, with their rows and columns along those axes."""
    return jax.numpy.moveaxis(unpack_p.bind(packed, layout=layout), (-2, -1), axes)

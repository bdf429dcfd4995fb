"""The factory that gives every operation the same dispatch, abstract evaluation and lowerings."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.extend.mlir import lower_with_sharding_in_types
from jax.interpreters import ad, batching, mlir

from jaxops._core import native
from jaxops._core.arguments import is_packed
from jaxops._core.partitioning import batched_call, is_partitioned
from jaxops._core.sharding import Result, result_sharding, vary_alike, with_automatic_sharding

# More than any memory holds, and so a bound on the kernels' loop nests and byte offsets.
_MAX_ELEMENTS_LOG2 = 44


def leading_axes_kept(x: Any, count: int, trailing: Sequence[int]) -> Result:
    """The result of replacing all but the first `count` axes of `x` by `trailing`."""
    return Result((*x.shape[:count], *trailing), (*range(count), *[None] * len(trailing)))


class Operation:
    """A JAX primitive that lowers to the custom call ``jaxops_<name>``, or to plain XLA.

    Every rule receives the primitive's parameters as keywords. Only the rules that bind a
    primitive themselves (`batch` and those for derivatives) also receive `implementation`.

    Args:
        name: names the primitive and its custom-call target.
        label: what errors call it, if users know it by another name.
        shape: maps the operands' abstract values to a `Result`.
        xla: the same operation in `jax.numpy`; None if it exists on CUDA alone.
        attributes: maps the parameters to the custom call's attributes.
        batch: the batching rule. By default, mapped axes become a leading batch axis.
        expand: for operands that broadcast, the same operation on operands that do not; XLA's
            partitioner splits all operands alike.
        partition: emits the call for the partitioner, if the result's batch axes change places.
    """

    def __init__(
        self,
        name: str,
        *,
        label: str | None = None,
        shape: Callable[..., Result],
        xla: Callable[..., jax.Array] | None,
        attributes: Callable[..., dict[str, Any]] = lambda **params: {},
        batch: Callable[..., tuple[jax.Array, int]] | None = None,
        expand: Callable[..., jax.Array] | None = None,
        partition: Callable[..., Any] | None = None,
    ) -> None:
        self.label = label or name
        self.primitive = Primitive(f"jaxops_{name}")
        self._shape, self._xla, self._attributes = shape, xla, attributes
        self._expand, self._partition = expand, partition
        self.primitive.def_impl(self._run_eagerly)
        self.primitive.def_abstract_eval(self._abstract_eval)
        batching.primitive_batchers[self.primitive] = batch or self._batch_in_front
        for platform in (None, *native.BACKENDS):
            rule = functools.partial(self._lower, platform)
            mlir.register_lowering(self.primitive, rule, platform=platform)

    def __call__(self, *operands: jax.Array, **params: Any) -> jax.Array:
        return _jitted(self.primitive, **params)(*operands)

    def define_linear(
        self,
        transpose: Callable[..., jax.Array],
        tangent_params: Callable[..., dict[str, Any]] = dict,
    ) -> None:
        """Derives every derivative of an operation that is linear in its first operand.

        Args:
            transpose: takes the cotangent, that operand's abstract value and any other operands.
            tangent_params: for an affine operation, maps the parameters to its linear part's.
        """

        def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
            result = self(*primals, **params)
            if isinstance(tangents[0], ad.Zero):
                return result, ad.Zero(jax.typeof(result).to_tangent_aval())
            return result, self(tangents[0], *primals[1:], **tangent_params(**params))

        def transpose_rule(cotangent: Any, x: Any, *others: jax.Array, **params: Any) -> list[Any]:
            if isinstance(cotangent, ad.Zero):
                return [None] * (1 + len(others))
            return [transpose(cotangent, x.aval, *others, **params), *[None] * len(others)]

        ad.primitive_jvps[self.primitive] = jvp
        ad.primitive_transposes[self.primitive] = transpose_rule

    def _run_eagerly(self, *operands: jax.Array, **params: Any) -> jax.Array:
        with jax.disable_jit(False):
            return self(*operands, **params)

    def _batch_in_front(
        self, operands: Sequence[jax.Array], mapped: Sequence[int | None], **params: Any
    ) -> tuple[jax.Array, int]:
        return self(*mapped_axes_to_front(operands, mapped), **params), 0

    def _abstract_eval(
        self, x: Any, *others: Any, implementation: str | None, **params: Any
    ) -> Any:
        result = self._shape(x, *others, **params)
        for shape in (x.shape, *(other.shape for other in others), result.shape):
            if isinstance(size := math.prod(shape), int) and size > 2**_MAX_ELEMENTS_LOG2:
                raise ValueError(
                    f"{self.label}: operands and results must have at most 2**{_MAX_ELEMENTS_LOG2} "
                    f"elements, got shape {shape}"
                )
        sharding = result_sharding(self.label, (x, *others), result)
        dtype = result.dtype or x.dtype
        # As in jax.numpy, moving weakly typed values leaves them so. Indices have no say.
        values = (other for other in others if other.dtype == x.dtype)
        weak = result.dtype is None and all(y.weak_type for y in (x, *values))
        return x.update(shape=result.shape, dtype=dtype, weak_type=weak, sharding=sharding)

    def _lower(
        self,
        platform: str | None,
        ctx: mlir.LoweringRuleContext,
        *operands: Any,
        implementation: str | None,
        **params: Any,
    ) -> Sequence[Any]:
        dtype = ctx.avals_in[0].dtype  # type: ignore[attr-defined]
        if self._xla is not None and _takes_xla(platform, implementation, dtype):
            xla = with_automatic_sharding(functools.partial(self._xla, **params), ctx.avals_out[0])
            return mlir.lower_fun(xla, multiple_results=False)(ctx, *operands)
        _require_module(self.label, platform, implementation)
        result = self._shape(*ctx.avals_in, **params)
        kept = [axis for axis in result.sources if axis is not None]
        target, attributes = self.primitive.name, self._attributes(**params)
        if implementation == "cudnn" or not is_partitioned(ctx, result):
            (value,) = jax.ffi.ffi_lowering(target)(ctx, *operands, **attributes)
        elif self._expand and _broadcasts(ctx.avals_in, result):
            expanded = mlir.lower_fun(self._expand, multiple_results=False)
            (value,) = expanded(ctx, *operands, implementation=implementation, **params)
        elif self._partition:
            value = self._partition(
                ctx, *operands, attributes, implementation=implementation, **params
            )
        else:
            value = batched_call(ctx, target, operands, attributes, kept)
        return [lower_with_sharding_in_types(ctx, value, ctx.avals_out[0])]


def _broadcasts(operands: Sequence[Any], result: Result) -> bool:
    """An operand of lower rank ends in an axis of its own, such as band_part's pair of bounds."""
    return bool(result.summed) or any(
        axis >= x.ndim - (x.ndim < len(result.shape)) or x.shape[axis] != size
        for x in operands
        for axis, size in zip(result.sources, result.shape, strict=True)
        if axis is not None
    )


def mapped_axes_to_front(
    operands: Sequence[jax.Array], mapped: Sequence[int | None]
) -> list[jax.Array]:
    """Moves each mapped axis to the front, and broadcasts the operands that have none."""
    pairs = list(zip(operands, mapped, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    return [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in pairs
    ]


@functools.lru_cache(maxsize=4096)
def _jitted(primitive: Primitive, **params: Any) -> Callable[..., jax.Array]:
    """jit's C++ dispatch is several times as fast as binding a primitive eagerly."""

    def bind(*operands: jax.Array) -> jax.Array:
        return primitive.bind(*vary_alike(operands), **params)

    bind.__name__ = primitive.name
    return jax.jit(bind, inline=True)


def _takes_xla(platform: str | None, implementation: str | None, dtype: Any) -> bool:
    if implementation is not None:
        return implementation == "xla"
    if platform is None or is_packed(dtype):
        return True
    if native.BACKENDS[platform].module is None:
        _warn_once_about(platform)
        return True
    return False


@functools.cache
def _warn_once_about(platform: str) -> None:
    warnings.warn(
        f"jaxops is using plain XLA operations because its {platform.upper()} module is not "
        f"loaded: {native.BACKENDS[platform].why}",
        RuntimeWarning,
        stacklevel=2,
    )


def _require_module(name: str, platform: str | None, implementation: str | None) -> None:
    if implementation == "cudnn" and platform != "cuda":
        needed = f"a CUDA device, got platform {platform or 'other than cpu and cuda'}"
    elif platform is None:
        needed = "a CPU or CUDA device, got another platform"
    elif (backend := native.BACKENDS[platform]).module is None:
        needed = f"the {platform.upper()} module, which is not loaded: {backend.why}"
    else:
        return
    raise ValueError(f"{name}: implementation={implementation!r} needs {needed}")

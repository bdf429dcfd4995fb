"""The factory that gives every operation the same dispatch, abstract evaluation and lowerings."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.extend.mlir import lower_with_sharding_in_types
from jax.interpreters import ad, mlir

from jaxops._core import custom_call, native, versions
from jaxops._core.arguments import check_size, is_packed
from jaxops._core.lowering import lower_as
from jaxops._core.marks import OF_THE_COMPILER, fused
from jaxops._core.partitioning import batched_call, is_partitioned
from jaxops._core.sharding import (
    Result,
    result_sharding,
    sharded_as,
    vary_alike,
    with_automatic_sharding,
)


def leading_axes_kept(x: Any, count: int, trailing: Sequence[int]) -> Result:
    """Returns a `Result` with the first `count` axes of `x`, followed by the sizes `trailing`."""
    return Result((*x.shape[:count], *trailing), (*range(count), *[None] * len(trailing)))


OPERATIONS: dict[Primitive, "Operation"] = {}


class Operation:
    """A JAX primitive that lowers to the custom call ``jaxops_<name>``, or to plain XLA.

    Every rule receives the primitive's parameters as keywords. Only the rules that bind a
    primitive themselves (`batch` and those for derivatives) also receive `implementation`.

    Args:
        name: names the primitive and its custom-call target.
        label: the operation's name in error messages, if that differs from `name`. It may be a
            function from the parameters to that name.
        shape: maps the operands' abstract values to a `Result`, or to a list of them.
        xla: the same operation in `jax.numpy`; None if the operation has only a native form.
        attributes: maps the parameters to the custom call's attributes.
        batch: the batching rule. By default, mapped axes become a leading batch axis.
        expand: broadcasts the operands explicitly and applies the operation to them. XLA's
            partitioner needs this, because it splits all operands alike.
        composed: takes the platform and the operands' abstract values. It returns None if the
            kernel should run, and otherwise a function that builds the operation from other native
            operations.
        fuses: takes the same, and returns whether the compiler's kernels may beat the operation's
            own. A call that names no implementation is then lowered as a marked call.
        partition: emits the call for the partitioner, if the result's batch axes change places.
        several_results: whether the operation returns a list of arrays, which all have the same
            batch axes.
        aliases: maps the index of an operand to that of the result which the kernel writes over
            it. XLA copies the operand first if it is still needed.
        if_sharded: advice for the error that is raised if an axis that the operation acts on is
            sharded.
    """

    def __init__(
        self,
        name: str,
        *,
        label: str | Callable[..., str] | None = None,
        shape: Callable[..., Any],
        xla: Callable[..., Any] | None,
        attributes: Callable[..., dict[str, Any]] = lambda **params: {},
        batch: Callable[..., tuple[Any, Any]] | None = None,
        expand: Callable[..., Any] | None = None,
        composed: Callable[..., Callable[..., Any] | None] = lambda *avals, **params: None,
        fuses: Callable[..., bool] = lambda *avals, **params: False,
        partition: Callable[..., Any] | None = None,
        several_results: bool = False,
        aliases: Mapping[int, int] | None = None,
        if_sharded: str = "",
    ) -> None:
        self.primitive = Primitive(f"jaxops_{name}")
        self.primitive.multiple_results = several_results
        OPERATIONS[self.primitive] = self
        self._label, self._if_sharded = label or name, if_sharded
        self._shape, self._xla, self._attributes = shape, xla, attributes
        self._expand, self._partition, self._aliases = expand, partition, dict(aliases or {})
        self._composed, self._fuses = composed, fuses
        self.primitive.def_impl(self._run_eagerly)
        self.primitive.def_abstract_eval(self._abstract_eval)
        versions.define_batching(self.primitive, batch or self._batch_in_front)
        for platform in (None, *native.BACKENDS):
            rule = functools.partial(self._lower, platform)
            mlir.register_lowering(self.primitive, rule, platform=platform)

    def __call__(self, *operands: jax.Array, **params: Any) -> Any:
        return _jitted(self.primitive, **params)(*operands)

    def label(self, **params: Any) -> str:
        return self._label(**params) if callable(self._label) else self._label

    def results(
        self, *operands: Any, implementation: str | None, **params: Any
    ) -> Sequence[Result]:
        return self._listed(self._shape(*operands, **params))

    def define_composed(self, composed: Callable[..., Callable[..., Any] | None]) -> None:
        """Sets the rule `composed`, from a module that builds on this operation."""
        self._composed = composed

    def define_jvp(
        self,
        jvp: Callable[..., tuple[Any, Any]],
        transpose: Callable[..., Sequence[jax.Array | None]] | None = None,
    ) -> None:
        """Registers the JVP and transpose rules, and shards what they return as JAX expects.

        A result is sharded wherever any operand is. So a rule that sees only some of the operands
        cannot be relied on to arrive at the right sharding.

        Args:
            jvp: maps the operands and their tangents, some of which may be `ad.Zero`, to the result
                and its tangent.
            transpose: maps the cotangent and the operands to the cotangent of each operand, or to
                None for those that are not `ad.UndefinedPrimal`. Linear operations need it.
        """

        def jvp_rule(
            primals: Sequence[Any], tangents: Sequence[Any], **params: Any
        ) -> tuple[Any, Any]:
            if all(isinstance(x, ad.Zero) for x in tangents):
                result = self(*primals, **params)
                avals = jax.tree.map(jax.typeof, result)
                return result, jax.tree.map(lambda aval: ad.Zero(aval.to_tangent_aval()), avals)
            result, tangent = jvp(primals, tangents, **params)
            return result, jax.tree.map(sharded_as, tangent, jax.tree.map(jax.typeof, result))

        ad.primitive_jvps[self.primitive] = jvp_rule
        if transpose is None:
            return

        def transpose_rule(cotangent: Any, *operands: Any, **params: Any) -> list[Any]:
            if all(isinstance(x, ad.Zero) for x in self._listed(cotangent)):
                return [None] * len(operands)
            pulled = zip(transpose(cotangent, *operands, **params), operands, strict=True)
            return [None if y is None else sharded_as(y, x.aval) for y, x in pulled]

        ad.primitive_transposes[self.primitive] = transpose_rule

    def define_derivatives(
        self, tangent: Callable[..., Any], transpose: Callable[..., Sequence[jax.Array | None]]
    ) -> None:
        """Registers the rules as `define_jvp` does, for a tangent that does not need the result."""

        def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
            return self(*primals, **params), tangent(primals, tangents, **params)

        self.define_jvp(jvp, transpose)

    def define_linear(
        self,
        transpose: Callable[..., jax.Array],
        tangent_params: Callable[..., dict[str, Any]] = dict,
    ) -> None:
        """Derives every derivative of an operation that is linear in its first operand.

        Args:
            transpose: maps the cotangent, the first operand's abstract value and any other operands
                to the first operand's cotangent.
            tangent_params: for an affine operation, maps the parameters to those of its linear
                part.
        """

        def tangent(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
            return self(tangents[0], *primals[1:], **tangent_params(**params))

        def transpose_first(cotangent: Any, x: Any, *others: jax.Array, **params: Any) -> list[Any]:
            return [transpose(cotangent, x.aval, *others, **params), *[None] * len(others)]

        self.define_derivatives(tangent, transpose_first)

    def define_bilinear(self, transpose: Callable[..., Sequence[jax.Array | None]]) -> None:
        """Derives every derivative of an operation that is linear in each of its two operands."""

        def tangent(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
            (a, b), (da, db) = primals, tangents
            if isinstance(da, ad.Zero):
                return self(a, db, **params)
            first = self(da, b, **params)
            return first if isinstance(db, ad.Zero) else first + self(a, db, **params)

        self.define_derivatives(tangent, transpose)

    def _listed(self, results: Any) -> Sequence[Any]:
        return results if self.primitive.multiple_results else [results]

    def _run_eagerly(self, *operands: jax.Array, **params: Any) -> Any:
        with jax.disable_jit(False):
            return self(*operands, **params)

    def _batch_in_front(
        self, operands: Sequence[jax.Array], mapped: Sequence[int | None], **params: Any
    ) -> tuple[Any, Any]:
        results = self(*mapped_axes_to_front(operands, mapped), **params)
        return results, jax.tree.map(lambda _: 0, results)

    def _abstract_eval(self, *operands: Any, implementation: str | None, **params: Any) -> Any:
        label, results = (
            self.label(**params),
            self.results(*operands, implementation=None, **params),
        )
        for array in (*operands, *results):
            check_size(label, array.shape)
        x = operands[0]
        # As in jax.numpy, moving weakly typed values keeps them weakly typed. Operands of another
        # dtype, such as indices, do not affect that.
        weak = all(y.weak_type for y in operands if y.dtype == x.dtype)
        avals = [
            x.update(
                shape=result.shape,
                dtype=result.dtype or x.dtype,
                weak_type=weak and result.dtype is None,
                sharding=result_sharding(label, operands, result, self._if_sharded),
            )
            for result in results
        ]
        return avals if self.primitive.multiple_results else avals[0]

    def _lower(
        self,
        platform: str | None,
        ctx: mlir.LoweringRuleContext,
        *operands: Any,
        implementation: str | None,
        **params: Any,
    ) -> Sequence[Any]:
        is_free = implementation is None
        implementation = None if implementation == OF_THE_COMPILER else implementation
        dtype = ctx.avals_in[0].dtype  # type: ignore[attr-defined]
        if _all_empty(ctx.avals_in) or _all_empty(ctx.avals_out):
            # Either the results are empty, or they are sums over an empty batch and so zero.
            return _lower_to_xla(ctx, lambda *_: list(map(_zeros, ctx.avals_out)), operands)
        if (xla := self._xla) is not None and _takes_xla(platform, implementation, dtype):
            return _lower_to_xla(ctx, lambda *xs: self._listed(xla(*xs, **params)), operands)
        _require_module(self.label(**params), platform, implementation)
        result = self._listed(self._shape(*ctx.avals_in, **params))[0]
        fuses = is_free and self._fuses(platform, *ctx.avals_in, **params)
        if fuses and not is_partitioned(ctx, result):

            def call(*xs: jax.Array) -> Any:
                return self(*xs, implementation=OF_THE_COMPILER, **params)

            call.__name__ = self.label(**params)
            return _lower_to_xla(ctx, lambda *xs: self._listed(fused(call, *xs)), operands)
        if composed := self._composed(platform, *ctx.avals_in, **params):
            return _lower_to_xla(ctx, lambda *xs: self._listed(composed(*xs)), operands)
        kept = [axis for axis in result.sources if axis is not None]
        target, attributes, aliases = self.primitive.name, self._attributes(**params), self._aliases
        if implementation == "cudnn" or not is_partitioned(ctx, result):
            values = custom_call.emit(ctx, platform, target, operands, attributes, aliases)
        elif self._expand and _broadcasts(ctx.avals_in, result):
            expand = functools.partial(self._expand, implementation=implementation, **params)
            values = lower_as(lambda *xs: self._listed(expand(*xs)), ctx, *operands)
        elif self._partition:
            values = self._partition(
                ctx, *operands, attributes, implementation=implementation, **params
            )
        else:
            values = batched_call(ctx, target, operands, attributes, kept, aliases=aliases)
        return [
            lower_with_sharding_in_types(ctx, value, aval)
            for value, aval in zip(values, ctx.avals_out, strict=True)
        ]


def _all_empty(avals: Sequence[Any]) -> bool:
    return all(0 in aval.shape for aval in avals)


def _zeros(aval: Any) -> jax.Array:
    return jnp.zeros(aval.shape, aval.dtype)


def _lower_to_xla(
    ctx: mlir.LoweringRuleContext, function: Callable[..., Sequence[Any]], operands: Sequence[Any]
) -> Sequence[Any]:
    return lower_as(with_automatic_sharding(function, ctx.avals_out), ctx, *operands)


def _broadcasts(operands: Sequence[Any], result: Result) -> bool:
    """Returns whether an operand is broadcast along a batch axis, or a batch axis is summed.

    The last axis of an operand of lower rank is not a batch axis. In band_part's bounds, for
    example, it holds the lower and the upper bound.
    """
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


def mapped_axes_aligned(
    operands: Sequence[jax.Array], mapped: Sequence[int | None]
) -> tuple[list[jax.Array], int]:
    """Gives all operands their mapped axis at one position, and returns that too.

    The axis stays where the largest operand has it, so that only smaller ones move. An unmapped
    operand gets an axis of size 1.
    """
    pairs = list(zip(operands, mapped, strict=True))
    place = max(
        (x.size if isinstance(x.size, int) else 0, axis) for x, axis in pairs if axis is not None
    )[1]
    moved = [
        jnp.expand_dims(x, place) if axis is None else jnp.moveaxis(x, axis, place)
        for x, axis in pairs
    ]
    return moved, place


@functools.lru_cache(maxsize=4096)
def _jitted(primitive: Primitive, **params: Any) -> Callable[..., Any]:
    """Returns a jitted `primitive.bind`, whose C++ dispatch is several times as fast as eager."""

    def bind(*operands: jax.Array) -> Any:
        return primitive.bind(*vary_alike(operands), **params)

    bind.__name__ = primitive.name
    return jax.jit(bind, inline=True)


def _takes_xla(platform: str | None, implementation: str | None, dtype: Any) -> bool:
    if implementation is not None:
        return implementation == "xla"
    if platform is None or is_packed(dtype):
        return True
    if native.backend_of(platform).module is None:
        _warn_once_about(platform)
        return True
    return False


@functools.cache
def _warn_once_about(platform: str) -> None:
    warnings.warn(
        f"jaxops is using plain XLA operations because its {platform.upper()} module is not "
        f"loaded: {native.backend_of(platform).why}",
        RuntimeWarning,
        stacklevel=2,
    )


def _require_module(name: str, platform: str | None, implementation: str | None) -> None:
    if implementation == "cudnn" and platform != "cuda":
        needed = f"a CUDA device, got platform {platform or 'other than cpu and cuda'}"
    elif platform is None:
        needed = "a CPU or CUDA device, got another platform"
    elif (backend := native.backend_of(platform)).module is None:
        needed = f"the {platform.upper()} module, which is not loaded: {backend.why}"
    else:
        return
    raise ValueError(f"{name}: implementation={implementation!r} needs {needed}")

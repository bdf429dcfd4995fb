"""The primitive that stands for a stretch of equations around transforms, until it is lowered.

Only then is it known whether there are kernels to fuse it into. It is just its equations where it
runs eagerly, is differentiated, exported or partitioned, or is lowered for another platform.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Primitive, Var, set_current_trace
from jax.interpreters import ad, batching, mlir
from jax.interpreters import partial_eval as pe

from jaxops._core import native
from jaxops._core.lowering import lower_as, standard_promotion
from jaxops._rewrite.bodies import bodies_of
from jaxops._rewrite.fusion import running
from jaxops._rewrite.fusion.calls import Call, fitted
from jaxops._rewrite.fusion.device import device_of, why_no_gpu_kernels
from jaxops._rewrite.fusion.kernel import Kernel
from jaxops._rewrite.fusion.plan import Plan
from jaxops._rewrite.setting import Setting

Function = Callable[..., Sequence[Any]]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Facts:
    """What the program around a cluster tells about one of its operands."""

    is_spent_carry: bool  # It is a loop's carry, and nothing after the cluster needs it.
    indices: np.ndarray | None  # Its value, if a gather may need it.

    def __repr__(self) -> str:
        return "carry" if self.is_spent_carry else "-"


def why_no_fusion(setting: Setting) -> str:
    if setting.no_kernels:
        return setting.no_kernels
    if setting.is_partitioned:
        return "XLA partitions this program"
    return why_no_gpu_kernels() if setting.platform == "cuda" else ""


@standard_promotion()
def plan_of(
    jaxpr: Jaxpr, facts: Sequence[Facts], setting: Setting
) -> tuple[Plan, dict[Kernel, Call]] | str:
    """Or else the reason why there is none."""
    if reason := why_no_fusion(setting):
        return reason

    def expand(eqn: JaxprEqn) -> Any:
        if eqn.primitive.name == "jaxops_site":
            site = eqn.params["site"]
            form = site.native if site.verdict(setting).is_native else site.reference
            return jax.make_jaxpr(form)(*(x.aval for x in eqn.invars))
        return bodies[0].jaxpr if (bodies := bodies_of(eqn)) else None

    values, device = [x.indices for x in facts], device_of(setting.platform)
    make_plan = functools.partial(Plan, jaxpr, expand, values, device)
    found = fitted(make_plan, [x.is_spent_carry for x in facts])
    return found or "a kernel would not fit the GPU's shared memory"


def _unfused(*operands: Any, jaxpr: Jaxpr, facts: Sequence[Facts] = ()) -> list[Any]:
    return jax.core.eval_jaxpr(jaxpr, (), *operands)


class _Holder(Primitive):
    def bind_with_trace(self, trace: Any, operands: Sequence[Any], *rest: Any) -> Any:
        """Only staging and vmap keep it whole, so other transformations need no rules."""
        if type(trace).__name__ in ("DynamicJaxprTrace", "BatchTrace"):
            return super().bind_with_trace(trace, operands, *rest)
        with set_current_trace(trace):
            return _unfused(*operands, **rest[-1])


def _form(jaxpr: Jaxpr, facts: Sequence[Facts], setting: Setting) -> Function:
    found = plan_of(jaxpr, facts, setting)
    if isinstance(found, str) or not found[1]:
        return functools.partial(_unfused, jaxpr=jaxpr)
    return functools.partial(running.run, *found)


def _lower(
    form_of: Callable[..., Function],
    platform: str,
    ctx: mlir.LoweringRuleContext,
    *operands: Any,
    **params: Any,
) -> Any:
    # The program of a kernel is not a stored format, so an exported function gets plain calls.
    if ctx.module_context.lowering_parameters.for_export:
        return mlir.lower_fun(_unfused)(ctx, *operands, **params)
    form = form_of(setting=Setting.of_lowering(platform, ctx), **params)
    return lower_as(form, ctx, *operands)


def _batch(
    primitive: Primitive,
    axis_data: Any,
    operands: Sequence[Any],
    mapped: Sequence[int | None],
    *,
    jaxpr: Jaxpr,
    facts: Sequence[Facts],
) -> tuple[Sequence[Any], list[int | None]]:
    varying = {x for x, axis in zip(jaxpr.invars, mapped, strict=True) if axis is not None}
    if not varying:
        return primitive.bind(*operands, jaxpr=jaxpr, facts=facts), [None] * len(jaxpr.outvars)
    for eqn in jaxpr.eqns:
        if any(isinstance(x, Var) and x in varying for x in eqn.invars):
            varying.update(eqn.outvars)
    axes = [0 if x in varying else None for x in jaxpr.outvars]
    function = jax.vmap(functools.partial(_unfused, jaxpr=jaxpr), tuple(mapped), axes)
    batched = jax.make_jaxpr(function)(*operands)
    if batched.consts or not all(
        is_plain(x.aval) for x in (*batched.jaxpr.invars, *batched.jaxpr.outvars)
    ):
        return function(*operands), axes
    return primitive.bind(*operands, jaxpr=batched.jaxpr, facts=facts), axes


def is_plain(aval: Any) -> bool:
    """Whether it is an array of numbers, of a known size, that no mesh has a say in."""
    return (
        isinstance(aval, jax.core.ShapedArray)
        and jax.dtypes.issubdtype(aval.dtype, jax.numpy.number) | (aval.dtype == bool)
        and all(isinstance(size, int) and size > 0 for size in aval.shape)
        and aval.sharding.mesh.empty
    )


def _transpose(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
    unknown = {i: x.aval for i, x in enumerate(operands) if ad.is_undefined_primal(x)}

    def linear(xs: dict[int, jax.Array]) -> list[Any]:
        return _unfused(*(xs.get(i, x) for i, x in enumerate(operands)), **params)

    (pulled,) = jax.linear_transpose(linear, unknown)(list(map(ad.instantiate_zeros, cotangents)))
    return [pulled.get(i) for i in range(len(operands))]


def _drop_unused(is_used: list[bool], *rest: Any) -> tuple[list[bool], JaxprEqn | None]:
    eqn = rest[-1]  # Newer versions of JAX pass more before it.
    jaxpr, is_needed = pe.dce_jaxpr(eqn.params["jaxpr"], is_used)
    invars, outvars = list(compress(eqn.invars, is_needed)), list(compress(eqn.outvars, is_used))
    params = {"jaxpr": jaxpr, "facts": tuple(compress(eqn.params["facts"], is_needed))}
    kept = eqn.replace(invars=invars, outvars=outvars, params=params)
    return is_needed, kept if outvars else None


def holder(name: str, form_of: Callable[[Jaxpr, Sequence[Facts], Setting], Function]) -> Primitive:
    """A primitive that is its equations, until it is lowered to what `form_of` picks."""
    primitive = _Holder(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *operands, jaxpr, facts: [x.aval for x in jaxpr.outvars])
    batching.fancy_primitive_batchers[primitive] = functools.partial(_batch, primitive)
    ad.primitive_transposes[primitive] = _transpose
    pe.dce_rules[primitive] = _drop_unused
    mlir.register_lowering(primitive, mlir.lower_fun(_unfused))
    for platform in native.BACKENDS:
        mlir.register_lowering(
            primitive, functools.partial(_lower, form_of, platform), platform=platform
        )
    return primitive


cluster_p = holder("jaxops_cluster", _form)


def fused(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """Calls it as one cluster, so that jaxops' own functions fuse outside `accelerate` too."""
    if not all(is_plain(jax.typeof(x)) for x in arrays):
        return function(*arrays)
    traced = jax.make_jaxpr(function)(*arrays)
    inner, operands = traced.jaxpr, [*map(jax.numpy.asarray, traced.consts), *arrays]
    debug_info = inner.debug_info.with_unknown_names()
    jaxpr = Jaxpr(
        (), [*inner.constvars, *inner.invars], inner.outvars, inner.eqns, debug_info=debug_info
    )
    return cluster_p.bind(*operands, jaxpr=jaxpr, facts=(Facts(False, None),) * len(operands))[0]

"""Compiles each marked call as JAX lowers it, and hands every other jit to JAX's own rule."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import source_info_util
from jax.extend.core import jaxpr_as_fun
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxops._compiler import debugging, pipeline
from jaxops._compiler.codegen.nvrtc import compile_ahead
from jaxops._compiler.driver import compile_program
from jaxops._compiler.frontend.context import Context
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.marks import Mark, parsed


def _lower_jit(
    rule: Callable[..., Any], ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any
) -> Any:
    mark, name = parsed(params["name"])
    if mark == Mark.OWN_FUNCTION and versions.is_placed_elsewhere(ctx.jaxpr_eqn_ctx):
        # Nothing fuses under `compute_on`, which would make this call an asynchronous one too.
        return mlir.lower_fun(jaxpr_as_fun(params["jaxpr"]))(ctx, *operands)
    if mark:
        pipeline.check_switches()
        params["name"] = name
        if "all" not in debugging.disabled():
            params["jaxpr"] = _rewritten(params["jaxpr"], mark, name, ctx, operands)
    return rule(ctx, *operands, **params)


def _rewritten(
    program: Any, mark: Mark, name: str, ctx: mlir.LoweringRuleContext, operands: Sequence[Any]
) -> Any:
    is_argument = [isinstance(x, ir.Value) and isinstance(x.owner, ir.Block) for x in operands]
    is_derivative = versions.is_differentiated(ctx)
    context = Context(
        large_convolutions=mark == Mark.LARGE_CONVOLUTIONS,
        masks=frozenset(i for i, x in enumerate(operands) if _is_mask(x)),
        in_memory=frozenset(i for i, flag in enumerate(is_argument) if flag),
        residuals=frozenset(i for i, flag in enumerate(is_argument) if is_derivative and not flag),
        stores_results=not is_derivative,
    )
    platforms = ctx.platforms or ctx.module_context.platforms
    targets = tuple(Target.of_lowering(platform, ctx) for platform in platforms)
    # A function that a module calls many times is rewritten once, and so lowered once.
    cache, key = ctx.module_context.cached_primitive_lowerings, (program, context, targets)
    if key not in cache:
        forms = {
            x.platform: compile_program(program, name, context, x, compile_ahead).jaxpr
            for x in targets
        }
        cache[key] = _for_each_platform(forms) if len(forms) > 1 else forms[platforms[0]]
    return cache[key]


def _is_mask(x: Any) -> bool:
    """Whether the program around the call has cast this operand from booleans."""
    producer: Any = x.owner if isinstance(x, ir.Value) else None
    if producer is None or isinstance(producer, ir.Block):
        return False
    is_cast = producer.operation.name == "stablehlo.convert"
    return is_cast and str(producer.operands[0].type.element_type) == "i1"


def _for_each_platform(forms: dict[str, Any]) -> Any:
    branches = {platform: jaxpr_as_fun(jaxpr) for platform, jaxpr in forms.items()}
    types = next(iter(forms.values())).in_avals
    return jax.make_jaxpr(lambda *xs: jax.lax.platform_dependent(*xs, **branches))(*types)


# This file must not show among the source locations of programs that do not use jaxops.
source_info_util.register_exclusion(__file__)
versions.wrap_jit_lowering(_lower_jit)

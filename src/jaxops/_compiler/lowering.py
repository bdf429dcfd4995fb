"""Compiles each marked call as JAX lowers it, and hands every other jit to JAX's own rule."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
from jax.extend import source_info_util
from jax.extend.core import jaxpr_as_fun
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxops._compiler import debugging, pipeline
from jaxops._compiler.codegen.nvrtc import compile_ahead
from jaxops._compiler.decisions import is_own_file
from jaxops._compiler.driver import Compiled, compile_program
from jaxops._compiler.frontend.context import Context
from jaxops._compiler.sharding.operands import Shardings, note_results
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.marks import Mark, parsed

# While this is set, programs are lowered as if `accelerate` and `enable` had not been called.
is_suspended = contextvars.ContextVar("is_suspended", default=False)
_is_in_own_function = contextvars.ContextVar("is_in_own_function", default=False)


@contextlib.contextmanager
def setting(flag: contextvars.ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def _lower_jit(
    rule: Callable[..., Any], ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any
) -> Any:
    mark, name = parsed(params["name"])
    if versions.is_placed_elsewhere(ctx.jaxpr_eqn_ctx):
        # `compute_on` makes every call an asynchronous one, and XLA fails on one inside another. So
        # jaxops adds no call there: neither a marked one, nor any within its own functions.
        inlined = mlir.lower_fun(jaxpr_as_fun(params["jaxpr"]))
        if _is_in_own_function.get() or _is_own_function(mark, params["jaxpr"]):
            with setting(_is_in_own_function):
                return inlined(ctx, *operands)
        if mark:
            return inlined(ctx, *operands)
    if mark:
        pipeline.check_switches()
        params["name"] = name
        is_wanted = mark == Mark.OWN_FUNCTION or not is_suspended.get()
        if is_wanted and "all" not in debugging.disabled():
            params["jaxpr"], layouts = _rewritten(params["jaxpr"], mark, name, ctx, operands)
            results = rule(ctx, *operands, **params)
            note_results(ctx, results, layouts)
            return results
    return rule(ctx, *operands, **params)


def _is_own_function(mark: Mark | None, body: Any) -> bool:
    if mark:
        return mark == Mark.OWN_FUNCTION
    return is_own_file(body.jaxpr.debug_info.func_filename or "")


def _rewritten(
    program: Any, mark: Mark, name: str, ctx: mlir.LoweringRuleContext, operands: Sequence[Any]
) -> tuple[Any, Sequence[Any]]:
    """Returns the compiled jaxpr, and the layouts of its results if it is sharded."""
    context, targets = context_of(ctx, operands, mark), targets_of(ctx, operands)
    # A function that a module calls many times is rewritten once, and so lowered once.
    cache, key = ctx.module_context.cached_primitive_lowerings, (program, context, targets)
    if key not in cache:
        forms = compiled_for(targets, program, name, context)
        cache[key] = joined(forms), forms[targets[0]].layouts
    return cache[key]


def context_of(ctx: mlir.LoweringRuleContext, operands: Sequence[Any], mark: Mark) -> Context:
    is_argument = [isinstance(x, ir.Value) and isinstance(x.owner, ir.Block) for x in operands]
    is_derivative = versions.is_differentiated(ctx)
    return Context(
        large_convolutions=mark == Mark.LARGE_CONVOLUTIONS,
        masks=frozenset(i for i, x in enumerate(operands) if _is_mask(x)),
        in_memory=frozenset(i for i, flag in enumerate(is_argument) if flag),
        residuals=frozenset(i for i, flag in enumerate(is_argument) if is_derivative and not flag),
        stores_results=not is_derivative,
    )


def targets_of(ctx: mlir.LoweringRuleContext, operands: Sequence[Any]) -> tuple[Target, ...]:
    platforms = ctx.platforms or ctx.module_context.platforms
    shardings = Shardings.of_lowering(ctx, operands)
    return tuple(Target.of_lowering(platform, ctx, shardings) for platform in platforms)


def compiled_for(
    targets: Sequence[Target], program: Any, name: str, context: Context
) -> dict[Target, Compiled]:
    return {x: compile_program(program, name, context, x, compile_ahead) for x in targets}


def _is_mask(x: Any) -> bool:
    """Whether the program around the call has cast this operand from booleans."""
    producer: Any = x.owner if isinstance(x, ir.Value) else None
    if producer is None or isinstance(producer, ir.Block):
        return False
    is_cast = producer.operation.name == "stablehlo.convert"
    return is_cast and str(producer.operands[0].type.element_type) == "i1"


def joined(forms: Mapping[Target, Compiled]) -> Any:
    """Returns a closed jaxpr that runs, on each platform, the form that was compiled for it."""
    first, *others = forms.values()
    if not others:
        return first.jaxpr
    branches = {target.platform: jaxpr_as_fun(form.jaxpr) for target, form in forms.items()}
    types = first.jaxpr.in_avals
    return jax.make_jaxpr(lambda *xs: jax.lax.platform_dependent(*xs, **branches))(*types)


# This file must not show among the source locations of programs that do not use jaxops.
source_info_util.register_exclusion(__file__)
versions.wrap_jit_lowering(_lower_jit)

"""Everything that differs between the supported versions of JAX, or is about to."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import batching, mlir
from jaxlib import xla_client

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_FFT_FILES = tuple(os.path.join("jax", "_src", folder, "fft.py") for folder in ("numpy", "lax"))
_COSINE_FILES = (os.path.join("jax", "_src", "scipy", "fft.py"),)
# The parameters that say how a call is differentiated or batched, and not what it computes.
RULE_PARAMETERS = ("jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees", "policy", "rule")


def uses_shardy() -> bool:
    """Whether Shardy partitions programs. A JAX that has dropped the option always uses it."""
    return getattr(jax.config, "jax_use_shardy_partitioner", True)


def barriers_stop_fusion() -> bool:
    """Whether XLA's CPU backend still has an `optimization_barrier` when it fuses."""
    return jax.__version_info__ >= (0, 11)


def define_batching(primitive: Primitive, rule: Callable[..., tuple[Any, Any]]) -> None:
    """Registers `rule(operands, mapped_axes, **params)`, for calls with a mapped operand.

    JAX is retiring the table that takes such rules. The one that stays also sees calls in which
    nothing is mapped.
    """

    def batch(
        axis_data: Any, operands: Sequence[Any], mapped: Sequence[int | None], **params: Any
    ) -> tuple[Any, Any]:
        if any(axis is not None for axis in mapped):
            return rule(operands, mapped, **params)
        result = primitive.bind(*operands, **params)
        return result, [None] * len(result) if primitive.multiple_results else None

    batching.fancy_primitive_batchers[primitive] = batch


def try_handler(name: str, handler: Any) -> None:
    """Registers a CPU handler at once, which raises if XLA refuses it.

    JAX's own function waits until the backend starts. A jaxlib that has moved this one is trusted.
    """
    register = getattr(getattr(xla_client, "_xla", None), "register_custom_call_target", None)
    if register is not None:
        register(name, handler, "cpu", api_version=1)


def manual_axes_of(shard_map: JaxprEqn) -> frozenset[str]:
    return shard_map.params.get("newly_manual_axes") or shard_map.params.get(
        "manual_axes", frozenset()
    )


def is_plain_jit(eqn: JaxprEqn) -> bool:
    """Whether a call of a jitted function says nothing about shardings, memory or compilation."""
    params = eqn.params
    try:
        shardings = (*params["in_shardings"], *params["out_shardings"])
        asked = (*params["in_layouts"], *params["out_layouts"], *params["donated_invars"])
        return (
            all(type(sharding).__name__ == "UnspecifiedValue" for sharding in shardings)
            and not any((*asked, params["compiler_options_kvs"], eqn.ctx.xla_metadata))
            and not getattr(params["inline"], "name", "").startswith("XLA")
            and not is_placed_elsewhere(eqn.ctx)
        )
    except KeyError:
        return False


@functools.lru_cache(maxsize=64)
def is_placed_elsewhere(context: Any) -> bool:
    """Whether `compute_on` has moved an equation with that context to the host, or to a stream."""
    # Newer versions of JAX show the compute type only in the context's repr.
    return bool(re.search(r"\bcompute_\w+=(?!None)", repr(context)))


def wrap_jit_lowering(wrapper: Callable[..., Any]) -> None:
    """Lowers every nested jit by `wrapper(rule, ctx, *operands, **params)`, given JAX's own rule.

    The wrapper serves all platforms, since a rule for one would break `jax.export` for several.
    """
    entry = mlir._lowerings[core.primitives.jit_p]
    rule = functools.partial(wrapper, entry.rule)
    mlir.register_lowering(core.primitives.jit_p, rule, inline=entry.inline, cacheable=False)


def wrap_program_lowering(wrapper: Callable[[Any, str], Any]) -> None:
    """Passes each whole program through `wrapper(jaxpr, name)`, just before JAX lowers it.

    The pieces that `custom_partitioning` lowers while XLA compiles are no whole programs. An export
    is left out too, since with jaxops' calls it would be refused, and would need jaxops to load.
    """
    module: Any = sys.modules.get("jax._src.interpreters.mlir")
    lower = getattr(module, "lower_jaxpr_to_module", None)
    parameters = list(inspect.signature(lower).parameters) if lower else []
    has_options = {"axis_context", "lowering_parameters"} <= set(parameters)
    if not lower or parameters[:2] != ["module_name", "jaxpr"] or not has_options:
        raise RuntimeError(
            f"enable: this jaxops does not know how JAX {jax.__version__} lowers programs. "
            "Upgrade jaxops, or use jaxops.accelerate."
        )

    @functools.wraps(lower)
    def lower_program(module_name: str, jaxpr: Any, **options: Any) -> Any:
        is_whole = isinstance(options["axis_context"], mlir.ShardingContext)
        if is_whole and not options["lowering_parameters"].for_export:
            jaxpr = wrapper(jaxpr, module_name)
        return lower(module_name, jaxpr, **options)

    module.lower_jaxpr_to_module = lower_program


def primitives_of_jax() -> set[Primitive]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax.")]
    values = (value for module in modules for value in list(vars(module).values()))
    return {value for value in values if issubclass(type(value), Primitive)}


def is_differentiated(ctx: mlir.LoweringRuleContext) -> bool:
    """Whether the equation that is being lowered is a part of a derivative."""
    return "jvp(" in str(ctx.name_stack)


def is_from_jaxs_fft(eqn: JaxprEqn) -> bool:
    """Whether `jax.numpy.fft` or `jax.lax.fft` wrote the equation, or their derivatives did."""
    return bool(_callers(eqn, _FFT_FILES))


def calls_jaxs_fft(eqn: JaxprEqn) -> bool:
    """Whether the equation calls the jitted `jax.lax.fft`, or a derivative of that."""
    if eqn.primitive.name != "jit":
        return False
    return (eqn.params["jaxpr"].jaxpr.debug_info.func_filename or "").endswith(_FFT_FILES)


def is_from_jaxs_cosines(eqn: JaxprEqn) -> bool:
    """Whether `jax.scipy.fft` wrote the equation, or its derivative did."""
    return bool(_callers(eqn, _COSINE_FILES))


def is_from_jaxs_inverse_cosines(eqn: JaxprEqn) -> bool:
    return "idct" in _callers(eqn, _COSINE_FILES)


def is_hypot_with_direction(eqn: JaxprEqn) -> bool:
    """Whether the equation is the call that newer versions write for the derivative of `abs`."""
    if eqn.primitive.name != "custom_jvp_call" or (len(eqn.invars), len(eqn.outvars)) != (2, 3):
        return False
    info = eqn.params["call_jaxpr"].jaxpr.debug_info
    return info.func_name == "hypot" and is_in_jax(info.func_filename or "")


def is_from_jaxs_slogdet(eqn: JaxprEqn) -> bool:
    """Whether the equation has been inlined from `jnp.linalg.slogdet`, which `det` calls too."""
    return "jit(slogdet)" in str(eqn.source_info.name_stack)


def is_jaxs_general_solve(matvec: Any, solver: Any) -> bool:
    """Whether those bodies of a `custom_linear_solve` are JAX's own, and solve by an LU."""
    names = [eqn.params["name"] for eqn in solver.jaxpr.eqns if eqn.primitive.name == "jit"]
    return names == ["_lu_solve"] and is_in_jax(matvec.jaxpr.debug_info.func_filename or "")


def branch_outside_kernels(eqn: JaxprEqn) -> Any:
    """Returns the usual branch of a choice that JAX makes only for Pallas's kernels, or None."""
    is_choice = eqn.primitive.name == "cond" and not eqn.effects
    platforms = eqn.params.get("branches_platforms") if is_choice else None
    return eqn.params["branches"][1] if platforms == (("mosaic",), None) else None


def is_in_jax(file: str) -> bool:
    return file.startswith(_JAX_FOLDER)


def _callers(eqn: JaxprEqn, files: tuple[str, ...]) -> set[str]:
    traceback: Any = eqn.source_info.traceback
    codes = traceback.raw_frames()[0] if traceback else ()
    return {code.co_name for code in codes if code.co_filename.endswith(files)}


def expands_custom_jvp() -> bool:
    """Whether a `custom_jvp` is a primitive that only a jaxpr traced with it may hold."""
    return getattr(jax.config, "jax_custom_jvp3", False)


def as_lowered(function: Callable[..., Any], *arrays: Any) -> Any:
    """Traces the function to the closed jaxpr that lowering rules get."""
    return jax.jit(function).trace(*arrays).lojax.jaxpr


def current_trace() -> Any:
    return core.find_top_trace(())


def trace_of(tracer: jax.core.Tracer) -> Any:
    return tracer._trace


def is_transforming() -> bool:
    """Whether any transformation is under way, `jit` included."""
    state = core.get_opaque_trace_state()
    with jax.core.eval_context():
        return state != core.get_opaque_trace_state()


def is_staging() -> bool:
    """Whether operations are being recorded in a jaxpr, and not run one by one."""
    return core.unsafe_am_i_under_a_jit_DO_NOT_USE()


def is_under_jet() -> bool:
    """Whether `jax.experimental.jet` is under way, which fails on a `custom_jvp` inside a jit."""
    trace = current_trace()
    while trace is not None and type(trace).__name__ != "JetTrace":
        trace = getattr(trace, "parent_trace", None)
    return trace is not None

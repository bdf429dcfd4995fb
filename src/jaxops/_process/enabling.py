"""enable and disable.

`jax.jit` stays as it is, and so does tracing. A program is taken only when JAX lowers it: its
equations move into a single one, whose lowering rule runs the compiler.
"""

import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Primitive, Var, jaxpr_as_fun, new_jaxpr_eqn
from jax.interpreters import mlir

from jaxops._accelerate.functions import mark_for
from jaxops._compiler import debugging, lowering, pipeline
from jaxops._compiler.decisions import BANDED
from jaxops._compiler.driver import Compiled
from jaxops._compiler.frontend.screening import has_own_primitives, may_gain
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.marks import Mark

# An observer gets the name and the jaxpr of each program, and what the compiler made of it, if it
# ran.
Observer = Callable[[str, Any, dict[Target, Compiled]], None]
observers: list[Observer] = []

_program = Primitive("accelerated_program")
_program.multiple_results = True
_lock = threading.Lock()


def enable(*, large_convolutions: bool = False) -> None:
    """Accelerates every program that JAX compiles from now on, in all threads.

    That includes the functions that libraries jit, whenever those were imported, and loops outside
    any ``jit``. A program with nothing to gain is compiled as before, and so is one for
    ``jax.export``. Calling it again only changes the option.

    Args:
        large_convolutions: as for `accelerate`.

    Example:
        >>> jaxops.enable()
        >>> "jaxops_fft" in jax.jit(jnp.fft.fft).lower(jnp.ones(4, "complex64")).as_text()
        True
        >>> jaxops.disable()
    """
    mark = mark_for("enable", large_convolutions)
    with _lock:
        # Every call of a jitted function hashes this value, which takes longer for an enum.
        _setting().set_global(mark.value)


def disable() -> None:
    """Undoes `enable`: from their next call on, jitted functions run as they would without it.

    Functions under `accelerate`, and executables that were compiled ahead of time, do not change.

    Example:
        >>> jaxops.disable()
        >>> "jaxops" in jax.jit(jnp.fft.fft).lower(jnp.ones(4, "complex64")).as_text()
        False
    """
    with _lock:
        if _setting.cache_info().currsize:
            _setting().set_global(None)


@functools.cache
def _setting() -> Any:
    """Installs the hook, and returns the setting that holds the mark of all programs, or None.

    The setting is a part of the key of JAX's caches, so that none of them serves the wrong form.
    """
    setting = jax.make_user_context(None)
    versions.wrap_program_lowering(lambda jaxpr, name: _as_one_equation(jaxpr, name, setting.value))
    return setting


def _as_one_equation(program: Any, name: str, mark: str | None) -> Any:
    if mark is None or lowering.is_suspended.get():
        return program
    # A report also says where `large_convolutions` would pay, which only the compiler can tell.
    with_convolutions = mark == Mark.LARGE_CONVOLUTIONS or bool(observers)
    if "all" in debugging.disabled() or not may_gain(program, with_convolutions):
        _notify(name, program, {})
        return program
    pipeline.check_switches()
    jaxpr = program.jaxpr
    inputs, results = ([Var(x.aval) for x in xs] for xs in (jaxpr.invars, jaxpr.outvars))
    params = {"program": program, "name": name, "mark": Mark(mark)}
    eqn = new_jaxpr_eqn(inputs, results, _program, params, jaxpr.effects)
    parts = {"constvars": [], "invars": inputs, "outvars": results, "eqns": [eqn]}
    return ClosedJaxpr(jaxpr.replace(**parts, debug_info=jaxpr.debug_info), [])


def _lower(
    ctx: mlir.LoweringRuleContext, *operands: Any, program: Any, name: str, mark: Mark
) -> Sequence[Any]:
    compiled = _compiled(ctx, operands, program, name, mark)
    # Some versions of JAX cannot lower a call that takes or gives a token.
    has_only_arrays = all(hasattr(x, "shape") for x in (*ctx.avals_in, *ctx.avals_out))
    if compiled is not None and has_only_arrays:
        return mlir.core_call_lowering(ctx, *operands, name=name, call_jaxpr=compiled)
    return mlir.lower_fun(jaxpr_as_fun(program if compiled is None else compiled))(ctx, *operands)


def _compiled(
    ctx: mlir.LoweringRuleContext, operands: Sequence[Any], program: Any, name: str, mark: Mark
) -> Any:
    """Returns the compiled jaxpr, or None if the program should be lowered as it was written."""
    context, targets = lowering.context_of(ctx, operands, mark), lowering.targets_of(ctx, operands)
    try:
        forms = lowering.compiled_for(targets, program, name, context)
    except Exception as error:
        # The user has not picked this function, so a fault of the compiler must not stop it.
        message = f"jaxops could not compile {name}, which runs unaccelerated: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
    _notify(name, program, forms)
    has_changed = any(map(has_own_primitives, (program, *(x.jaxpr for x in forms.values()))))
    has_changed |= any(x.action == BANDED for form in forms.values() for x in form.decisions)
    return lowering.joined(forms) if has_changed else None


def _notify(name: str, program: Any, forms: dict[Target, Compiled]) -> None:
    for observer in observers:
        observer(name, program, forms)


source_info_util.register_exclusion(__file__)
mlir.register_lowering(_program, _lower, cacheable=False)

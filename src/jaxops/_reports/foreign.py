"""Finds the primitives whose work jaxops cannot see, since any of them may be a transform."""

from collections.abc import Iterator
from typing import Any

from jax.extend.core import JaxprEqn, Primitive

from jaxops._compiler.decisions import Advised, Decision
from jaxops._compiler.frontend.bodies import bodies_of, nested_equations, opened, trip_count
from jaxops._compiler.frontend.clustering import is_transform
from jaxops._compiler.frontend.jaxpr_graph import is_library_call
from jaxops._core import versions
from jaxops._reports.traffic import bytes_of

# JAX's own primitives that call out to code which the compiler cannot enter, such as a callback.
_CALLS_OUT = (
    *("call_exported", "custom_partitioning", "ffi_call"),
    *("io_callback", "pallas_call", "pure_callback"),
)
_ADVICE = "If it computes FFTs, see whether its library can use jax.numpy.fft for them."


def foreign_decisions(program: Any) -> Iterator[Decision]:
    """Yields a decision for each such primitive, unless it shows a transform that has one."""
    return _within(program, versions.primitives_of_jax())


def _within(whole: Any, of_jax: set[Primitive]) -> Iterator[Decision]:
    for eqn in opened(whole)[0].eqns:
        traceback = eqn.source_info.traceback
        for body in filter(None, (body.jaxpr for body in bodies_of(eqn))):
            for decision in _within(body, of_jax):
                origin = traceback if is_library_call(eqn) else decision.traceback
                yield decision._replace(traceback=origin).repeated(trip_count(eqn))
        if _is_foreign(eqn, of_jax):
            arrays = (x.aval for x in (*eqn.invars, *eqn.outvars) if hasattr(x.aval, "dtype"))
            if array := max(arrays, key=bytes_of, default=None):
                name = eqn.primitive.name
                target = eqn.params.get("target_name")
                what = f"the custom call {target}" if target else f"the primitive {name}"
                reason = Advised(f"jaxops cannot see into {what}", _ADVICE)
                yield Decision(traceback, name, array, "xla", reason)


def _is_foreign(eqn: JaxprEqn, of_jax: set[Primitive]) -> bool:
    name = eqn.primitive.name
    if name.startswith("jaxops_") or (eqn.primitive in of_jax and name not in _CALLS_OUT):
        return False
    return not any(map(is_transform, nested_equations(eqn.params.values())))

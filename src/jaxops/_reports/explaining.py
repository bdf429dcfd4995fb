"""explain."""

import functools
from collections.abc import Callable
from typing import Any

from jaxops._accelerate import calling
from jaxops._accelerate.calling import Function
from jaxops._accelerate.functions import check_callable, mark_for
from jaxops._compiler.driver import compile_program
from jaxops._compiler.frontend.context import Context
from jaxops._compiler.frontend.preparing import prepared
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.arguments import check_choice
from jaxops._core.marks import Mark
from jaxops._reports.report import Report, report_of


def explain(
    f: Function, *, platform: str | None = None, large_convolutions: bool = False
) -> Callable[..., Report]:
    """Returns a function that takes the arguments of ``f``, and reports what `accelerate` does.

    Nothing runs, so a `jax.ShapeDtypeStruct` may stand for any array. The report prints as a
    summary, with what would gain most, and a table. Its ``rows`` have the fields ``source``,
    ``operation``, ``shape``, ``dtype``, ``action`` and ``reason``. The shape and dtype are the
    operand's.

    Args:
        f: as for `accelerate`, as is ``large_convolutions``.
        platform: ``"cpu"``, ``"cuda"`` or another of JAX's, which need not be present. By default,
            that of the arguments, or else JAX's default one.

    Example:
        >>> report = jaxops.explain(lambda x: jnp.fft.rfft(x, axis=0))(jnp.ones((8, 3)))
        >>> [(row.operation, row.shape, row.action) for row in report.rows]
        [('rfft', (8, 3), 'native')]
    """
    check_callable("explain", f)
    takes_convolutions = mark_for("explain", large_convolutions) == Mark.LARGE_CONVOLUTIONS
    check_choice("explain", platform, "platform", (None, "cpu", "cuda", "gpu", "rocm", "tpu"))

    def explained(*args: Any, **kwargs: Any) -> Report:
        jaxpr, arrays = calling.trace_apart(f, args, kwargs)
        program = versions.as_lowered(functools.partial(calling.run, prepared(jaxpr)), *arrays)
        inputs = frozenset(range(len(program.in_avals)))
        context = Context(takes_convolutions, in_memory=inputs, stores_results=True)
        target = Target.of_arguments(platform, arrays)
        compiled = compile_program(program, calling.name_of(f), context, target)
        return report_of(program, compiled, target)

    return explained

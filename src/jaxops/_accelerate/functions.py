"""accelerate and explain."""

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

import jax

import jaxops._compiler.lowering  # noqa: F401 (Importing it installs the lowering of marked calls.)
from jaxops._accelerate import calling, side_effects
from jaxops._accelerate.calling import Function
from jaxops._accelerate.contents import is_jaxs
from jaxops._accelerate.report import Report, report_of
from jaxops._accelerate.skeleton import Split, is_array
from jaxops._compiler.driver import compile_program
from jaxops._compiler.frontend.context import Context
from jaxops._compiler.frontend.preparing import prepared
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.arguments import check_choice
from jaxops._core.marks import Mark

# JAX's caches know a function by its identity, so wrapping one again must give the same wrapper.
_wrappers: weakref.WeakValueDictionary[tuple[Any, ...], Function] = weakref.WeakValueDictionary()


class _Pin:
    """An attribute of a function, which keeps its wrapper alive for as long as it lives itself."""

    def __init__(self, wrapper: Function) -> None:
        self._wrapper = wrapper

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


def accelerate(f: Function | None = None, *, large_convolutions: bool = False) -> Function:
    """Returns ``f`` with native, fused FFTs, and its data movement done where that is faster.

    The results are those of ``jax.jit(f)``, to rounding. Arrays among the arguments are traced, all
    else stays static, and the caller sees what ``f`` changes in them. It is fastest around the
    whole program, inside ``jit``. It also works as a decorator, with or without its option.

    Args:
        f: any function that JAX can trace.
        large_convolutions: whether direct convolutions with large filters become `fftconvolve`.
            Their rounding error is then relative to the largest result, and a NaN spreads further.

    Example:
        >>> smooth = jaxops.accelerate(lambda x: jnp.fft.irfft(jnp.fft.rfft(x)[:1], n=4))
        >>> jax.jit(smooth)(jnp.array([1.0, 2, 3, 6])).tolist()
        [3.0, 3.0, 3.0, 3.0]
    """
    if f is None:
        return functools.partial(accelerate, large_convolutions=large_convolutions)
    _check("accelerate", f, large_convolutions)
    mark = Mark.LARGE_CONVOLUTIONS if large_convolutions else Mark.ACCELERATE
    parts = (f.__func__, f.__self__) if isinstance(f, types.MethodType) else (f,)
    if known := _wrappers.get(key := (mark, *map(id, parts))):
        return known
    calls = calling.Accelerated(f, mark)

    @functools.wraps(f, updated=())
    def accelerated(*args: Any, **kwargs: Any) -> Any:
        return calls.call(args, kwargs)

    _wrappers[key] = accelerated
    # The attributes of any other object are its state, which is not jaxops' to add to.
    is_function = isinstance(f, types.FunctionType | functools.partial) or is_jaxs(type(f))
    if is_function and hasattr(f, "__dict__"):
        vars(f)[mark.value] = _Pin(accelerated)
    return accelerated


def explain(
    f: Function, *, platform: str | None = None, large_convolutions: bool = False
) -> Callable[..., Report]:
    """Returns a function that takes the arguments of ``f``, and reports what `accelerate` does.

    Nothing runs, so a `jax.ShapeDtypeStruct` may stand for any array. The report prints as a
    table. Its ``rows`` have the fields ``source``, ``operation``, ``shape``, ``dtype``, ``action``
    and ``reason``. The shape and dtype are the operand's.

    Args:
        f: as for `accelerate`, as is ``large_convolutions``.
        platform: ``"cpu"``, ``"cuda"`` or another of JAX's, which need not be present. By default,
            that of the arguments, or else JAX's default one.

    Example:
        >>> report = jaxops.explain(lambda x: jnp.fft.rfft(x, axis=0))(jnp.ones((8, 3)))
        >>> [(row.operation, row.shape, row.action) for row in report.rows]
        [('rfft', (8, 3), 'native')]
    """
    _check("explain", f, large_convolutions)
    check_choice("explain", platform, "platform", (None, "cpu", "cuda", "gpu", "rocm", "tpu"))

    def explained(*args: Any, **kwargs: Any) -> Report:
        function, first_arguments = calling.unbound(f)
        arguments = Split(((*first_arguments, *args), kwargs), is_traced=_stands_for_an_array)
        skeleton, arrays = arguments.skeleton, arguments.arrays
        with side_effects.tracers_removed([function, *skeleton.statics]):
            jaxpr = calling.trace(function, calling.name_of(f), skeleton, arrays).jaxpr
        program = versions.as_lowered(functools.partial(calling.run, prepared(jaxpr)), *arrays)
        inputs = frozenset(range(len(program.in_avals)))
        context = Context(bool(large_convolutions), in_memory=inputs, stores_results=True)
        target = Target.of_arguments(platform, arrays)
        decisions = compile_program(program, calling.name_of(f), context, target).decisions
        return report_of(decisions, target)

    return explained


def _stands_for_an_array(x: Any) -> bool:
    return is_array(x) or isinstance(x, jax.ShapeDtypeStruct)


def _check(name: str, f: Any, large_convolutions: Any) -> None:
    if not callable(f):
        raise TypeError(f"{name}: f must be callable, got {f!r}")
    if large_convolutions not in (False, True):
        raise TypeError(f"{name}: large_convolutions must be a bool, got {large_convolutions!r}")

"""accelerate and explain."""

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax

from jaxops._core.arguments import check_choice
from jaxops._rewrite.report import Note, Report, report_of
from jaxops._rewrite.rewriter import Rewriter
from jaxops._rewrite.setting import Setting
from jaxops._rewrite.skeleton import Skeleton, split

Function = Callable[..., Any]

# As with jit, wrapping a function a second time finds what the first wrapper has compiled.
_jitted_runs: weakref.WeakKeyDictionary[Function, dict[bool, Function]] = (
    weakref.WeakKeyDictionary()
)


def accelerate(f: Function | None = None, *, large_convolutions: bool = False) -> Function:
    """Returns ``f`` with native, fused FFTs, and its data movement done where that is faster.

    The results are those of ``f``, to rounding. Arrays among the arguments are traced, and all
    else stays static. Apply it to the whole program, with only ``jit`` around it. It also works as
    a decorator, with or without its option.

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
    jitted = _jitted_run(f, bool(large_convolutions))

    @functools.wraps(f, updated=())
    def accelerated(*args: Any, **kwargs: Any) -> Any:
        skeleton, arrays = split((args, kwargs))
        if skeleton.is_immutable:
            results, values = jitted(skeleton, *arrays)
        else:
            # An argument may have changed since the last call, so no trace of it can be reused.
            results, values = _run(f, large_convolutions, skeleton, arrays)
        return results.filled(values)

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
        skeleton, arrays = split((args, kwargs))
        notes = _rewritten(f, large_convolutions, skeleton, arrays)[2]
        return report_of(notes, Setting.of_arguments(platform, arrays))

    return explained


def _check(name: str, f: Any, large_convolutions: Any) -> None:
    if not callable(f):
        raise TypeError(f"{name}: f must be callable, got {f!r}")
    if large_convolutions not in (False, True):
        raise TypeError(f"{name}: large_convolutions must be a bool, got {large_convolutions!r}")


def _rewritten(
    f: Function, large_convolutions: bool, arguments: Skeleton, arrays: Sequence[Any]
) -> tuple[Any, Skeleton, Sequence[Note]]:
    """The rewritten jaxpr from arrays to arrays, the skeleton of its results, and what was done."""
    skeletons = []

    def on_arrays(*arrays: Any) -> list[Any]:
        args, kwargs = arguments.filled(arrays)
        skeleton, values = split(f(*args, **kwargs))
        skeletons.append(skeleton)
        return values

    on_arrays.__name__ = _name_of(f)
    # As one call, the result need not be traced again equation by equation. Outside any jit, that
    # call would be compiled each time, whereas single equations find their compiled forms.
    traced = jax.make_jaxpr(jax.jit(on_arrays) if arguments.is_immutable else on_arrays)(*arrays)
    jaxpr, notes = Rewriter(large_convolutions).rewrite_program(traced)
    return jaxpr, skeletons[-1], notes


def _run(
    f: Function, large_convolutions: bool, arguments: Skeleton, arrays: Sequence[Any]
) -> tuple[Skeleton, list[Any]]:
    jaxpr, results, _ = _rewritten(f, large_convolutions, arguments, arrays)
    return results, jax.core.eval_jaxpr(jaxpr.jaxpr, jaxpr.consts, *arrays)


def _jitted_run(f: Function, large_convolutions: bool) -> Function:
    is_shared = inspect.isfunction(f)
    runs = _jitted_runs.setdefault(f, {}) if is_shared else {}
    # A strong reference from the table's value would keep its key alive.
    reference: Callable[[], Any] = weakref.ref(f) if is_shared else lambda: f

    def run(arguments: Skeleton, *arrays: Any) -> tuple[Skeleton, list[Any]]:
        return _run(reference(), large_convolutions, arguments, arrays)

    run.__name__ = _name_of(f)
    return runs.setdefault(large_convolutions, jax.jit(run))


def _name_of(f: Function) -> str:
    return getattr(f, "__name__", type(f).__name__)

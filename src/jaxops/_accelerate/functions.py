"""accelerate."""

import functools
import types
import weakref
from typing import Any

import jaxops._compiler.lowering  # noqa: F401 (Importing it installs the lowering of marked calls.)
from jaxops._accelerate import calling
from jaxops._accelerate.calling import Function
from jaxops._accelerate.contents import is_jaxs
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
    check_callable("accelerate", f)
    mark = mark_for("accelerate", large_convolutions)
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


def check_callable(name: str, f: Any) -> None:
    if not callable(f):
        raise TypeError(f"{name}: f must be callable, got {f!r}")


def mark_for(name: str, large_convolutions: Any) -> Mark:
    """Checks the options that the function of that name was given, and returns their mark."""
    if large_convolutions not in (False, True):
        raise TypeError(f"{name}: large_convolutions must be a bool, got {large_convolutions!r}")
    return Mark.LARGE_CONVOLUTIONS if large_convolutions else Mark.ACCELERATE

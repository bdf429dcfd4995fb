"""Implements `correlate`, which picks its dtype and its way to convolve as SciPy does."""

import functools
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops._core.arguments import IMPLEMENTATIONS, Implementation, as_array, check_choice
from jaxops._core.lowering import standard_promotion
from jaxops._core.sharding import require_unsharded
from jaxops._fourier.fft_arguments import inexact_dtype
from jaxops._signal.direct_sum import direct_sum
from jaxops._signal.fftconvolve import Window, by_fft, checked_windows
from jaxops._signal.integer_fft import convolve_integers

Mode = Literal["full", "same", "valid"]
Method = Literal["auto", "direct", "fft"]


def correlate(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: Mode = "full",
    method: Method = "auto",
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Cross-correlates two arrays along all axes, as `scipy.signal.correlate` does.

    The result has the dtype to which NumPy promotes the inputs. Integers are exact by every method,
    and wrap around if they overflow. A boolean result says whether any product is true. Half
    precision is computed in float32.

    Args:
        in1: the signal.
        in2: the pattern to look for in the signal, of the same rank.
        mode: ``"full"``, ``"same"`` or ``"valid"``, as for `fftconvolve`.
        method: ``"direct"`` sums the products, so that a large value or a NaN affects only the
            results that hold it. ``"fft"`` is faster unless an input is short, but its error is
            relative to the largest result. ``"auto"`` picks by the shapes, as SciPy does.
        implementation: how the FFTs run: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.signal.correlate(jnp.array([1, 2, 4]), jnp.array([1, 10]), "valid").tolist()
        [21, 42]
    """
    check_choice("correlate", mode, "mode", get_args(Mode))
    check_choice("correlate", method, "method", get_args(Method))
    check_choice("correlate", implementation, "implementation", IMPLEMENTATIONS)
    a, b = as_array("correlate", in1, "in1"), as_array("correlate", in2, "in2")
    windows = checked_windows("correlate", a, b, mode, None)
    require_unsharded("correlate", map(jax.typeof, (a, b)), range(a.ndim))
    return _correlate(a, b, windows, mode, method, implementation)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
@standard_promotion()
def _correlate(
    a: jax.Array,
    b: jax.Array,
    windows: tuple[Window, ...],
    mode: Mode,
    method: Method,
    implementation: Implementation,
) -> jax.Array:
    dtype = _result_dtype(a.dtype, b.dtype)
    if not a.size or not b.size:
        return jnp.zeros([window.length for window in windows], dtype)
    is_inexact = jnp.issubdtype(dtype, jnp.inexact)
    working = inexact_dtype(dtype) if is_inexact else dtype
    a, b = a.astype(working), jnp.flip(b).conj().astype(working)
    if not a.ndim or (_scipys_method(a, b, mode) if method == "auto" else method) == "direct":
        return direct_sum(a, b, windows).astype(dtype)
    if is_inexact:
        return by_fft(a, b, windows, mode, implementation).astype(dtype)
    return convolve_integers(a, b, windows=windows, mode=mode, implementation=implementation)


def _result_dtype(first: np.dtype, second: np.dtype) -> np.dtype:
    """Promotes two dtypes by NumPy's rules, or by JAX's for types such as bfloat16."""
    is_numpys = first.isbuiltin == second.isbuiltin == 1
    promote = np.promote_types if is_numpys else jnp.promote_types
    return np.dtype(jax.dtypes.canonicalize_dtype(promote(first, second)))


def _scipys_method(a: jax.Array, b: jax.Array, mode: Mode) -> str:
    # scipy.signal is imported here because it is slow to import, and few programs need it.
    from scipy.signal import choose_conv_method

    # SciPy is given floats, for which it chooses by the shapes alone. Its special case for integers
    # is not needed, since both methods are exact here.
    return choose_conv_method(*(np.broadcast_to(0.0, x.shape) for x in (a, b)), mode)

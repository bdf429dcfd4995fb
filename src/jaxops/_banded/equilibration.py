"""Scales a system by powers of two, so that the XLA forms neither overflow nor underflow.

On a CPU, XLA treats subnormal numbers as zeros, so the scaling works on their bits. A shift is the
exponent of a scale factor, and is 0 unless a system has extreme entries. Each function takes one
system, without batch axes.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._banded.band import Band, by_rows, without_corners

# This offset makes every exponent positive, so that 0 can stand for an entry of zero.
_OFFSET = 1 << 14


def _bits(x: Array) -> Array:
    """Returns the bits of a real array's absolute values, as integers."""
    integer = np.dtype(f"i{x.dtype.itemsize}")
    return lax.bitcast_convert_type(x, integer) & np.iinfo(integer).max


def _exponents(x: Array, shifts: Any = 0) -> Array:
    """Returns each entry's exponent after the shifts, plus _OFFSET, or 0 for an entry of zero."""
    info = jnp.finfo(x.dtype)
    bits = jnp.maximum(_bits(x.real), _bits(x.imag))
    exponents = (bits >> info.nmant).astype(np.int32) - (info.maxexp - 1)
    return jnp.where(bits == 0, 0, exponents + shifts + _OFFSET)


def _shifts_for(exponents: Array, dtype: np.dtype) -> Array:
    """Returns the least shifts that bring the exponents into the middle quarter of the range."""
    limit = jnp.finfo(dtype).maxexp // 4
    return jnp.where(
        exponents == 0, 0, exponents.clip(_OFFSET - limit, _OFFSET + limit) - exponents
    )


def shifted(x: Array, shifts: Array) -> Array:
    """Returns ``x * 2**shifts``, also where `x` or the result is subnormal."""
    if x.dtype.kind == "c":
        return lax.complex(shifted(x.real, shifts), shifted(x.imag, shifts))
    info, bits = jnp.finfo(x.dtype), _bits(x)
    unit, infinite = 1 << info.nmant, 2 * info.maxexp - 1
    # A subnormal number equals its bits, read as an integer, times the least subnormal number.
    is_subnormal = bits < unit
    normal = jnp.where(is_subnormal, _bits(bits.astype(x.dtype)), bits)
    exponent = (normal >> info.nmant) + shifts + is_subnormal * (info.minexp - info.nmant)
    fraction = normal & (unit - 1)
    rounded = (((unit + fraction) >> (-exponent).clip(0, info.nmant + 1)) + 1) >> 1
    result = jnp.where(exponent > 0, exponent * unit + fraction, rounded)
    result = jnp.where(exponent < infinite, result, infinite * unit)
    result = jnp.where((bits == 0) | (bits >= infinite * unit), bits, result)
    return jnp.copysign(lax.bitcast_convert_type(result, x.dtype), x)


def by_row(shifts: Array, band: Band) -> Array:
    """Returns an array in the shape of the packed matrix, with the shift of each entry's row."""
    by_column = jnp.broadcast_to(shifts, (band.width + 1, len(shifts)))
    return by_rows(by_column, Band(band.upper, band.lower))


def general_shifts(ab: Array, band: Band) -> tuple[Array, Array]:
    """Returns the shifts of the packed matrix's rows and of its columns.

    A large entry may belong to a large row or to a large column. So each takes half of the shift,
    as in a step of Ruiz's method, and neither pushes its other entries out of the range.
    """
    plain, exponents = Band(band.lower, band.upper), _exponents(ab)
    rows, columns = by_rows(exponents, plain).max(-2), without_corners(exponents, plain).max(-2)
    return _shifts_for(rows, ab.dtype) // 2, _shifts_for(columns, ab.dtype) // 2


def symmetric_shifts(ab: Array, band: Band) -> Array:
    """Returns the shifts of a positive definite matrix's rows, which are its columns' too."""
    return _shifts_for(_exponents(ab[band.upper].real), ab.dtype) // 2


def scaled(ab: Array, band: Band, rows: Array, columns: Array) -> Array:
    return shifted(ab, by_row(rows, band) + columns[None])


def solve_scaled(
    solve: Callable[[Array], Array], b: Array, band: Band, rows: Array, columns: Array
) -> Array:
    """Solves the original system, given a function that solves with the `scaled` matrix."""
    before, after = (x[:, None] for x in ((columns, rows) if band.transposed else (rows, columns)))
    # A large right-hand side is not scaled down, because its small entries would underflow.
    own = _shifts_for(_exponents(b, before).max(-2, keepdims=True), b.dtype).clip(0)
    return shifted(solve(shifted(b, before + own)), after - own)

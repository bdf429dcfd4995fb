"""Finds the lengths at which transforms are fast."""

from jaxops._core.arguments import as_integer


def next_fast_len(target: int, real: bool = False) -> int:
    """Returns the least length from ``target`` on with only small prime factors, as SciPy does.

    Args:
        target: a non-negative length.
        real: whether to allow the factors 2, 3 and 5 alone, and not 7 and 11 too.

    Example:
        >>> jaxops.fft.next_fast_len(1021), jaxops.fft.next_fast_len(1325, real=True)
        (1024, 1350)
    """
    target = as_integer("next_fast_len", target, "target")
    if target < 0:
        raise ValueError(f"next_fast_len: target must not be negative, got {target}")
    # scipy.fft is imported here because it is slow to import, and most programs never need it.
    import scipy.fft

    try:
        return scipy.fft.next_fast_len(target, bool(real))
    except (OverflowError, ValueError):
        raise ValueError(f"next_fast_len: target is too large for an FFT, got {target}") from None

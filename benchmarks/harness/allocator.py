"""Makes glibc's malloc recycle large blocks, so that no contender is timed on page faults.

By default a block of 32 MiB or more is mapped afresh for every call. Faulting it in can take longer
than the operation, so a benchmark's result would depend on which side of that size it falls.
"""

import ctypes
import platform

# The parameters of mallopt, from glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_SPARE_BLOCKS, _MOST_SPARE_BYTES = 16, 3 << 30


def keep_memory_warm() -> bool:
    """Configures malloc, and returns whether that worked. JAX's threads must not exist yet."""
    if platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    # Only the main arena can grow without limit; the others would still map large blocks.
    settings = {_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1}
    return all(mallopt(setting, value) for setting, value in settings.items())


def touch_spare_blocks(size: int) -> None:
    """Leaves malloc with free blocks of `size` bytes whose pages are already mapped.

    An aligned block that was freed is a little too small to be aligned again, so the heap grows
    into fresh pages for the first ten or so calls of a program.
    """
    blocks = [b"\1" * size for _ in range(min(_SPARE_BLOCKS, _MOST_SPARE_BYTES // max(size, 1)))]
    del blocks

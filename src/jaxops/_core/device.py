"""Describes the CPU or the GPU to the planners, as a `Device` of common/base/device.h."""

import os
from typing import Any

from jaxops._core import native

# Without a GPU, plans are made for an H100: its shared memory, L2 and resident blocks.
_H100 = (227 << 10, 50 << 20, 528)


def integer_setting(name: str, least: int) -> int | None:
    """Returns the value of an environment variable, or None if it is not set."""
    if not (text := os.environ.get(name, "").strip()):
        return None
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {text!r}")
    return int(text)


def limits_of(platform: str) -> tuple[int, ...]:
    """Returns the fields of the platform's `Device`. A process without a GPU plans for an H100."""
    if platform == "cpu":
        return ()
    gpu = native.local_gpu()
    shared_bytes, *others = gpu[0].describe_gpu(gpu[1]) if gpu else _H100
    if kib := integer_setting("JAXOPS_SHARED_KIB", 48):
        shared_bytes = min(shared_bytes, kib << 10)
    return True, shared_bytes, *others


def device_of(platform: str) -> Any:
    return native.cpu_module().Device(*limits_of(platform))

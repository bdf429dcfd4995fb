"""What a program is compiled for: its platform, its sharding, and what the device can hold.

The device's limits come from common/base/device.h, where the C++ planners read them too.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from jax.interpreters import mlir

from jaxops._compiler import debugging
from jaxops._compiler.codegen import nvrtc
from jaxops._compiler.decisions import Advised
from jaxops._compiler.sharding.operands import Shardings
from jaxops._core import native
from jaxops._core.device import integer_setting, limits_of
from jaxops._core.partitioning import is_split_over_devices


@dataclasses.dataclass(frozen=True)
class Target:
    platform: str
    no_kernels: str = ""  # Why the platform has no native kernels; empty if it has them.
    is_partitioned: bool = False  # Whether XLA's partitioner will split this part of the program.
    shardings: Shardings = Shardings()  # noqa: RUF009 (It is immutable.)
    # The results of the transforms along a sharded axis that no exchange can make whole.
    undistributed: frozenset[Any] = frozenset()
    is_exported: bool = False
    has_plain_arrays: bool = True  # False if the arrays lie on a mesh, or have symbolic shapes.

    @property
    def is_gpu(self) -> bool:
        return self.platform == "cuda"

    @functools.cached_property
    def _limits(self) -> tuple[int, ...]:
        return limits_of(self.platform)

    @property
    def device(self) -> Any:
        """A new `Device`. One that JAX's caches kept until exit would be reported as a leak."""
        return native.cpu_module().Device(*self._limits)

    @functools.cached_property
    def no_fusion(self) -> str:
        """Why nothing fuses here; empty if fusion is possible."""
        reasons = {
            self.no_kernels: self.no_kernels,
            "JAXOPS_DISABLE has turned fusion off": not debugging.is_enabled("fusion"),
            "exported functions run unfused": self.is_exported,
            "XLA partitions it": self.is_partitioned,
            "its arrays are not plain ones": not self.has_plain_arrays,
        }
        reason = next((reason for reason, holds in reasons.items() if holds), "")
        if not reason and self.is_gpu and (cause := nvrtc.why_unavailable()):
            return Advised(cause, "Without NVRTC, it cannot fuse with its neighbours.")
        return reason

    def holds_line(self, length: int, is_strided: bool, is_real: bool, dtype: np.dtype) -> bool:
        """Whether a kernel holds a transform of that length whole, as `Device` defines it."""
        if length > (integer_setting("JAXOPS_MAX_LINE", 16) or length):
            return False
        return self.device.holds_fused_line(length, is_strided, is_real, np.finfo(dtype).bits // 8)

    def partitions(self, aval: Any) -> bool:
        """Whether XLA's partitioner will see this array. In a full `shard_map`, it does not."""
        return self.is_partitioned and not aval.sharding.mesh.are_all_axes_manual

    @classmethod
    def of_lowering(
        cls, platform: str, ctx: mlir.LoweringRuleContext, shardings: Shardings
    ) -> Self:
        is_partitioned = is_split_over_devices(ctx)
        is_exported = ctx.module_context.lowering_parameters.for_export
        no_kernels = _why_no_kernels(platform)
        return cls(platform, no_kernels, is_partitioned, shardings, is_exported=is_exported)

    @classmethod
    def of_arguments(cls, platform: str | None, arrays: Sequence[Any]) -> Self:
        placed = [
            x
            for x in arrays
            if not isinstance(x, jax.core.Tracer) and getattr(x, "sharding", None) is not None
        ]
        devices = (x.devices() for x in placed if isinstance(x, jax.Array) and x.committed)
        platform = platform or next((min(d, key=str).platform for d in devices), None)
        platform = platform or jax.default_backend()
        has_gpu = jax.default_backend() == "gpu"
        if platform == "gpu":
            is_amd = has_gpu and "rocm" in jax.devices()[0].client.platform_version
            platform = "rocm" if is_amd else "cuda"
        # A report for a GPU that this machine lacks assumes that the CUDA module is there.
        no_kernels = "" if platform == "cuda" and not has_gpu else _why_no_kernels(platform)
        is_partitioned = jax.sharding.get_abstract_mesh().size > 1 or any(
            x.sharding.num_devices > 1 for x in placed
        )
        return cls(platform, no_kernels, is_partitioned, Shardings.of_arrays(arrays))


def _why_no_kernels(platform: str) -> str:
    if platform not in native.BACKENDS:
        return f"jaxops has no kernels for {platform}"
    backend = native.backend_of(platform)
    return "" if backend.module else f"the {platform.upper()} module is not loaded: {backend.why}"

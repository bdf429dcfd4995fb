"""What the Fourier, cosine and sine primitives share: they resize and transform some axes."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np
from jax import lax

from jaxops._core.arguments import check_size
from jaxops._core.operation import Operation, Result

# Each resized axis costs a loop, of the 16 that kMaxBatchAxes in cuda/device/indexing.cuh allows.
MAX_RESIZED_AXES = 12
_MAX_PLANE_BYTES = 96 << 10  # A larger plane would leave a multiprocessor only one block.
MIN_FUSED_POINTS = 1 << 22  # A smaller array gains too little to repay compiling its kernels.


@dataclasses.dataclass(frozen=True)
class AlongAxes(abc.ABC):
    axes: tuple[int, ...]
    lengths: tuple[int, ...]  # The input is cropped or zero-padded to these.
    out_extents: tuple[int, ...]  # The result is cropped or zero-padded to these.

    label: str = dataclasses.field(kw_only=True)  # The operation's name in error messages.
    # True if `accelerate` put it in place of JAX's own function, and may yet leave it to XLA.
    is_optional: bool = dataclasses.field(default=False, kw_only=True)

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @property
    @abc.abstractmethod
    def is_slow_as_a_gpu_call(self) -> bool:
        """Whether a kernel that is compiled for these lengths beats the plain call on a GPU."""

    @abc.abstractmethod
    def result(self, x: Any) -> Result: ...

    @abc.abstractmethod
    def transposed(self, x: Any) -> Self:
        """Returns the transpose of this transform of `x`."""

    def check_limits(self, name: str, x: Any) -> None:
        sizes = zip(self.axes, self.lengths, self.out_extents, strict=True)
        resized = sum(not x.shape[axis] == length == extent for axis, length, extent in sizes)
        if resized > MAX_RESIZED_AXES:
            raise ValueError(
                f"{name}: at most {MAX_RESIZED_AXES} axes may be cropped, padded or halved, got "
                f"{resized}"
            )
        check_size(name, x.shape)
        check_size(name, self.result(x).shape)

    def resized(self, x: Any, dtype: np.dtype) -> Result:
        extents = dict(zip(self.axes, self.out_extents, strict=True))
        return Result(
            tuple(extents.get(axis, size) for axis, size in enumerate(x.shape)),
            tuple(None if axis in extents else axis for axis in range(x.ndim)),
            dtype,
        )

    def axis_attributes(self) -> dict[str, Any]:
        return {"axes": np.array(self.axes, np.int64), "lengths": np.array(self.lengths, np.int64)}


def resize(x: jax.Array, shape: Sequence[int]) -> jax.Array:
    """Crops or zero-pads each axis at its end."""
    widths = [(0, new - old, 0) for old, new in zip(x.shape, shape, strict=True)]
    return x if x.shape == tuple(shape) else lax.pad(x, np.zeros((), x.dtype), widths)


def _gains_from_fusion(platform: str, x: Any, *, transform: AlongAxes) -> bool:
    """Whether a GPU's fused kernels beat the plain call: by its lengths, or by its small planes."""
    if platform != "cuda" or not all(isinstance(n, int) for n in (x.size, *transform.lengths)):
        return False
    plane_bytes = math.prod(x.shape[sorted(transform.axes)[-2:][0] :]) * x.dtype.itemsize
    has_small_planes = len(transform.axes) > 1 and plane_bytes <= _MAX_PLANE_BYTES
    return x.size >= MIN_FUSED_POINTS and (has_small_planes or transform.is_slow_as_a_gpu_call)


def define_transform(
    name: str,
    xla: Callable[..., jax.Array],
    attributes: Callable[..., dict[str, Any]],
    **options: Any,
) -> Operation:
    """Defines a linear operation whose one parameter, `transform`, is an `AlongAxes`.

    The options are those of `Operation`.
    """

    def shape(x: Any, *, transform: AlongAxes) -> Result:
        transform.check_limits(transform.label, x)
        return transform.result(x)

    def batch(
        operands: Sequence[jax.Array], mapped: Sequence[int], *, transform: AlongAxes, **params: Any
    ) -> tuple[jax.Array, int]:
        axes = tuple(axis + (axis >= mapped[0]) for axis in transform.axes)
        shifted = dataclasses.replace(transform, axes=axes)
        return operation(*operands, transform=shifted, **params), mapped[0]

    def transpose(
        cotangent: jax.Array, x: Any, *, transform: AlongAxes, **params: Any
    ) -> jax.Array:
        return operation(cotangent, transform=transform.transposed(x), **params)

    operation = Operation(
        name,
        label=lambda transform: transform.label,
        shape=shape,
        xla=xla,
        attributes=attributes,
        batch=batch,
        fuses=_gains_from_fusion,
        **options,
    )
    operation.define_linear(transpose)
    return operation


def apply(
    operation: Operation, x: jax.Array, transform: AlongAxes, implementation: Any
) -> jax.Array:
    """Binds the operation, unless an empty axis leaves nothing to transform."""
    if 0 in transform.lengths or any(x.shape[axis] == 0 for axis in transform.axes):
        transform.check_limits(transform.label, x)
        return _zeros(x, transform)
    return operation(x, transform=transform, implementation=implementation)


@functools.partial(jax.jit, static_argnums=1)
def _zeros(x: jax.Array, transform: AlongAxes) -> jax.Array:
    """Returns the zeros of an empty transform, by padding `x` so that its sharding is kept."""
    result = transform.result(x)
    is_complex = np.dtype(result.dtype).kind == "c"
    return resize(x.astype(result.dtype) if is_complex else x.real, result.shape)

"""The one primitive behind every Fourier transform.

It crops or zero-pads its input, transforms it, scales it, and crops or zero-pads the result. That
family holds its own transposes, so a gradient is one more call, with no pass around it.
"""

import dataclasses
import enum
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core import native
from jaxops._core.operation import Result
from jaxops._fourier import xla_fft
from jaxops._fourier.along_axes import AlongAxes, define_transform, resize


class Kind(enum.IntEnum):
    """The kind of a transform. The values are those of FftKind in common/fourier/fft.h."""

    COMPLEX = 0
    REAL_TO_HALF = 1
    HALF_TO_REAL = 2


@dataclasses.dataclass(frozen=True)
class Transform(AlongAxes):
    """A Fourier transform. If it has a half spectrum, that lies along the last of its axes."""

    kind: Kind
    real_output: bool
    inverse: bool  # This sets only the sign of the exponent, and does not scale.
    scale: float
    interior_weight: float = 1.0  # A factor on the half spectrum's bins, but for DC and Nyquist.
    # Keeping subnormal numbers is slow on some CPUs. A convolution needs them, since its spectra
    # can be far smaller than its result.
    keeps_subnormals: bool = False
    label: str = dataclasses.field(default="fft", kw_only=True)

    @property
    def name(self) -> str:
        """NumPy's name for this transform along one axis."""
        names = {Kind.REAL_TO_HALF: "rfft", Kind.HALF_TO_REAL: "irfft"}
        return names.get(self.kind, "ifft" if self.inverse else "fft")

    @property
    def is_slow_as_a_gpu_call(self) -> bool:
        return not all(map(native.cpu_module().has_radices, self.lengths))

    def result(self, x: Any) -> Result:
        real = np.finfo(x.dtype).dtype
        return self.resized(x, real if self.real_output else np.result_type(real, np.complex64))

    def transposed(self, x: Any) -> "Transform":
        """Returns the transpose, which has the same sign: the DFT matrix is symmetric.

        The weight changes, because a half-to-real transform counts each interior bin twice.
        """
        kind, factor = {
            Kind.COMPLEX: (Kind.COMPLEX, 1.0),
            Kind.REAL_TO_HALF: (Kind.HALF_TO_REAL, 0.5),
            Kind.HALF_TO_REAL: (Kind.REAL_TO_HALF, 2.0),
        }[self.kind]
        return dataclasses.replace(
            self,
            kind=kind,
            out_extents=tuple(x.shape[axis] for axis in self.axes),
            real_output=x.dtype.kind != "c",
            interior_weight=self.interior_weight * factor,
        )

    def describe(self, x: Any, device: Any) -> str:
        """Returns the passes that the native code makes on a device of _core/device.py."""
        return native.cpu_module().describe_fft(
            x.shape,
            self.result(x).shape,
            self.axes,
            self.lengths,
            int(self.kind),
            x.dtype.kind != "c",
            self.real_output,
            np.finfo(x.dtype).bits == 64,
            self.inverse,
            self.scale,
            self.interior_weight,
            device,
        )


def _weigh(half: jax.Array, transform: Transform) -> jax.Array:
    if transform.interior_weight == 1:
        return half
    bins = lax.broadcasted_iota(np.int32, half.shape, transform.axes[-1])
    interior = (bins > 0) & (bins < (transform.lengths[-1] + 1) // 2)
    return jnp.where(interior, half * transform.interior_weight, half)


def _xla(x: jax.Array, *, transform: Transform) -> jax.Array:
    where = transform.axes, transform.lengths
    divides_by_size = transform.inverse
    if transform.kind == Kind.COMPLEX:
        y = (xla_fft.ifftn if transform.inverse else xla_fft.fftn)(x, *where)
        y = y.real if transform.real_output else y
    elif transform.kind == Kind.REAL_TO_HALF:
        y = _weigh(xla_fft.rfftn(x, *where), transform)
        y, divides_by_size = y.conj() if transform.inverse else y, False
    else:
        half = _weigh(x if transform.inverse else x.conj(), transform)
        y, divides_by_size = xla_fft.irfftn(half, *where), True
    applied = 1 / math.prod(transform.lengths) if divides_by_size else 1.0
    if transform.scale != applied:
        y = y * (transform.scale / applied)
    return resize(y, transform.result(x).shape)


def _attributes(transform: Transform) -> dict[str, Any]:
    optional = {"keeps_subnormals": True} if transform.keeps_subnormals else {}
    return (
        transform.axis_attributes()
        | optional
        | {
            "kind": np.int64(transform.kind),
            "inverse": transform.inverse,
            "scale": np.float64(transform.scale),
            "interior_weight": np.float64(transform.interior_weight),
        }
    )


fourier = define_transform(
    "fft",
    _xla,
    _attributes,
    if_sharded="for an FFT use jaxops.distributed",
)

"""The primitives that take signals to the half spectra of their windowed frames, and back.

Each primitive is the other's transpose. Neither scales its result, so any scale must be part of the
window. A window has the shape ``[..., point]``, and its leading axes, if any, match the first axes
of the batch.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad

from jaxops._core import native
from jaxops._core.operation import Operation, Result, leading_axes_kept, mapped_axes_to_front
from jaxops._core.sharding import require_unsharded, with_automatic_sharding
from jaxops._fourier.along_axes import MIN_FUSED_POINTS
from jaxops._fourier.fft import Kind, Transform, fourier
from jaxops._signal import frames

# The CPU kernel holds a frame in each vector lane, and longer frames would not stay in its cache.
_MAX_CPU_LENGTH = 1 << 16


@dataclasses.dataclass(frozen=True)
class Framing:
    """How signals are cut into frames, as in common/math/framing.h, and how each is transformed."""

    samples: int
    frames: int
    length: int
    hop: int
    lead: int
    to_spectra: bool
    inverse: bool
    interior_weight: float = 1.0

    @property
    def name(self) -> str:
        return "stft" if self.to_spectra else "istft"

    def transposed(self) -> "Framing":
        weight = self.interior_weight * (0.5 if self.to_spectra else 2)
        return dataclasses.replace(self, to_spectra=not self.to_spectra, interior_weight=weight)

    def transform(self, axis: int) -> Transform:
        """Returns the Fourier transform of frames whose points lie along `axis`."""
        kind = Kind.REAL_TO_HALF if self.to_spectra else Kind.HALF_TO_REAL
        extent = self.length // 2 + 1 if self.to_spectra else self.length
        return Transform(
            (axis,),
            (self.length,),
            (extent,),
            kind,
            not self.to_spectra,
            self.inverse,
            1.0,
            self.interior_weight,
            label=self.name,
        )

    def batch_of(self, x: Any) -> tuple[int, ...]:
        return x.shape[: -1 if self.to_spectra else -2]


def _shape(x: Any, window: Any, *, framing: Framing) -> Result:
    require_unsharded(f"{framing.name}'s window", [window], [window.ndim - 1])
    rank = len(framing.batch_of(x))
    if not framing.to_spectra:
        return leading_axes_kept(x, rank, [framing.samples])._replace(dtype=window.dtype)
    result = leading_axes_kept(x, rank, [framing.length // 2 + 1, framing.frames])
    return result._replace(dtype=np.result_type(x.dtype, np.complex64))


def _over_batch(window: jax.Array, rank: int) -> jax.Array:
    return jnp.expand_dims(window, range(window.ndim - 1, rank - 1))


def _frames_of(x: jax.Array, framing: Framing, implementation: str | None) -> jax.Array:
    """Returns the unwindowed frames of `x`: it cuts signals up, and transforms spectra back."""
    if framing.to_spectra:
        return frames.cut(x, framing.frames, framing.length, framing.hop, framing.lead)
    return fourier(x.mT, transform=framing.transform(x.ndim - 1), implementation=implementation)


def _in_steps(
    x: jax.Array, window: jax.Array, *, framing: Framing, implementation: str | None
) -> jax.Array:
    lines = _frames_of(x, framing, implementation)
    lines *= _over_batch(window, lines.ndim)
    if framing.to_spectra:
        return fourier(lines, transform=framing.transform(x.ndim), implementation=implementation).mT
    return frames.overlap_add(lines, framing.samples, framing.hop, framing.lead)


def _composed(
    platform: str, x: Any, window: Any, *, framing: Framing
) -> Callable[..., jax.Array] | None:
    module, length = native.cpu_module(), framing.length
    size = length * window.dtype.itemsize * (1 + length % 2)
    fits = (
        length <= _MAX_CPU_LENGTH
        if platform == "cpu"
        else size <= module.GPU_FRAME_BYTES and module.has_radices(length)
    )
    if fits and length >= module.MIN_FRAME_LENGTH:
        return None
    return functools.partial(_in_steps, framing=framing, implementation="native")


def gains_from_fusion(platform: str, x: Any, window: Any, *, framing: Framing) -> bool:
    """Whether a GPU should compile a kernel for this length, which beats the one for any length."""
    points = math.prod(framing.batch_of(x)) * framing.frames * framing.length
    return platform == "cuda" and isinstance(points, int) and points >= MIN_FUSED_POINTS


def _attributes(framing: Framing) -> dict[str, Any]:
    return {
        "hop": np.int64(framing.hop),
        "lead": np.int64(framing.lead),
        "inverse": framing.inverse,
        "interior_weight": np.float64(framing.interior_weight),
    }


def apply(
    x: jax.Array, window: jax.Array, *, framing: Framing, implementation: str | None
) -> jax.Array:
    operation = _to_spectra if framing.to_spectra else _to_signals
    return operation(x, window, framing=framing, implementation=implementation)


def _batch(
    operands: Sequence[jax.Array], mapped: Sequence[int | None], **params: Any
) -> tuple[jax.Array, int]:
    x, window = operands
    if mapped[0] is not None and mapped[1] is None and window.ndim == 1:
        return apply(jnp.moveaxis(x, mapped[0], 0), window, **params), 0
    return apply(*mapped_axes_to_front(operands, mapped), **params), 0


def _with_every_window(
    x: jax.Array, window: jax.Array, *, framing: Framing, **params: Any
) -> jax.Array:
    shape = (*framing.batch_of(x), framing.length)
    return apply(
        x, jnp.broadcast_to(_over_batch(window, len(shape)), shape), framing=framing, **params
    )


def _transpose(
    cotangent: jax.Array, x: Any, window: Any, *, framing: Framing, implementation: str | None
) -> list[Any]:
    if ad.is_undefined_primal(x):
        return [
            apply(cotangent, window, framing=framing.transposed(), implementation=implementation),
            None,
        ]

    def pull_back(x: jax.Array, cotangent: jax.Array) -> list[jax.Array]:
        products = _frames_of(x, framing, implementation)
        products *= _frames_of(cotangent, framing.transposed(), implementation)
        return [products.sum(range(window.aval.ndim - 1, products.ndim - 1))]

    return [None, *with_automatic_sharding(pull_back, [window.aval])(x, cotangent)]


def _define(name: str) -> Operation:
    operation = Operation(
        name,
        shape=_shape,
        xla=functools.partial(_in_steps, implementation="xla"),
        attributes=_attributes,
        batch=_batch,
        expand=_with_every_window,
        composed=_composed,
        fuses=gains_from_fusion,
    )
    operation.define_bilinear(_transpose)
    return operation


_to_spectra, _to_signals = _define("stft"), _define("istft")

"""The one primitive behind every cosine and sine transform."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.operation import Result
from jaxops._fourier import xla_fft
from jaxops._fourier.along_axes import AlongAxes, define_transform, resize

Edges = tuple[float, float]  # Edge factors multiply the first and the last point of a line.
TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


@dataclasses.dataclass(frozen=True)
class Dct(AlongAxes):
    """The parameters of a cosine or sine transform.

    The input is cropped or padded, and multiplied by `in_edges`. SciPy's unnormalised transform
    follows. Its result is multiplied by `out_edges` and `scale`, and cropped or padded.
    """

    type: int
    sine: bool
    scale: float
    in_edges: Edges
    out_edges: Edges
    label: str = dataclasses.field(default="dct or dst", kw_only=True)

    @property
    def name(self) -> str:
        return "dst" if self.sine else "dct"

    @property
    def is_slow_as_a_gpu_call(self) -> bool:
        return self.type != 1 and any(length.bit_count() > 1 for length in self.lengths)

    def result(self, x: Any) -> Result:
        return self.resized(x, x.dtype)

    def half_weights(self) -> Edges:
        """Returns the weights of the input's end points, relative to the other points.

        SciPy's definitions count some end points once, and all other points twice.
        """
        if self.type == 3:
            return (1.0, 0.5) if self.sine else (0.5, 1.0)
        return (0.5, 0.5) if self.type == 1 and not self.sine else (1.0, 1.0)

    def transposed(self, x: Any) -> "Dct":
        other = dataclasses.replace(self, type=TRANSPOSED_TYPE[self.type])
        return dataclasses.replace(
            other,
            out_extents=tuple(x.shape[axis] for axis in self.axes),
            in_edges=tuple(np.divide(self.out_edges, other.half_weights()).tolist()),
            out_edges=tuple(np.multiply(self.in_edges, self.half_weights()).tolist()),
        )


def _with_edges(factors: np.ndarray, *edges: Edges) -> np.ndarray:
    for first, last in edges:
        factors[0] *= first
        factors[-1] *= last
    return factors


def _xla_along_last_axis(x: jax.Array, transform: Dct, scale: float) -> jax.Array:
    """Computes y[k] = 2 sum_j x[j] cos(pi (j + a) (k + b) / m), or the same sum of sines.

    The sum is an FFT of length 2 m, with phase factors before and after it.
    """
    n, sine = x.shape[-1], transform.sine
    a, b = {1: (sine, sine), 2: (0.5, sine), 3: (sine, 0.5), 4: (0.5, 0.5)}[transform.type]
    m = n if transform.type != 1 else n + 1 if sine else n - 1
    index = np.arange(n)
    before = np.exp(-1j * np.pi * index * b / m)
    after = 2 * scale * np.exp(-1j * np.pi * a * (index + b) / m) * (1j if sine else 1)
    dtype = np.result_type(x.dtype, np.complex64)
    before = _with_edges(before, transform.in_edges, transform.half_weights()).astype(dtype)
    after = _with_edges(after, transform.out_edges).astype(dtype)
    phased = x.astype(dtype) * jnp.broadcast_to(before, x.shape)
    spectrum = xla_fft.fftn(phased, [x.ndim - 1], [2 * m])[..., :n]
    return (spectrum * jnp.broadcast_to(after, x.shape)).real


def _xla(x: jax.Array, *, transform: Dct) -> jax.Array:
    if x.dtype.kind == "c":
        return jax.lax.complex(_xla(x.real, transform=transform), _xla(x.imag, transform=transform))
    shape = transform.result(x).shape
    lengths = dict(zip(transform.axes, transform.lengths, strict=True))
    x = resize(x, [lengths.get(axis, size) for axis, size in enumerate(x.shape)])
    for axis in transform.axes:
        scale = transform.scale if axis == transform.axes[0] else 1.0
        x = jnp.moveaxis(
            _xla_along_last_axis(jnp.moveaxis(x, axis, -1), transform, scale), -1, axis
        )
    return resize(x, shape)


def _attributes(transform: Dct) -> dict[str, Any]:
    return transform.axis_attributes() | {
        "type": np.int64(transform.type),
        "sine": transform.sine,
        "scale": np.float64(transform.scale),
        "edges": np.array(transform.in_edges + transform.out_edges, np.float64),
    }


trigonometric = define_transform("dct", _xla, _attributes)

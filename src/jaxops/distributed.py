"""Fourier transforms of arrays that are sharded along the transformed axes.

The functions take `jaxops.fft`'s arguments, give NumPy's shapes and values, and never gather the
array: they alternate local transforms with all-to-all exchanges. They also take:

- ``mesh``: the device mesh.
- ``spec``: how the signal is sharded: the input of a forward transform, the result of an inverse.
- ``spectrum_spec``: how the spectrum is sharded; by default as ``spec``. The one that
  `best_spectrum_spec` returns saves the exchanges that bring it back to ``spec``.
"""

from collections.abc import Sequence

import jax
from jax.sharding import AbstractMesh, Mesh, PartitionSpec
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_integers
from jaxops._distributed import transform as _distributed
from jaxops._fourier.fft_arguments import axes_and_lengths, transform_of

__all__ = ["best_spectrum_spec", "fftn", "ifftn", "irfftn", "rfftn"]


def fftn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    mesh: Mesh | AbstractMesh,
    spec: PartitionSpec,
    spectrum_spec: PartitionSpec | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete Fourier transform of a sharded array."""
    return _distributed.run("fftn", x, s, axes, norm, mesh, spec, spectrum_spec, implementation)


def ifftn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    mesh: Mesh | AbstractMesh,
    spec: PartitionSpec,
    spectrum_spec: PartitionSpec | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `fftn`."""
    return _distributed.run("ifftn", x, s, axes, norm, mesh, spec, spectrum_spec, implementation)


def rfftn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    mesh: Mesh | AbstractMesh,
    spec: PartitionSpec,
    spectrum_spec: PartitionSpec | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The half spectrum of a sharded real array."""
    return _distributed.run("rfftn", x, s, axes, norm, mesh, spec, spectrum_spec, implementation)


def irfftn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    mesh: Mesh | AbstractMesh,
    spec: PartitionSpec,
    spectrum_spec: PartitionSpec | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `rfftn`."""
    return _distributed.run("irfftn", x, s, axes, norm, mesh, spec, spectrum_spec, implementation)


def best_spectrum_spec(
    shape: Sequence[int],
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    *,
    mesh: Mesh | AbstractMesh,
    spec: PartitionSpec,
    real: bool = False,
) -> PartitionSpec:
    """The ``spectrum_spec`` that needs the fewest exchanges, there and back.

    Args:
        shape: the signal's shape.
        s: as for the forward transform, as are ``axes``, ``mesh`` and ``spec``.
        real: whether the transform is `rfftn`, whose half spectrum rarely splits evenly.

    Example:
        >>> mesh, slabs = jax.sharding.AbstractMesh((8,), ("x",)), jax.P("x")
        >>> best = jaxops.distributed.best_spectrum_spec
        >>> tuple(best((64, 64, 64), mesh=mesh, spec=slabs, real=True))
        (None, 'x', None)
    """
    name = "distributed.best_spectrum_spec"
    x = jax.ShapeDtypeStruct(as_integers(name, shape, "shape"), "float32")
    axes_and_lengths(name, x.shape, s, axes)  # So that errors name this function.
    transform = transform_of(f"distributed.{'rfftn' if real else 'fftn'}", x.shape, s, axes, None)
    layout = list(
        _distributed.plan_transform(name, transform, x, mesh, ("spec", spec), None)[-1].layout
    )
    # Mesh axes of size 1 split nothing, so they stay where they are.
    for axis, entry in enumerate(spec):
        names = _distributed.mesh_axes_of(entry)
        layout[axis] += tuple(mesh_axis for mesh_axis in names if mesh.shape[mesh_axis] == 1)
    return PartitionSpec(*(names[0] if len(names) == 1 else names or None for names in layout))

"""The functions of `jaxops.distributed`, whose docstring explains their arguments."""

from collections.abc import Sequence

import jax
from jax.sharding import AbstractMesh, Mesh, PartitionSpec
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_integers
from jaxops._distributed.transform import mesh_axes_of, plan_transform, run
from jaxops._fourier.fft_arguments import FFT, IFFT, IRFFT, RFFT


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
    """Returns the discrete Fourier transform of a sharded array."""
    return run("distributed.fftn", FFT, x, s, axes, norm, mesh, spec, spectrum_spec, implementation)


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
    """Returns the inverse of `fftn`."""
    return run(
        "distributed.ifftn", IFFT, x, s, axes, norm, mesh, spec, spectrum_spec, implementation
    )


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
    """Returns the half spectrum of a sharded real array."""
    return run(
        "distributed.rfftn", RFFT, x, s, axes, norm, mesh, spec, spectrum_spec, implementation
    )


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
    """Returns the inverse of `rfftn`."""
    return run(
        "distributed.irfftn", IRFFT, x, s, axes, norm, mesh, spec, spectrum_spec, implementation
    )


def best_spectrum_spec(
    shape: Sequence[int],
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    *,
    mesh: Mesh | AbstractMesh,
    spec: PartitionSpec,
    real: bool = False,
) -> PartitionSpec:
    """Returns the ``spectrum_spec`` with which a transform and its inverse need fewest exchanges.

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
    transform = (RFFT if real else FFT).transform(name, x.shape, s, axes, None)
    _, states = plan_transform(name, transform, x, mesh, ("spec", spec), None)
    layout = list(states[-1].layout)
    # Mesh axes of size 1 split nothing, so they stay where they are.
    for axis, entry in enumerate(spec):
        names = mesh_axes_of(entry)
        layout[axis] += tuple(mesh_axis for mesh_axis in names if mesh.shape[mesh_axis] == 1)
    return PartitionSpec(*(names[0] if len(names) == 1 else names or None for names in layout))

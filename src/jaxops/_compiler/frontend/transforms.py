"""Decides which of a jaxpr's transforms become native, and describes each as jaxops' own."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from jax import lax
from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.decisions import Advised
from jaxops._compiler.frontend.jaxpr_graph import is_nonempty
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.marks import OF_THE_COMPILER
from jaxops._fourier.fft_arguments import FFT, IFFT, IRFFT, RFFT

OWN_TRANSFORMS = ("jaxops_fft", "jaxops_dct")
TRANSFORMS = ("fft", *OWN_TRANSFORMS)
STFTS = ("jaxops_stft", "jaxops_istft")

_LEAVE_IT_OUT = "Leave that argument out, so that it can fuse with its neighbours."
_SHARD_THE_BATCH = "Shard another axis, or use jaxops.distributed."
_SHOW_THE_SHARDING = "Use explicit sharding or shard_map, so that jaxops can tell that it does not."

_FAMILIES = {
    lax.FftType.FFT: FFT,
    lax.FftType.IFFT: IFFT,
    lax.FftType.RFFT: RFFT,
    lax.FftType.IRFFT: IRFFT,
}


def transform_of(eqn: JaxprEqn) -> Any:
    """Returns the Transform or Dct that the equation computes."""
    if eqn.primitive.name in OWN_TRANSFORMS:
        return eqn.params["transform"]
    rank = eqn.invars[0].aval.ndim
    return _xlas_transform(eqn.params["fft_type"], rank, tuple(eqn.params["fft_lengths"]))


@functools.lru_cache(maxsize=1024)
def _xlas_transform(fft_type: lax.FftType, rank: int, lengths: tuple[int, ...]) -> Any:
    return _FAMILIES[fft_type].transform("fft", (0,) * rank, lengths, None, None)


def why_left_alone(eqn: JaxprEqn, target: Target) -> str:
    """Returns why a transform must stay as it was written; nothing if it may be imported."""
    (x,), params = eqn.invars, eqn.params
    if (implementation := params.get("implementation")) not in (None, OF_THE_COMPILER):
        return Advised(f"it asks for implementation={implementation!r}", _LEAVE_IT_OUT)
    if versions.is_placed_elsewhere(eqn.ctx):
        return "it is under compute_on"
    if not (isinstance(x, Var) and is_nonempty(x.aval) and is_nonempty(eqn.outvars[0].aval)):
        return "it may be empty"
    if eqn.primitive.name == "fft":
        if set(params) != {"fft_type", "fft_lengths"} or params["fft_type"] not in _FAMILIES:
            return "jaxops does not know this form of it"
        if any(x.aval.sharding.spec[-len(params["fft_lengths"]) :]):
            return Advised("a transformed axis is sharded", _SHARD_THE_BATCH)
        sizes = [*params["fft_lengths"], x.aval.shape[-1]]
    else:
        transform = params["transform"]
        extents = (x.aval.shape[axis] for axis in transform.axes)
        sizes = [*transform.lengths, *transform.out_extents, *extents]
    is_known = all(isinstance(size, int) for size in sizes)
    return target.no_kernels if is_known else "its length is symbolic"


def why_not_partitioned(
    aval: Any, shapes: Sequence[Sequence[int]], transform: Any, target: Target
) -> str:
    """Returns why a native call might gather a sharded axis where XLA's FFT would not, if it might.

    Args:
        aval: the type of any array on the call's mesh.
        shapes: the shapes of the call's operand and result.
    """
    if not target.partitions(aval):
        return ""
    extents = {*(shape[i] for shape in shapes for i in transform.axes), *transform.lengths}
    lines = math.prod(n for i, n in enumerate(shapes[0]) if i not in transform.axes)
    if not versions.uses_shardy() or not isinstance(lines, int):
        return "XLA cannot partition the native call here"
    is_batch_sharded = any(lines % size == 0 for size in target.sharded_sizes)
    is_safe = is_batch_sharded and not extents & target.sharded_sizes
    if is_safe or aval.sharding.mesh.are_all_axes_explicit:
        return ""
    return Advised("XLA may shard a transformed axis", _SHOW_THE_SHARDING)


def left_alone(eqn: JaxprEqn) -> JaxprEqn:
    """Returns an equation as it runs if it is not imported.

    A native transform that jaxops itself put in place of JAX's function goes back to XLA.
    """
    is_optional = eqn.primitive.name in OWN_TRANSFORMS and eqn.params["transform"].is_optional
    return eqn.replace(params=eqn.params | {"implementation": "xla"}) if is_optional else eqn

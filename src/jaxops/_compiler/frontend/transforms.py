"""Decides which of a jaxpr's transforms become native, and describes each as jaxops' own."""

import functools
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
_NO_EXCHANGE = Advised(
    "no exchange can make its sharded axis whole",
    "Shard another axis, or give the array a second one.",
)
_UNKNOWN_SHARDING = Advised(
    "its sharding is not known",
    "Accelerate the whole jitted function, or state the sharding with `with_sharding_constraint`.",
)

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


def why_left_alone(eqn: Any, target: Target) -> str:
    """Returns why a transform must stay as it was written; nothing if it may be imported."""
    if reason := why_left_as_written(eqn) or target.no_kernels:
        return reason
    x, axes = eqn.invars[0].aval, transform_of(eqn).axes
    if eqn.outvars[0] in target.undistributed or any(x.sharding.spec[axis] for axis in axes):
        return _NO_EXCHANGE
    is_shown = (
        x.sharding.mesh.are_all_axes_explicit and versions.uses_shardy() and isinstance(x.size, int)
    )
    return _UNKNOWN_SHARDING if target.partitions(x) and not is_shown else ""


def why_left_as_written(eqn: JaxprEqn) -> str:
    """Returns those reasons of `why_left_alone` that hold on any device, however it is sharded."""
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
        sizes = [*params["fft_lengths"], x.aval.shape[-1]]
    else:
        transform = params["transform"]
        extents = (x.aval.shape[axis] for axis in transform.axes)
        sizes = [*transform.lengths, *transform.out_extents, *extents]
    is_known = all(isinstance(size, int) for size in sizes)
    return "" if is_known else "its length is symbolic"


def left_alone(eqn: JaxprEqn) -> JaxprEqn:
    """Returns an equation as it runs if it is not imported.

    A native transform that jaxops itself put in place of JAX's function goes back to XLA.
    """
    is_optional = eqn.primitive.name in OWN_TRANSFORMS and eqn.params["transform"].is_optional
    return eqn.replace(params=eqn.params | {"implementation": "xla"}) if is_optional else eqn

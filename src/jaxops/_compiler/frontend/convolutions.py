"""Turns a direct convolution with a large filter into `fftconvolve`."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.decisions import Advised, Decision
from jaxops._compiler.frontend.context import Scope
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._signal.fftconvolve import fftconvolve


class _Costs(NamedTuple):
    """Costs, whose unit is one multiplication of XLA's convolution with one output channel."""

    per_point: int  # The cost of convolving one channel with one filter through FFTs.
    per_call: int
    # XLA's convolution is a matrix product, which runs faster with up to this many output channels.
    width: int


_COSTS = {"cpu": _Costs(24, 1 << 14, 64), "cuda": _Costs(96, 1 << 24, 128)}
# Each pair of channels is convolved apart and then summed, so their results are all in memory.
_MAX_SUMMED_POINTS = 1 << 26
_PARAMETERS = {
    *("window_strides", "padding", "lhs_dilation", "rhs_dilation", "dimension_numbers"),
    *("feature_group_count", "batch_group_count", "precision", "preferred_element_type"),
    "out_sharding",
}
_ADVICE = (
    "Pass large_convolutions=True, or --large-convolutions, if an FFT's rounding will do.",
    "its filter is so large that FFTs would be faster",
)
_OWN_OPERATIONS = {"jaxops_convolve": "fftconvolve", "jaxops_stft": "stft", "jaxops_istft": "istft"}


def convolve_by_fft(scope: Scope, target: Target) -> None:
    for eqn in scope.graph.equations():
        x, traceback = eqn.invars[0].aval if eqn.invars else None, eqn.source_info.traceback
        if name := _OWN_OPERATIONS.get(eqn.primitive.name):
            action = eqn.params["implementation"] or "native"
            scope.decisions.append(Decision(traceback, name, x, action, "as written"))
        if eqn.primitive.name != "conv_general_dilated":
            continue
        reason = _why_not(eqn) or target.no_kernels or _why_no_gain(eqn, target)
        is_trivial = bool(reason)
        if not reason and not scope.context.large_convolutions:
            reason = Advised("its filter is large: large_convolutions=True would pay", *_ADVICE)
        action = "xla" if reason else "native"
        if not reason:
            by_fft = functools.partial(_by_fft, dtype=eqn.outvars[0].aval.dtype, **eqn.params)
            scope.graph.replace_by_call(eqn, by_fft, eqn.invars)
            reason = "its filter is large, so it becomes fftconvolve"
        scope.decisions.append(Decision(traceback, "convolution", x, action, reason, is_trivial))


def _why_not(eqn: JaxprEqn) -> str:
    avals = [x.aval for x in (*eqn.invars, *eqn.outvars)]
    if not set(eqn.params) <= _PARAMETERS:
        return "jaxops does not know this form of it"
    if versions.is_placed_elsewhere(eqn.ctx):
        return "it is under compute_on"
    if not all(jnp.issubdtype(x.dtype, jnp.inexact) and x.dtype.itemsize > 1 for x in avals):
        return "an FFT would not keep its dtype exact"
    if not all(isinstance(x.size, int) and x.size and x.ndim > 2 for x in avals):
        return "it is empty, or its shape is symbolic"
    if any(any(x.sharding.spec) for x in avals):
        return "it is sharded"
    return ""


def _why_no_gain(eqn: JaxprEqn, target: Target) -> str:
    if target.partitions(eqn.outvars[0].aval):
        return "XLA may shard it"
    params, costs = eqn.params, _COSTS[target.platform]
    _, filter_axes, result_axes = params["dimension_numbers"]
    filters, inputs, *taps = (eqn.invars[1].aval.shape[axis] for axis in filter_axes)
    batch, _, *outputs = (eqn.outvars[0].aval.shape[axis] for axis in result_axes)
    spans = zip(outputs, params["window_strides"], taps, params["rhs_dilation"], strict=True)
    points = math.prod((n - 1) * stride + (m - 1) * gap + 1 for n, stride, m, gap in spans)
    pairs = batch * filters * inputs
    width = min(
        filters // params["feature_group_count"] // params["batch_group_count"], costs.width
    )
    direct = (
        pairs * math.prod(outputs) * math.prod(taps) / math.prod(params["lhs_dilation"]) / width
    )
    if direct < pairs * points * costs.per_point + costs.per_call:
        return "its filter is too small for an FFT to pay"
    if inputs > 1 and pairs * points > _MAX_SUMMED_POINTS:
        return "by FFT, its many channels would take too much memory"
    return ""


def _by_fft(signal: jax.Array, taps: jax.Array, *, dtype: np.dtype, **params: Any) -> jax.Array:
    signal_axes, filter_axes, result_axes = params["dimension_numbers"]
    working = jnp.promote_types(dtype, np.float32)
    signal = signal.transpose(signal_axes).astype(working)
    taps = taps.transpose(filter_axes).astype(working)

    def padded(x: jax.Array, edges: Any, dilation: Any) -> jax.Array:
        widths = [(*edge, gap - 1) for edge, gap in zip(edges, dilation, strict=True)]
        return lax.pad(x, np.zeros((), working), [(0, 0, 0), (0, 0, 0), *widths])

    signal = padded(signal, params["padding"], params["lhs_dilation"])
    taps = padded(taps, [(0, 0)] * (taps.ndim - 2), params["rhs_dilation"])

    # The signal and the taps both get the axes (batch, group, output channel, input channel, ...).
    groups, inputs = params["feature_group_count"] * params["batch_group_count"], taps.shape[1]
    if params["batch_group_count"] > 1:
        signal = signal.reshape(groups, -1, 1, inputs, *signal.shape[2:]).swapaxes(0, 1)
    else:
        signal = signal.reshape(-1, groups, 1, inputs, *signal.shape[2:])
    taps = taps.reshape(1, groups, -1, inputs, *taps.shape[2:])
    axes = tuple(range(4, taps.ndim))
    # XLA's convolution is a correlation.
    result = fftconvolve(signal, jnp.flip(taps, axes), "valid", axes).sum(3)
    result = lax.slice(
        result, (0,) * result.ndim, result.shape, (1, 1, 1, *params["window_strides"])
    )
    result = result.reshape(result.shape[0], -1, *result.shape[3:])
    return result.transpose(np.argsort(result_axes).tolist()).astype(dtype)

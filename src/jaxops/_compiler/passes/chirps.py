"""Writes a transform along one axis as a convolution with a chirp, by Bluestein's method.

With c(t) = exp(-pi i t^2 / n), bin k is c(k) times the sum of x[j] c(j) conj(c(k - j)). For `a`
inputs and `b` outputs, any length from a + b - 1 on can compute that. It serves two kinds of line:
a long one whose length has no split, and one that is mostly padding and mostly cropped away. The
kernels have chirps of their own for all other lengths.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import applied, cast, selected_along, table_along, uniform
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Fourier, Node
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.transforms import along, inputs_of, kind_along, kind_of, transformed
from jaxops._compiler.schedule import factoring
from jaxops._compiler.schedule.splitting import order_of_axes
from jaxops._compiler.target import Target
from jaxops._fourier.fft import Kind, Transform

# A chirp replaces a transform that could run as it is only for at most this share of the work.
_MAX_SHARE_OF_WORK = 0.6


def decompose_chirps(graph: Graph) -> Graph:
    chosen: dict[Node, list[int]] = {
        x: [axis for axis in x.before if _is_wanted(x, axis, graph.target)]
        for x in graph.transforms
        if kind_of(x) is not None
    }

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        if not (isinstance(node, Fourier) and chosen.get(old)):
            return node
        x, axes = node.operands[0], order_of_axes(node, graph.target)
        for is_chosen, some in itertools.groupby(axes, chosen[old].__contains__):
            for part in ([axis] for axis in some) if is_chosen else [list(some)]:
                x = along(node, x, part, is_last=axes[-1] in part)
                x = _by_chirp(x) if is_chosen else x
        return x

    return rebuild(graph, visit) if any(chosen.values()) else graph


def _windows(node: Fourier, axis: int) -> tuple[int, range, range]:
    """Returns the length, the inputs that are not padding, and the outputs that are kept."""
    length = node.transform.lengths[node.transform.axes.index(axis)]
    return length, inputs_of(node, axis, length), runs.window(node.after[axis], length)


def _is_wanted(node: Fourier, axis: int, target: Target) -> bool:
    (x,), (length, inputs, outputs) = node.operands, _windows(node, axis)
    is_long = axis in factoring.axes_to_split(node.transform, x, target)
    if is_long and not factoring.row_lengths(length, x.dtype, target):
        return True
    padded = factoring.fast_length(len(inputs) + len(outputs) - 1)
    work = factoring.work_of(length, kind_along(node.transform, axis) != Kind.COMPLEX)
    is_held = target.holds_line(padded, factoring.is_strided(x, axis), False, x.dtype)
    return is_held and 2 * factoring.work_of(padded) <= _MAX_SHARE_OF_WORK * work


def _by_chirp(node: Fourier) -> Node:
    transform, (x,), (axis,) = node.transform, node.operands, node.transform.axes
    length, inputs, outputs = _windows(node, axis)
    padded = factoring.fast_length(len(inputs) + len(outputs) - 1)
    dtype = np.result_type(node.dtype, np.complex64)

    def chirp(indices: Sequence[int] | np.ndarray) -> np.ndarray:
        half_turns = (np.asarray(indices, np.int64) ** 2 + length) % (2 * length) - length
        return np.exp((1j if transform.inverse else -1j) * np.pi * half_turns / length)

    def times(z: Node, factors: np.ndarray) -> Node:
        return applied(lax.mul_p, z, table_along(axis, factors.astype(dtype), z.shape))

    def is_end(bins: range) -> np.ndarray:
        return 2 * np.asarray(bins) % length == 0

    def with_real_ends(z: Node, bins: range) -> Node:
        real = np.finfo(dtype).dtype
        re, im = (applied(part, z, dtype=real) for part in (lax.real_p, lax.imag_p))
        cases = table_along(axis, is_end(bins), z.shape), im, uniform(z.shape, real, 0)
        return applied(lax.complex_p, re, applied(lax.select_n_p, *cases), dtype=dtype)

    def fourier(z: Node, extent: int, inverse: bool) -> Node:
        bare = Transform((axis,), (padded,), (extent,), Kind.COMPLEX, False, inverse, 1.0)
        return transformed(z, bare, node.eqn)

    line = runs.composed(runs.wrapped(inputs, length), _extended(node.before[axis], length))
    z, before, after = cast(selected_along(x, axis, line), dtype), chirp(inputs), chirp(outputs)
    if transform.kind == Kind.HALF_TO_REAL:
        z = with_real_ends(z, inputs)
        before *= np.where(is_end(inputs), 1, 2 * transform.interior_weight)
    elif transform.kind == Kind.REAL_TO_HALF:
        after *= np.where(is_end(outputs), 1, transform.interior_weight)
    lags = (np.arange(padded) + len(inputs) - 1) % padded - len(inputs) + 1
    response = np.fft.fft(chirp(lags + outputs.start - inputs.start).conj()) / padded
    z = fourier(times(fourier(times(z, before), padded, False), response), len(outputs), True)
    z = times(z, after * transform.scale)
    z = with_real_ends(z, outputs) if transform.kind == Kind.REAL_TO_HALF else z
    z = applied(lax.real_p, z, dtype=node.dtype) if transform.real_output else z
    return selected_along(z, axis, runs.composed(node.after[axis], runs.unwrapped(outputs, length)))


def _extended(line: runs.Runs, length: int) -> runs.Runs:
    """Pads the line of a half spectrum to the whole length."""
    return runs.joined([*line, runs.Run(length - runs.size_of(line), None)])

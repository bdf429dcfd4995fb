"""Labels an equation's axes, as `einsum` does, to say how shardings pass through it."""

import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import elementwise
from jaxops._compiler.frontend.transforms import TRANSFORMS, transform_of
from jaxops._compiler.sharding.meshes import rank_of
from jaxops._core.operation import OPERATIONS

# An annotation computes nothing. It says how its operand is sharded, or where that varies.
ANNOTATIONS = ("sharding_constraint", "reshard", "mesh_cast", "pvary")
ELEMENTWISE = {
    *elementwise.NAMES,
    *ANNOTATIONS,
    *("acosh", "bessel_i0e", "bessel_i1e", "clz", "igamma", "igammac", "log2", "name", "nextafter"),
    *("polygamma", "population_count", "regularized_incomplete_beta", "zeta", "jaxops_direction"),
    *("shift_left", "shift_right_arithmetic", "shift_right_logical"),
}
_COMBINERS = {
    **{"reduce_sum": "add", "reduce_max": "max", "reduce_min": "min"},
    **{"reduce_or": "max", "reduce_and": "min", "reduce_prod": "", "argmax": "", "argmin": ""},
}
_OF_MATRICES = (
    *("cholesky", "eig", "eigh", "geqrf", "householder_product", "lu", "qr", "svd"),
    "triangular_solve",
)


class Labels(NamedTuple):
    """Axes with one label are split alike. An axis without a label must be whole on each device.

    A label that no result has is reduced, by `combiner`.
    """

    operands: Sequence[Sequence[Any]]
    results: Sequence[Sequence[Any]]
    # A sharding passes along these labels, but a device would need the data of other devices.
    whole: Collection[Any] = ()
    combiner: str = ""

    @property
    def of_arrays(self) -> list[Sequence[Any]]:
        return [*self.operands, *self.results]


def labels_of(eqn: JaxprEqn) -> Labels | None:
    name = eqn.primitive.name
    shapes = (getattr(x.aval, "shape", [None]) for x in (*eqn.invars, *eqn.outvars))
    if not all(isinstance(size, int) for shape in shapes for size in shape):
        return None
    if name in ELEMENTWISE:
        shape = _shape(eqn.outvars[0])
        return _aligned(eqn, lambda x, i: _shape(x)[i] == shape[i])
    if is_collective(eqn) and len(set(map(rank_of, (*eqn.invars, *eqn.outvars)))) == 1:
        return _aligned(eqn)
    if name in TRANSFORMS:
        return _aligned(eqn, whole=transform_of(eqn).axes)
    if eqn.primitive in OPERATIONS:
        return _own(eqn)
    return _RULES[name](eqn) if name in _RULES else None


def is_collective(eqn: JaxprEqn) -> bool:
    """Whether it is one of JAX's operations on the manual axes of a `shard_map` around it."""
    is_named = not {"axis_name", "axis_index_groups"}.isdisjoint(eqn.params)
    return is_named or eqn.primitive.name == "psum_invariant"


def _shape(x: Any) -> tuple[int, ...]:
    return x.aval.shape


def _aligned(
    eqn: JaxprEqn,
    has_label: Callable[[Any, int], bool] = lambda x, i: True,
    whole: Collection[int] = (),
) -> Labels:
    """Labels each axis by its position."""
    operands, results = (
        [[i if has_label(x, i) else None for i in range(rank_of(x))] for x in atoms]
        for atoms in (eqn.invars, eqn.outvars)
    )
    return Labels(operands, results, whole)


def _leading(eqn: JaxprEqn, count: int) -> Labels:
    return _aligned(eqn, lambda x, i: i < count)


def _acting_on(eqn: JaxprEqn, flags: Any) -> Labels:
    return _aligned(eqn, whole=[axis for axis, flag in enumerate(flags) if flag])


def _resized(eqn: JaxprEqn, position: int = -1) -> Labels:
    """The equation acts on the axes along which its first operand differs from that array."""
    other = (*eqn.invars, *eqn.outvars)[position]
    return _acting_on(eqn, map(operator.ne, _shape(eqn.invars[0]), _shape(other)))


def _without(count: int, dropped: Collection[int]) -> list[int]:
    return [axis for axis in range(count) if axis not in dropped]


def _broadcast(eqn: JaxprEqn) -> Labels:
    shape = _shape(eqn.outvars[0])
    pairs = zip(eqn.params["broadcast_dimensions"], _shape(eqn.invars[0]), strict=True)
    return Labels([[int(j) if shape[j] == n else None for j, n in pairs]], [range(len(shape))])


def _reshape(eqn: JaxprEqn) -> Labels | None:
    """An axis is split like the other array's axis that has as many elements in front of it."""
    if eqn.params.get("dimensions") is not None and eqn.primitive is lax.reshape_p:
        return None
    old, new = (
        [math.prod(shape[:i]) if n > 1 else None for i, n in enumerate(shape)]
        for shape in map(_shape, (*eqn.invars, *eqn.outvars))
    )
    return Labels(
        [[x if x in new else None for x in old]], [[x if x in old else None for x in new]]
    )


def _reduction(eqn: JaxprEqn) -> Labels:
    rank, axes, combiner = (
        rank_of(eqn.invars[0]),
        eqn.params["axes"],
        _COMBINERS[eqn.primitive.name],
    )
    return Labels([range(rank)], [_without(rank, axes)], () if combiner else axes, combiner)


def _stacking(eqn: JaxprEqn) -> Labels:
    rank = max(map(rank_of, (eqn.invars[0], eqn.outvars[0])))
    part = _without(rank, [eqn.params["axis"]])
    stack = [axis if axis in part else None for axis in range(rank)]
    operands, results = (
        [stack if rank_of(x) == rank else part for x in xs] for xs in (eqn.invars, eqn.outvars)
    )
    return Labels(operands, results)


def _product(eqn: JaxprEqn) -> Labels:
    (left_sums, right_sums), (left_batch, right_batch) = eqn.params["dimension_numbers"]
    rank, other_rank = map(rank_of, eqn.invars)
    shared = dict(zip((*right_sums, *right_batch), (*left_sums, *left_batch), strict=True))
    right = [shared.get(axis, rank + axis) for axis in range(other_rank)]
    result = [*left_batch, *_without(rank, right), *(label for label in right if label >= rank)]
    return Labels([range(rank), right], [result], combiner="add")


def _convolution(eqn: JaxprEqn) -> Labels:
    """A spec lists an array's two axes of batch or features, and then its spatial ones."""
    spatial = range(rank_of(eqn.invars[0]) - 2)
    roles = (
        ("batch", "in", *spatial),
        ("out", "in", *[None] * len(spatial)),
        ("batch", "out", *spatial),
    )
    x, taps, y = (
        [own[spec.index(axis)] for axis in range(len(spec))]
        for spec, own in zip(eqn.params["dimension_numbers"], roles, strict=True)
    )
    whole: list[Any] = [*spatial, *("in", "out") * (eqn.params["feature_group_count"] > 1)]
    whole += ("batch", "out") * (eqn.params["batch_group_count"] > 1)
    return Labels([x, taps], [y], whole, "add")


def _indexed(
    eqn: JaxprEqn,
    values: Any,
    windows: Sequence[int],
    dropped: Sequence[int],
    named: Sequence[int],
    paired: Sequence[int],
) -> tuple[list[Any], list[Any]]:
    """Returns the labels of the indices and the values of a gather or a scatter.

    The axes of the array that it indexes are labelled by their positions.

    Args:
        windows: the values' axes within a window.
        dropped: the array's axes that a window lacks.
        named: the array's axes along which the indices say where a window starts.
        paired: the indices' axes that are batch axes of the array too.
    """
    shape, batch = _shape(eqn.invars[0]), eqn.params["dimension_numbers"].operand_batching_dims
    shared = dict(zip(paired, batch, strict=True))
    indices = [shared.get(i, len(shape) + i) for i in range(rank_of(eqn.invars[1]) - 1)]
    pairs = zip(windows, _without(len(shape), (*dropped, *batch)), strict=True)
    within = {j: i if _shape(values)[j] == shape[i] and i not in named else None for j, i in pairs}
    others = iter(indices)
    return [*indices, None], [
        within[j] if j in within else next(others) for j in range(rank_of(values))
    ]


def _gather(eqn: JaxprEqn) -> Labels:
    numbers = eqn.params["dimension_numbers"]
    axes = numbers.offset_dims, numbers.collapsed_slice_dims, numbers.start_index_map
    indices, values = _indexed(eqn, eqn.outvars[0], *axes, numbers.start_indices_batching_dims)
    return Labels(
        [[i if i in values else None for i in range(rank_of(eqn.invars[0]))], indices], [values]
    )


def _scatter(eqn: JaxprEqn) -> Labels:
    """A device can write the single points that lie in its shard, and drop the others."""
    numbers, rank = eqn.params["dimension_numbers"], rank_of(eqn.invars[0])
    named = numbers.scatter_dims_to_operand_dims
    axes = numbers.update_window_dims, numbers.inserted_window_dims, named
    indices, values = _indexed(eqn, eqn.invars[2], *axes, numbers.scatter_indices_batching_dims)
    drops = eqn.params["mode"] != lax.GatherScatterMode.CLIP
    points = [i for i in named if drops and i in numbers.inserted_window_dims]
    whole, adds = _without(rank, (*values, *points)), eqn.primitive is lax.scatter_add_p
    whole += [] if adds else [label for label in indices[:-1] if label >= rank]
    return Labels([range(rank), indices, values], [range(rank)], whole, "add")


def _barrier(eqn: JaxprEqn) -> Labels:
    labels = [[(i, axis) for axis in range(rank_of(x))] for i, x in enumerate(eqn.invars)]
    return Labels(labels, labels)


def _windows(eqn: JaxprEqn) -> Labels:
    names = "window_dimensions", "window_strides", "base_dilation", "padding"
    settings = zip(*(eqn.params[name] for name in names), strict=True)
    return _acting_on(eqn, ((*sizes, *padding) != (1, 1, 1, 0, 0) for *sizes, padding in settings))


def _own(eqn: JaxprEqn) -> Labels:
    """Reads the shape rule of one of jaxops' operations, whose operands may be broadcast."""
    results = OPERATIONS[eqn.primitive].results(*(x.aval for x in eqn.invars), **eqn.params)
    sizes = dict(zip(results[0].sources, results[0].shape, strict=True))
    sizes |= {axis: max(_shape(x)[axis] for x in eqn.invars) for axis in results[0].summed}
    operands = [
        [i if sizes.get(i) == n else None for i, n in enumerate(_shape(x))] for x in eqn.invars
    ]
    # The last axis of an operand of lower rank is no batch axis, as in the bounds of a band.
    for labels in operands[1:]:
        if 0 < len(labels) < len(operands[0]):
            labels[-1] = None
    return Labels(operands, [result.sources for result in results], combiner="add")


def _along(parameter: str) -> Callable[[JaxprEqn], Labels]:
    return lambda eqn: _aligned(eqn, whole=[eqn.params[parameter]])


_RULES: dict[str, Callable[[Any], Labels | None]] = {
    "broadcast_in_dim": _broadcast,
    "transpose": lambda eqn: Labels([range(rank_of(eqn.invars[0]))], [eqn.params["permutation"]]),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **dict.fromkeys(("iota", "empty"), _aligned),
    **dict.fromkeys(("slice", "dynamic_slice"), _resized),
    "dynamic_update_slice": lambda eqn: _resized(eqn, 1),
    "pad": lambda eqn: _acting_on(eqn, map(any, eqn.params["padding_config"])),
    "rev": lambda eqn: _aligned(eqn, whole=eqn.params["dimensions"]),
    "tile": lambda eqn: (
        _resized(eqn) if rank_of(eqn.invars[0]) == rank_of(eqn.outvars[0]) else None
    ),
    **dict.fromkeys(("concatenate", "sort"), _along("dimension")),
    **dict.fromkeys(
        ("split", "cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"), _along("axis")
    ),
    **dict.fromkeys(("stack", "unstack"), _stacking),
    **dict.fromkeys(_COMBINERS, _reduction),
    **dict.fromkeys(("reduce_window_sum", "reduce_window_max", "reduce_window_min"), _windows),
    "dot_general": _product,
    "conv_general_dilated": _convolution,
    "gather": _gather,
    **dict.fromkeys(
        ("scatter", "scatter-add", "scatter-mul", "scatter-min", "scatter-max"), _scatter
    ),
    "optimization_barrier": _barrier,
    **dict.fromkeys(_OF_MATRICES, lambda eqn: _leading(eqn, rank_of(eqn.invars[0]) - 2)),
    **dict.fromkeys(
        ("tridiagonal_solve", "lu_pivots_to_permutation", "random_wrap"),
        lambda eqn: _leading(eqn, rank_of(eqn.invars[0]) - 1),
    ),
    **dict.fromkeys(
        ("random_bits", "random_seed", "random_split", "random_fold_in", "random_unwrap"),
        lambda eqn: _leading(eqn, rank_of(eqn.invars[0])),
    ),
    "bitcast_convert_type": lambda eqn: _leading(
        eqn, min(map(rank_of, (*eqn.invars, *eqn.outvars)))
    ),
    "top_k": _along("axis"),
}

"""Plans the exchanges of a transform along sharded axes, and of a mere change of layout."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn

from jaxops._compiler.frontend.context import Scope
from jaxops._compiler.frontend.transforms import transform_of, why_left_as_written
from jaxops._compiler.sharding.meshes import Grid, names_in
from jaxops._distributed.planner import plan
from jaxops._distributed.problem import Layout, Problem, State
from jaxops._distributed.running import order_of
from jaxops._fourier.dct import Dct
from jaxops._fourier.fft import Kind, fourier

_REAL_TO_COMPLEX = (("float32", "complex64"), ("float64", "complex128"))


class Plan(NamedTuple):
    problem: Problem
    states: tuple[State, ...]

    @property
    def layout(self) -> Layout:
        return self.states[-1].layout


def planned(
    grid: Grid,
    shapes: Sequence[Sequence[int]],
    start: Layout,
    goal: Layout | None,
    transform: Any = None,
) -> Plan | None:
    """`shapes` are the operand's and the result's. Without a goal, the result must split evenly."""
    if goal is not None and names_in(goal) != names_in(start):
        return None
    before = grid.padded_shape(shapes[0], start)
    own, order = (transform.axes, order_of(transform)) if transform else ((), (None, None))
    kept = tuple(n if i in own else before[i] for i, n in enumerate(shapes[1]))
    after = kept if goal is None else grid.padded_shape(shapes[1], goal)
    # An axis whose padding changes must be whole at some point, as if it were transformed.
    axes = (*own, *(i for i in range(len(start)) if i not in own and before[i] != after[i]))
    problem = Problem(tuple(grid.sizes.items()), before, after, axes, *order, start, goal)
    states = plan(problem)
    return Plan(problem, states) if states else None


def best_plan(grid: Grid, eqn: Any, start: Layout, nominal: Layout) -> Plan | None:
    """Returns the plan that exchanges least. Of equals, it prefers one that ends as nominal."""
    transform, (old, new) = transform_of(eqn), (x.aval.shape for x in (*eqn.invars, *eqn.outvars))
    shards = grid.shards(tuple(names_in(start)))
    # A half spectrum seldom splits evenly, so it may also stay where it lands with padding.
    padded = [n + -n % shards if i in transform.axes else n for i, n in enumerate(new)]
    free = (planned(grid, (old, shape), start, None, transform) for shape in (new, padded))
    goals = dict.fromkeys([nominal, *(x.layout for x in free if x)])
    plans = filter(None, (planned(grid, (old, new), start, goal, transform) for goal in goals))
    spectrum = min(old, new, key=math.prod)

    def cost(found: Plan) -> int:
        """Padding takes memory and the transforms' time too, so sizes are squared. An exchange
        counts for each pair of axes that it moves between, since kernels can pack only one."""
        return sum(
            math.prod(grid.padded_shape(spectrum, new.layout)) ** 2
            * (sum(map(operator.ne, old.layout, new.layout)) - 1)
            for old, new in itertools.pairwise(found.states)
        )

    return min(plans, key=cost, default=None)


def with_neighbours(eqn: JaxprEqn, scope: Scope) -> JaxprEqn:
    """Returns an FFT that has absorbed the padding before it, and the crop or real part after it.

    Those steps act on axes that are whole only between the exchanges, and they shrink what is sent.
    """
    transform, graph, x, y = transform_of(eqn), scope.graph, eqn.invars[0], eqn.outvars[0]
    if isinstance(transform, Dct):
        return _with_earlier_cosines(eqn, scope)
    while (before := graph.producer(x)) and _only_widens(before, transform, scope):
        x = before.invars[0]
    while len(users := graph.users(y)) == 1 and not graph.is_result(y):
        is_real = users[0].primitive.name == "real" and transform.kind == Kind.COMPLEX
        if not (is_real or _crops(users[0], transform.axes)):
            break
        (y,) = users[0].outvars
    if (x, y) == (*eqn.invars, *eqn.outvars):
        return eqn
    result: Any = y.aval
    transform = dataclasses.replace(
        transform,
        out_extents=tuple(result.shape[axis] for axis in transform.axes),
        real_output=result.dtype.kind != "c",
        is_optional=eqn.primitive is not fourier.primitive,
    )
    params = {"transform": transform, "implementation": None}
    return eqn.replace(primitive=fourier.primitive, invars=[x], outvars=[y], params=params)


def _with_earlier_cosines(eqn: JaxprEqn, scope: Scope) -> JaxprEqn:
    """Joins the transforms of one or two axes in which `jax.scipy.fft.dctn` takes more."""
    x: Any = eqn.invars[0]
    before, own = scope.graph.producer(x), transform_of(eqn)
    if (
        not before
        or before.primitive is not eqn.primitive
        or not scope.graph.is_used_only_by(x, [eqn])
    ):
        return eqn
    first = _with_earlier_cosines(before, scope)
    other, parts = transform_of(first), ("axes", "lengths", "out_extents")
    alike = dataclasses.replace(
        other, scale=own.scale, **{name: getattr(own, name) for name in parts}
    )
    if why_left_as_written(before) or alike != own or set(own.axes) & set(other.axes):
        return eqn
    joined = {name: getattr(other, name) + getattr(own, name) for name in parts}
    transform = dataclasses.replace(own, scale=own.scale * other.scale, **joined)
    return eqn.replace(invars=first.invars, params=eqn.params | {"transform": transform})


def _only_widens(eqn: Any, transform: Any, scope: Scope) -> bool:
    """Whether it pads the transformed axes with zeros at their ends, or makes real data complex."""
    if eqn.primitive.name == "convert_element_type":
        old, new = eqn.invars[0].aval.dtype, eqn.outvars[0].aval.dtype
        return transform.kind == Kind.COMPLEX and (old.name, new.name) in _REAL_TO_COMPLEX
    if eqn.primitive.name != "pad" or scope.constants.exact(eqn.invars[1]) != 0:
        return False
    widths = enumerate(eqn.params["padding_config"])
    is_empty = eqn.invars[0].aval.size == 0
    return not is_empty and all(
        low == gap == 0 <= high and (i in transform.axes or not high)
        for i, (low, high, gap) in widths
    )


def _crops(eqn: Any, axes: Sequence[int]) -> bool:
    if eqn.primitive.name != "slice" or any(eqn.params["start_indices"]):
        return False
    sizes = enumerate(zip(eqn.invars[0].aval.shape, eqn.outvars[0].aval.shape, strict=True))
    is_dense = set(eqn.params["strides"] or [1]) == {1}
    return is_dense and all(new == old or (i in axes and new) for i, (old, new) in sizes)

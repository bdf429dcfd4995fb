"""Decides which equations each device runs on its shards, and in which layouts.

An array has its nominal layout, unless it comes from a distributed transform. It then stays where
the last exchange has left it, and so does what is computed from it. An equation that would need the
data of other devices, or whose sharding is not known, is left to XLA.
"""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.frontend.clustering import is_pinned
from jaxops._compiler.frontend.jaxpr_graph import is_pure_array_operation
from jaxops._compiler.frontend.transforms import TRANSFORMS, transform_of, why_left_as_written
from jaxops._compiler.sharding import control, distributing, shards, steps
from jaxops._compiler.sharding.labels import ANNOTATIONS, ELEMENTWISE, is_collective
from jaxops._compiler.sharding.meshes import is_coarser, names_in, replicated
from jaxops._compiler.sharding.origins import Origin, Value
from jaxops._compiler.sharding.propagation import Propagation
from jaxops._compiler.sharding.steps import Step
from jaxops._distributed.problem import Layout

# A cheap primitive is computed again for each layout in which its result is read.
_CHEAP = {
    *ELEMENTWISE,
    *("iota", "broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "pad", "rev"),
    *("concatenate", "stack", "dynamic_update_slice", "scatter"),
}


class Placement:
    """`inputs` describes the program's inputs. `known` keeps the placements of all bodies."""

    def __init__(
        self, nominal: Propagation, inputs: Sequence[Value], known: dict[Any, "Placement"]
    ) -> None:
        self.nominal, self.program, self._known = nominal, nominal.program, known
        self._grid, jaxpr = self.program.grid, self.program.jaxpr
        self.equations = self._with_whole_transforms()
        self.steps: dict[JaxprEqn, Step] = {}  # XLA partitions the equations that have no step.
        # A deferred equation, such as a wavenumber's, runs in each layout that its readers need.
        self.deferred: set[JaxprEqn] = set()
        self.undistributed: set[Var] = set()  # The results of the transforms that have no plan.
        self._flexible: set[Var] = set()
        self._layouts = dict(nominal.layouts)
        self._largest = max((_size(x) for x in self.program.variables), default=0)
        self._values = dict(zip(jaxpr.invars, inputs, strict=True))
        self._values |= {x: Value(replicated(x), Origin.UNSHARDED) for x in jaxpr.constvars}
        for x, value in self._values.items():
            if value.origin == Origin.UNSHARDED:
                self._settle(x, value.origin)
                self._values[x] = value._replace(layout=self._layouts[x])
                self._flexible.add(x)
        for eqn in self.equations:
            self._place(eqn)

    @property
    def origin(self) -> JaxprEqn:
        """An equation whose source line stands for the whole program."""
        return self.equations[-1]

    @property
    def is_local(self) -> bool:
        return len(self.steps) == len(self.equations)

    def inside(self, nominal: Propagation, inputs: Sequence[Value]) -> "Placement":
        if (key := (nominal, tuple(inputs))) not in self._known:
            self._known[key] = Placement(nominal, inputs, self._known)
        return self._known[key]

    def layout_of(self, x: Any) -> Layout:
        """Returns the nominal layout, which is the one in which XLA's equations see the array."""
        return self._layouts[x] if isinstance(x, Var) else replicated(x)

    def value_of(self, x: Any) -> Value:
        return self._values[x] if isinstance(x, Var) else Value(replicated(x), Origin.UNSHARDED)

    def has_landed(self, x: Any) -> bool:
        return not is_coarser(self.value_of(x).layout, self.layout_of(x))

    def step_giving(self, eqn: JaxprEqn, layout: Layout) -> Step:
        return self._following(eqn, -1, layout) or self.steps[eqn]

    def can_convert(self, x: Any, layout: Layout, beside: Any = None) -> bool:
        """Whether `x` can take that layout without gathering much, compared with `beside`."""
        old, shape = self.value_of(x).layout, x.aval.shape
        if shards.can_slice(self._grid, shape, old, layout) or x in self._flexible:
            return True
        is_small = beside is not None and self._is_small(x, _size(beside))
        return is_small or bool(distributing.planned(self._grid, (shape, shape), old, layout))

    def _is_small(self, x: Any, size: int) -> bool:
        return _size(x) * self._grid.devices <= size

    def _following(self, eqn: JaxprEqn, position: int, layout: Layout) -> Step | None:
        labels = self.program.labels.get(eqn)
        return steps.step_following(eqn, labels, self._grid, self.layout_of, position, layout)

    def _with_whole_transforms(self) -> list[JaxprEqn]:
        """Returns the equations, once the transforms to be distributed have absorbed their ends."""
        equations, needed = [], {x for x in self.program.jaxpr.outvars if isinstance(x, Var)}
        absorbing = {}
        for eqn in filter(_may_distribute, self.program.jaxpr.eqns):
            whole = distributing.with_neighbours(eqn, self.program.scope)
            layouts = map(self.nominal.layout_of, (*whole.invars, *whole.outvars))
            if any(layout[axis] for layout in layouts for axis in transform_of(whole).axes):
                absorbing[whole.outvars[0]] = whole
        for eqn in reversed(self.program.jaxpr.eqns):
            eqn = absorbing.get(eqn.outvars[0], eqn) if eqn.outvars else eqn
            if eqn.effects or not needed.isdisjoint(eqn.outvars):
                needed.update(x for x in eqn.invars if isinstance(x, Var))
                equations.append(eqn)
        return equations[::-1]

    def _settle(self, x: Var, origin: Origin) -> None:
        """Keeps whole a small array that comes from no sharded one, so any layout is a slice."""
        is_free = x not in self.nominal.closed and x not in self.program.stated
        if origin == Origin.UNSHARDED and is_free and self._is_small(x, self._largest):
            self._layouts[x] = replicated(x)

    def _origin_of(self, eqn: JaxprEqn, x: Var) -> Origin:
        origin = max((self.value_of(y).origin for y in eqn.invars), default=Origin.UNSHARDED)
        if x in self.program.stated and any(self.program.stated[x].layout):
            return Origin.SHARDED
        if origin == Origin.SHARDED and self._grid.sizes and not self.program.labels.get(eqn, True):
            origin = Origin.UNKNOWN
        is_settled = any(self._layouts[x]) or x in self.nominal.closed or _size(x) <= 1
        return Origin.SHARDED if origin == Origin.UNKNOWN and is_settled else origin

    def _place(self, eqn: JaxprEqn) -> None:
        origins = [self._origin_of(eqn, x) for x in eqn.outvars]
        if eqn in self.program.nested:
            step, origins = control.placed(self, eqn, _may_be_local(eqn))
        else:
            for x, origin in zip(eqn.outvars, origins, strict=True):
                self._settle(x, origin)
            is_pure = _is_pure(eqn, self.program.labels.get(eqn))
            is_known = Origin.UNKNOWN not in origins
            step = self._step_of(eqn) if is_pure and is_known and _may_be_local(eqn) else None
        layouts = step.results if step else map(self.layout_of, eqn.outvars)
        self._values.update(zip(eqn.outvars, map(Value, layouts, origins), strict=True))
        if step:
            self.steps[eqn] = step
            if self._may_defer(eqn, step):
                self.deferred.add(eqn)
                self._flexible.update(eqn.outvars)
        else:
            self._flexible.update(
                x for x in eqn.outvars if self._values[x].origin == Origin.UNSHARDED
            )

    def _may_defer(self, eqn: JaxprEqn, step: Step) -> bool:
        if (
            eqn.primitive.name not in _CHEAP
            or step.reduced
            or any(map(self.has_landed, eqn.invars))
        ):
            return False
        if not self._grid.sizes:
            return self.program.scope.constants(eqn.outvars[0]) is not None
        operands = (x for x in eqn.invars if isinstance(x, Var))
        return all(
            x in self._flexible or self._is_small(x, _size(eqn.outvars[0])) for x in operands
        )

    def _step_of(self, eqn: JaxprEqn) -> Step | None:
        if _may_distribute(eqn):
            return self._transform_step(eqn)
        landed = [i for i, x in enumerate(eqn.invars) if self.has_landed(x)]
        is_change = eqn.primitive.name in ANNOTATIONS and not is_coarser(
            *map(self.layout_of, (*eqn.invars, *eqn.outvars))
        )
        if is_change:
            layout = self.layout_of(eqn.outvars[0])
            return Step([layout], [layout]) if self.can_convert(eqn.invars[0], layout) else None
        if landed:
            first = max(landed, key=lambda i: _size(eqn.invars[i]))
            x = eqn.invars[first]
            step = self._following(eqn, first, self.value_of(x).layout)
            pairs = zip(eqn.invars, step.operands if step else (), strict=False)
            if step and all(self.can_convert(y, layout, x) for y, layout in pairs):
                return step
        return steps.nominal_step(eqn, self.program.labels.get(eqn), self._grid, self.layout_of)

    def _transform_step(self, eqn: JaxprEqn) -> Step | None:
        (x,), (y,), axes = eqn.invars, eqn.outvars, transform_of(eqn).axes
        start, goal = (
            self.value_of(x).layout if self.has_landed(x) else self.layout_of(x),
            self.layout_of(y),
        )
        # A replicated operand is sliced along the batch axes that are sharded in the result.
        start = tuple(
            old or (new if axis not in axes and names_in(start).isdisjoint(new) else ())
            for axis, (old, new) in enumerate(zip(start, goal, strict=True))
        )
        if not any(start[axis] for axis in axes):
            return Step([start], [start])
        if plan := distributing.best_plan(self._grid, eqn, start, goal):
            return Step([start], [plan.layout], plan=plan)
        self.undistributed.add(y)
        return None


def _size(x: Any) -> int:
    size = getattr(x.aval, "size", 0)
    return size if isinstance(size, int) else 0


def _may_distribute(eqn: JaxprEqn) -> bool:
    return eqn.primitive.name in TRANSFORMS and _may_be_local(eqn) and not why_left_as_written(eqn)


def _is_pure(eqn: JaxprEqn, labels: Any) -> bool:
    is_listed = labels or is_pure_array_operation(eqn) or eqn.primitive.name == "platform_index"
    return bool(is_listed) and not is_collective(eqn)


def _may_be_local(eqn: JaxprEqn) -> bool:
    return not is_pinned(eqn) and all(control.is_shardable(x) for x in (*eqn.invars, *eqn.outvars))

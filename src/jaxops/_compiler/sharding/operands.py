"""Finds the shardings of a marked call's operands, in arrays or in the module around it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy
from jax.interpreters import mlir
from jax.sharding import AbstractMesh

from jaxops._compiler.sharding.meshes import Given, Grid, names_in
from jaxops._core import versions
from jaxops._distributed.problem import Layout

_MAX_DEPTH = 16  # An operand is followed back through at most this many operations.
_ELEMENTWISE = {
    *("abs", "add", "complex", "convert", "cosine", "divide", "exponential", "imag", "log"),
    *("maximum", "minimum", "multiply", "negate", "power", "real", "select", "sine", "sqrt"),
    *("subtract", "tanh"),
}
_NOTES = "jaxops: the layouts of marked calls' results"


@dataclasses.dataclass(frozen=True)
class Shardings:
    """`ends` is about a program's inputs, and then its results. It may name manual mesh axes."""

    mesh: Any = None
    ends: tuple[Given | None, ...] = ()

    def on(self, grid: Grid, avals: Sequence[Any]) -> tuple[Given | None, ...]:
        pairs = zip((*self.ends, *[None] * len(avals)), avals, strict=False)
        return tuple(
            x and x._replace(layout=grid.layout_of(x.layout, aval.ndim)) for x, aval in pairs
        )

    @classmethod
    def of_arrays(cls, arrays: Sequence[Any]) -> "Shardings":
        """An array that is committed to no device can take any sharding."""
        shardings = [x.sharding if _is_placed(x) else None for x in arrays]
        named = (x.mesh.abstract_mesh for x in shardings if isinstance(x, jax.NamedSharding))
        grid = Grid(next(named, jax.sharding.get_abstract_mesh()))
        ends = (
            None
            if isinstance(x, jax.core.Tracer)
            else grid.given_by(y, x.ndim)
            if y
            else Given((), False)
            for x, y in zip(arrays, shardings, strict=True)
        )
        return cls(grid.mesh, tuple(ends))

    @classmethod
    def of_lowering(cls, ctx: mlir.LoweringRuleContext, operands: Sequence[Any]) -> "Shardings":
        context: Any = ctx.module_context.axis_context
        ambient = jax.sharding.get_abstract_mesh()
        if (
            not isinstance(context, mlir.SPMDAxisContext)
            and getattr(context, "num_devices", 1) == 1
        ):
            return cls(ambient)
        if not versions.uses_shardy():
            return cls(ambient)
        reader = _Reader(ctx, ambient)
        # JAX lowers a `shard_map` apart from its operands. Its arrays are whole along the mesh axes
        # that it leaves automatic, if the whole program's arguments and results are.
        if ambient.manual_axes and reader.names_in_use().isdisjoint(Grid(ambient).sizes):
            return cls(ambient, (Given((), False),) * len(operands))
        ends = [reader.given(x, _MAX_DEPTH) if isinstance(x, ir.Value) else None for x in operands]
        hints = reader.of_results(ctx.avals_out)
        # If no operand is sharded and the results' shardings cannot be read, XLA may still shard
        # the call to suit the readers of its results. So the operands' layouts count as unknown.
        if hints is None and not any(any(x.layout) for x in ends if x):
            ends = [None] * len(ends)
        return cls(reader.mesh, (*ends, *(hints or ())))


def _is_placed(x: Any) -> bool:
    is_traced = isinstance(x, jax.core.Tracer)
    return (
        not is_traced and getattr(x, "sharding", None) is not None and getattr(x, "committed", True)
    )


def note_results(
    ctx: mlir.LoweringRuleContext, values: Sequence[Any], layouts: Sequence[Layout | None]
) -> None:
    """Remembers a call's results for later calls, such as the backward half of its gradient."""
    notes = ctx.module_context.cached_primitive_lowerings.setdefault(_NOTES, {})
    pairs = zip(values, layouts, strict=False)
    notes.update(
        {x: Given(layout) for x, layout in pairs if layout is not None and isinstance(x, ir.Value)}
    )


class _Reader:
    """Reads Shardy's attributes. It takes the first mesh that it meets, unless it is given one."""

    def __init__(self, ctx: mlir.LoweringRuleContext, mesh: Any) -> None:
        self.mesh, self._symbols = mesh, ir.SymbolTable(ctx.module_context.module.operation)
        self._main: Any = self._symbols["main"]
        self._found = dict(ctx.module_context.cached_primitive_lowerings.get(_NOTES, {}))

    def of_results(self, avals: Sequence[Any]) -> list[Given | None] | None:
        """Returns what is asked of the module's results, if they have the types of the call's."""
        shapes = [tuple(getattr(x, "shape", ())) for x in self._main.type.results]
        if shapes != [getattr(x, "shape", None) for x in avals]:
            return None
        return self._signature("res_attrs")

    def names_in_use(self) -> set[str]:
        ends = (*self._signature("arg_attrs"), *self._signature("res_attrs"))
        return {name for x in ends if x for name in names_in(x.layout)}

    def _signature(self, name: str) -> list[Given | None]:
        has_any = name in self._main.attributes
        return list(map(self._stated, self._main.attributes[name] if has_any else ()))

    def given(self, x: Any, depth: int) -> Given | None:
        if x not in self._found:
            self._found[x] = self._given(x, depth - 1) if depth else None
        return self._found[x]

    def _given(self, x: Any, depth: int) -> Given | None:
        if isinstance(x.owner, ir.Block):
            return self._argument(x.owner.owner, ir.BlockArgument(x).arg_number)
        operation = x.owner.operation
        if operation.name == "sdy.sharding_constraint":
            own = self._parsed(operation.attributes["sharding"])
            return (
                own
                if own and (own.is_closed or any(own.layout))
                else self.given(operation.operands[0], depth)
            )
        if not operation.name.startswith(("stablehlo.", "chlo.", "func.")):
            return None
        found = [self.given(y, depth) for y in operation.operands]
        sharded = {given.layout for given in found if given and any(given.layout)}
        if not all(found) or not sharded:
            return Given((), False) if all(found) else None
        is_elementwise = operation.name.removeprefix("stablehlo.") in _ELEMENTWISE
        return Given(sharded.pop(), False) if is_elementwise and len(sharded) == 1 else None

    def _argument(self, owner: Any, number: int) -> Given | None:
        if owner.operation != self._main.operation:
            return None
        attributes = self._main.arg_attrs[number] if "arg_attrs" in owner.attributes else {}
        return self._stated(attributes) if "sdy.sharding" in attributes else Given((), False)

    def _stated(self, attributes: Any) -> Given | None:
        return self._parsed(attributes["sdy.sharding"]) if "sdy.sharding" in attributes else None

    def _parsed(self, attribute: Any) -> Given | None:
        sharding = sdy.TensorShardingAttr(attribute)
        dimensions = list(map(sdy.DimensionShardingAttr, sharding.dimension_shardings))
        axes = [list(map(sdy.AxisRefAttr, x.axes)) for x in dimensions]
        given = Given(
            tuple(tuple(x.name for x in some) for some in axes),
            all(x.is_closed for x in dimensions),
        )
        is_whole = not any(x.sub_axis_info for some in axes for x in some)
        is_on_mesh = self._is_own_mesh(sharding.mesh_or_ref)
        return given if not any(axes) or (is_whole and is_on_mesh) else None

    def _is_own_mesh(self, attribute: Any) -> bool:
        if isinstance(attribute, ir.FlatSymbolRefAttr):
            attribute = self._symbols[attribute.value].attributes["mesh"]
        mesh = sdy.MeshAttr(attribute)
        shape = tuple((x.name, x.size) for x in map(sdy.MeshAxisAttr, mesh.axes))
        if self.mesh.empty and shape:
            self.mesh = AbstractMesh(tuple(n for _, n in shape), tuple(name for name, _ in shape))
        return shape == self.mesh.shape_tuple and not mesh.device_ids

"""Partitions a program that lies on a mesh. The other files of this folder are its steps:

    programs -> propagation -> placing -> regions

They flatten the jaxpr, find the shardings that XLA would give its arrays, decide what each device
can run on its shards, and write those equations as regions.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn

from jaxops._compiler import debugging
from jaxops._compiler.frontend.bodies import nested_equations, opened
from jaxops._compiler.frontend.context import Context
from jaxops._compiler.frontend.screening import may_gain
from jaxops._compiler.sharding.meshes import Given, Grid
from jaxops._compiler.sharding.operands import Shardings
from jaxops._compiler.sharding.origins import Origin, Value
from jaxops._compiler.sharding.placing import Placement
from jaxops._compiler.sharding.programs import Programs
from jaxops._compiler.sharding.propagation import Propagation
from jaxops._compiler.sharding.regions import Regions
from jaxops._compiler.target import Target
from jaxops._distributed.problem import Layout


class Partitioned(NamedTuple):
    jaxpr: Any
    target: Target
    results: Sequence[Layout | None] = ()  # The nominal layout of each result, if that is known.


def partition(
    whole: Any, context: Context, target: Target, may_inline: Callable[[JaxprEqn], bool]
) -> Partitioned:
    shardings = target.shardings
    mesh = next(_meshes(whole, shardings), None)
    is_possible = mesh is not None and not target.no_kernels and debugging.is_enabled("partition")
    if not is_possible or not may_gain(whole, context.large_convolutions):
        return Partitioned(whole, target)
    grid = Grid(mesh)
    program = Programs(may_inline).read(whole, context, grid)
    jaxpr = program.jaxpr
    ends = shardings.on(grid, [x.aval for x in (*jaxpr.invars, *jaxpr.outvars)])
    nominal = Propagation(program, ends, {})
    inputs = [_input(x, given, nominal) for x, given in zip(jaxpr.invars, ends, strict=False)]
    placement, regions = Placement(nominal, inputs, {}), Regions(context.large_convolutions)
    is_known = (placement.value_of(x).origin != Origin.UNKNOWN for x in jaxpr.outvars)
    results = [
        placement.layout_of(x) if flag else None
        for x, flag in zip(jaxpr.outvars, is_known, strict=True)
    ]
    rewritten, is_partitioned = (
        regions.rewritten(placement),
        target.is_partitioned or bool(grid.sizes),
    )
    left = frozenset(regions.undistributed)
    target = dataclasses.replace(target, is_partitioned=is_partitioned, undistributed=left)
    return Partitioned(rewritten, target, results)


def _input(x: Any, given: Given | None, nominal: Propagation) -> Value:
    layout, stated = nominal.layouts[x], nominal.program.stated.get(x)
    is_known = given or x in nominal.closed or not nominal.program.grid.sizes
    if is_known and not any(any(y.layout) for y in (given, stated) if y):
        return Value(layout, Origin.UNSHARDED)
    is_settled = any(layout) or getattr(x.aval, "size", 1) == 1
    return Value(layout, Origin.SHARDED if is_settled else Origin.UNKNOWN)


def _meshes(whole: Any, shardings: Shardings) -> Iterator[Any]:
    """Yields the meshes of the program's surroundings, of its types, and of what it asks for."""
    jaxpr = opened(whole)[0]
    found = [
        shardings.mesh,
        *(getattr(x.aval, "sharding", None) for x in (*jaxpr.invars, *jaxpr.outvars)),
    ]
    for eqn in nested_equations([whole]):
        if eqn.primitive.name in ("shard_map", "sharding_constraint", "reshard"):
            found += (eqn.params.get(key) for key in ("mesh", "sharding", "dst_sharding"))
        elif eqn.primitive.name in ("jit", "device_put"):
            keys = "in_shardings", "out_shardings", "devices"
            found += (x for key in keys for x in eqn.params.get(key, ()))
    for x in found:
        mesh: Any = getattr(x, "mesh", x)
        if hasattr(mesh, "abstract_mesh") and not mesh.empty:
            yield mesh.abstract_mesh

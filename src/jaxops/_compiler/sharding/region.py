"""The primitive that runs a jaxpr on each device's shards. That jaxpr's arrays lie on no mesh."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxops._compiler.frontend.bodies import REGION
from jaxops._compiler.sharding.meshes import NO_MESH, Grid, spec_of
from jaxops._distributed.problem import Layout

region_p = Primitive(REGION)
region_p.multiple_results = True


def _result_types(
    *operands: Any, jaxpr: Any, grid: Grid, inputs: Any, results: Sequence[Layout]
) -> list[Any]:
    sharding = jax.NamedSharding(jax.sharding.get_abstract_mesh(), jax.P())
    shapes = (
        [n * grid.shards(names) for n, names in zip(x.shape, layout, strict=True)]
        for x, layout in zip(jaxpr.out_avals, results, strict=True)
    )
    pairs = zip(jaxpr.out_avals, shapes, strict=True)
    return [
        jax.core.ShapedArray(tuple(shape), x.dtype, x.weak_type, sharding=sharding)
        for x, shape in pairs
    ]


def _lower(
    ctx: mlir.LoweringRuleContext,
    *operands: Any,
    jaxpr: Any,
    grid: Grid,
    inputs: Sequence[Layout],
    results: Sequence[Layout],
) -> Sequence[Any]:
    if not grid.sizes:
        with jax.sharding.use_abstract_mesh(NO_MESH):
            plain = ctx.replace(avals_in=jaxpr.in_avals, avals_out=jaxpr.out_avals)
            return mlir.core_call_lowering(plain, *operands, name="on_shards", call_jaxpr=jaxpr)
    mesh, whole = grid.with_manual(()).mesh, tuple(((),) * len(layout) for layout in results)
    on_shards = jax.shard_map(
        lambda *xs: list(region_p.bind(*xs, jaxpr=jaxpr, grid=Grid(), inputs=(), results=whole)),
        mesh=mesh,
        in_specs=tuple(map(spec_of, inputs)),
        out_specs=list(map(spec_of, results)),
        axis_names=set(mesh.auto_axes),
        check_vma=False,
    )
    sharding = jax.NamedSharding(mesh, jax.P())
    given: list[Any] = [ctx.avals_in, ctx.avals_out]
    before, after = (
        [jax.core.ShapedArray(x.shape, x.dtype, sharding=sharding) for x in avals]
        for avals in given
    )
    with jax.sharding.use_abstract_mesh(mesh), jax.enable_x64(True):
        return mlir.lower_fun(on_shards)(ctx.replace(avals_in=before, avals_out=after), *operands)


region_p.def_abstract_eval(_result_types)
mlir.register_lowering(region_p, _lower, cacheable=False)

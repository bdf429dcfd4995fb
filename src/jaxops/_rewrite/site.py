"""The primitive that stands for a rewritten part of a program until its setting is known.

A site has two forms with the same result: its reference, which is the equations that it replaced,
and a native one. Lowering picks one. Batching and transposing a site does the same to both forms.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from jaxops._core import native, versions
from jaxops._core.lowering import lower_as
from jaxops._core.sharding import sharded_as
from jaxops._rewrite.setting import Setting


class Verdict(NamedTuple):
    is_native: bool
    reason: str


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Site:
    operation: str
    reference: Callable[..., jax.Array]
    native: Callable[..., jax.Array]
    result: Any  # Its abstract value.
    # Takes the setting, which has kernels, and the number of copies.
    judge: Callable[[Setting, Any], Verdict]
    # It is linear in each of its first operands, and any others are constants. With none, it is
    # differentiated through its reference alone.
    linear_operands: int
    copies: Any = 1  # The product of the sizes of the vmaps around it.

    def __repr__(self) -> str:
        return self.operation

    def verdict(self, setting: Setting) -> Verdict:
        if setting.no_kernels:
            return Verdict(False, setting.no_kernels)
        if self.result.sharding.mesh.are_all_axes_manual:
            setting = setting._replace(is_partitioned=False)
        return self.judge(setting, self.copies)

    def transformed(
        self, transform: Callable[..., Any], operands: Sequence[jax.Array], **changes: Any
    ) -> jax.Array:
        """Applies the site that has `transform` of each of these forms."""
        reference, fast = transform(self.reference), transform(self.native)
        (result,) = jax.make_jaxpr(reference)(*operands).out_avals
        site = dataclasses.replace(self, reference=reference, native=fast, result=result, **changes)
        return site_p.bind(*operands, site=site)


def _run_eagerly(*operands: jax.Array, site: Site) -> jax.Array:
    """A site is new each time that it is traced, so jitting it would compile on every call."""
    verdict = site.verdict(Setting.of_arguments(None, operands))
    return (site.native if verdict.is_native else site.reference)(*operands)


def _lower(platform: str | None, ctx: mlir.LoweringRuleContext, *operands: Any, site: Site) -> Any:
    verdict = site.verdict(Setting.of_lowering(platform, ctx))
    form = site.native if verdict.is_native else site.reference
    return lower_as(lambda *arrays: [form(*arrays)], ctx, *operands)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, site: Site) -> tuple[Any, Any]:
    if not site.linear_operands:
        return jax.jvp(site.reference, list(primals), list(map(ad.instantiate_zeros, tangents)))
    terms = [
        site_p.bind(*primals[:i], tangent, *primals[i + 1 :], site=site)
        for i, tangent in enumerate(tangents[: site.linear_operands])
        if not isinstance(tangent, ad.Zero)
    ]
    tangent = sum(terms[1:], terms[0]) if terms else ad.Zero(site.result.to_tangent_aval())
    return site_p.bind(*primals, site=site), tangent


def _transpose(cotangent: Any, *operands: Any, site: Site) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None] * len(operands)
    unknown = {i: x.aval for i, x in enumerate(operands) if ad.is_undefined_primal(x)}
    known = [x for x in operands if not ad.is_undefined_primal(x)]

    def transposed(index: int, form: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
        def pull_back(cotangent: jax.Array, *known: jax.Array) -> jax.Array:
            def linear(xs: dict[int, jax.Array]) -> jax.Array:
                rest = iter(known)
                return form(*(xs[i] if i in xs else next(rest) for i in range(len(operands))))

            return jax.linear_transpose(linear, unknown)(cotangent)[0][index]

        return pull_back

    def pulled(index: int) -> jax.Array:
        result = site.transformed(functools.partial(transposed, index), [cotangent, *known])
        return sharded_as(result, unknown[index])

    return [pulled(i) if i in unknown else None for i in range(len(operands))]


def _batch(operands: Sequence[Any], mapped: Sequence[int | None], *, site: Site) -> tuple[Any, int]:
    size, axis = next(
        (x.shape[i], i) for x, i in zip(operands, mapped, strict=True) if i is not None
    )
    # Transforms leave the mapped axis where it is, so there it costs no transpose.
    axis = min(axis, site.result.ndim)
    vmap = functools.partial(jax.vmap, in_axes=tuple(mapped), out_axes=axis)
    return site.transformed(vmap, operands, copies=site.copies * size), axis


site_p = Primitive("jaxops_site")
site_p.def_impl(_run_eagerly)
site_p.def_abstract_eval(lambda *operands, site: site.result)
ad.primitive_jvps[site_p] = _jvp
ad.primitive_transposes[site_p] = _transpose
versions.define_batching(site_p, _batch)
for _platform in (None, *native.BACKENDS):
    mlir.register_lowering(site_p, functools.partial(_lower, _platform), platform=_platform)

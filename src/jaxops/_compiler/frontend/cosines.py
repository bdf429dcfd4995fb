"""Recognises `jax.scipy.fft`'s cosine transforms, and their gradients.

Each of those functions is some thirty equations around an FFT, and different ones in each version
of JAX. So the installed function is traced for the shape at hand, and the program must match that
template, equation for equation and constant for constant.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.scipy.fft
import numpy as np
from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.frontend.constants import Constants
from jaxops._compiler.frontend.context import Scope
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._fourier.dct import Dct, trigonometric
from jaxops._fourier.dct_arguments import DCT, IDCT, dct_of

# These parameters only say how a result is typed, which the two ends of a match settle.
_IGNORED_PARAMETERS = ("sharding", "out_sharding")
_MAX_STEPS_FROM_TRANSPOSE = 4


class _Template(NamedTuple):
    source: Var
    equations: list[JaxprEqn]  # The equations that depend on the source.
    constants: Constants
    depth: int  # The most steps from the source to the FFT.


class Match(NamedTuple):
    """The equations of a jaxpr that amount to one cosine transform of `source`."""

    source: Var
    dct: Dct
    equations: tuple[JaxprEqn, ...]  # In order, so that the last one has the result.

    def native(self, x: jax.Array) -> jax.Array:
        return trigonometric.primitive.bind(x, transform=self.dct, implementation=None)


def recognise_cosines(scope: Scope, target: Target) -> None:
    if not target.no_kernels and not target.is_partitioned:
        replace_cosines(scope)


def replace_cosines(scope: Scope) -> None:
    """Replaces the equations of each cosine transform by one call of jaxops' primitive."""
    graph = scope.graph
    for eqn in graph.equations():
        if match := eqn in graph and find_cosine_transform(eqn, graph, scope.constants):
            graph.replace_by_call(match.equations[-1], match.native, [match.source], eqn)


def find_cosine_transform(fft: JaxprEqn, graph: JaxprGraph, constants: Constants) -> Match | None:
    """Returns the cosine transform that the equation `fft` is a part of, if there is one."""
    # The traceback only saves tracing templates for every other FFT.
    if fft.primitive.name != "fft" or not versions.is_from_jaxs_cosines(fft):
        return None
    if versions.is_placed_elsewhere(fft.ctx):
        return None
    # The template for one norm may match a part of the other.
    matches = _matches(fft, versions.is_from_jaxs_inverse_cosines(fft), graph, constants)
    return max(matches, key=lambda match: len(match.equations), default=None)


def _matches(
    fft: JaxprEqn, is_inverse: bool, graph: JaxprGraph, constants: Constants
) -> Iterator[Match]:
    lengths, dtype = fft.params["fft_lengths"], np.finfo(fft.invars[0].aval.dtype).dtype
    shape = (*fft.invars[0].aval.shape[: -len(lengths)], *lengths)
    if not all(isinstance(size, int) for size in shape):
        return
    forms = itertools.product(_orders(fft, graph, constants), ("ortho", None), (False, True))
    for order, norm, is_transposed in forms:
        axes = order[-len(lengths) :]
        x = jax.ShapeDtypeStruct(tuple(shape[i] for i in np.argsort(order)), dtype)
        template = _template(x, axes, is_inverse, norm, is_transposed, jax.config.jax_enable_x64)
        for source in _ancestors(fft, graph, constants, template.depth):
            if (source.aval.shape, source.aval.dtype) != (x.shape, x.dtype):
                continue
            equations = _match(template, source, graph, constants)
            if fft in equations and not any(source.aval.sharding.spec[i] for i in axes):
                dct = dct_of("dct", IDCT if is_inverse else DCT, x.shape, 2, None, axes, norm)
                dct = dct.transposed(x) if is_transposed else dct
                yield Match(source, dataclasses.replace(dct, is_optional=True), equations)


def _orders(fft: JaxprEqn, graph: JaxprGraph, constants: Constants) -> Iterator[tuple[int, ...]]:
    """Yields the permutations that may have put the DCT's axes last: the nearest one, or none."""
    for x in _ancestors(fft, graph, constants, _MAX_STEPS_FROM_TRANSPOSE):
        if (eqn := graph.producer(x)) and eqn.primitive.name == "transpose":
            if x.aval.ndim == fft.invars[0].aval.ndim:
                yield tuple(map(int, eqn.params["permutation"]))
            break
    yield tuple(range(fft.invars[0].aval.ndim))


@functools.lru_cache(maxsize=256)
def _template(
    x: Any, axes: tuple[int, ...], is_inverse: bool, norm: Any, is_transposed: bool, x64: bool
) -> _Template:
    def function(x: jax.Array) -> jax.Array:
        return (jax.scipy.fft.idctn if is_inverse else jax.scipy.fft.dctn)(x, axes=axes, norm=norm)

    def transposed(x: jax.Array) -> jax.Array:
        return jax.vjp(function, x)[1](x)[0]

    traced = jax.make_jaxpr(transposed if is_transposed else function)(x)
    graph, (source,) = JaxprGraph(traced.jaxpr), traced.jaxpr.invars
    depths, equations = {source: 0}, []
    for eqn in graph.equations():
        if reached := [depths[y] for y in eqn.invars if isinstance(y, Var) and y in depths]:
            depths.update(dict.fromkeys(eqn.outvars, max(reached) + 1))
            equations.append(eqn)
    depth = max(depths[eqn.outvars[0]] for eqn in equations if eqn.primitive.name == "fft")
    return _Template(source, equations, Constants(traced, (), graph.producer), depth)


def _ancestors(eqn: JaxprEqn, graph: JaxprGraph, constants: Constants, depth: int) -> Iterator[Var]:
    """Yields the variables along one path of data back from `eqn`; each path meets the source."""
    step: JaxprEqn | None = eqn
    for _ in range(depth):
        data = (x for x in step.invars if constants(x) is None) if step else iter(())
        if not isinstance(x := next(data, None), Var):
            return
        yield x
        step = graph.producer(x)


def _match(
    template: _Template, source: Var, graph: JaxprGraph, constants: Constants
) -> tuple[JaxprEqn, ...]:
    """Returns the program's equation for each of the template's, or none unless all are there."""
    found, equations = {template.source: source}, []

    def is_same_operand(wanted: Any, actual: Any) -> bool:
        if isinstance(wanted, Var) and wanted in found:
            return found[wanted] is actual
        first, second = (x and x.rounded() for x in (template.constants(wanted), constants(actual)))
        if first is None or second is None:
            return False
        try:
            return bool(np.all(first == second))
        except ValueError:
            return False

    def is_same(wanted: JaxprEqn, actual: JaxprEqn) -> bool:
        return _signature(wanted) == _signature(actual) and all(
            map(is_same_operand, wanted.invars, actual.invars)
        )

    for wanted in template.equations:
        operand = next(found[x] for x in wanted.invars if isinstance(x, Var) and x in found)
        actual = next((eqn for eqn in graph.users(operand) if is_same(wanted, eqn)), None)
        if actual is None:
            return ()
        found.update(zip(wanted.outvars, actual.outvars, strict=True))
        equations.append(actual)
    inside = [x for eqn in equations[:-1] for x in eqn.outvars]
    is_private = all(graph.is_used_only_by(x, equations) for x in inside)
    return tuple(equations) if is_private else ()


def _signature(eqn: JaxprEqn) -> Any:
    params = {name: v for name, v in eqn.params.items() if name not in _IGNORED_PARAMETERS}
    results = [(x.aval.shape, x.aval.dtype) for x in eqn.outvars]
    return eqn.primitive, len(eqn.invars), results, params

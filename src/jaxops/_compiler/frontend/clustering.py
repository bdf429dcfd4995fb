"""Cuts a jaxpr into clusters: stretches of pure array operations that have a transform."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jax.extend.core import Jaxpr, JaxprEqn, Var

from jaxops._compiler.frontend.jaxpr_graph import (
    is_nonempty,
    is_numeric,
    is_plain,
    is_pure_array_operation,
    jaxpr_of,
)
from jaxops._compiler.frontend.transforms import STFTS, TRANSFORMS
from jaxops._core import versions

# JAX's FFT prepares its operand with these primitives.
_PREPARING = ("transpose", "pad", "slice", "convert_element_type")
# These primitives make up the transforms, and the steps that can fold into them.
_FOLDING = {*TRANSFORMS, *_PREPARING, "jaxops_transpose", "conj", "real", "imag", "complex"}
_FOLDING |= {"mul", "div", "neg", "add_any"}
_MIN_PHASE_SIZE = 1 << 13  # A smaller exponential does not repay compiling the equations around it.


class Cluster(NamedTuple):
    equations: Sequence[JaxprEqn]  # The equations that the cluster replaces.
    jaxpr: Jaxpr  # What is imported: those equations, and copies of a few earlier ones.
    dead: frozenset[Var]  # The cluster's inputs that nothing after it reads.


def is_transform(eqn: JaxprEqn) -> bool:
    return eqn.primitive.name in (*TRANSFORMS, *STFTS)


def has_plain_transforms(jaxpr: Jaxpr) -> bool:
    """Whether no transform of the jaxpr lies on a mesh or has a symbolic shape."""
    avals = (x.aval for eqn in filter(is_transform, jaxpr.eqns) for x in eqn.invars)
    return all(is_plain(x) or not is_nonempty(x) for x in avals)


def is_transform_or_phase(eqn: JaxprEqn) -> bool:
    """Whether it is a transform, or a large complex `exp`, which XLA's CPU backend runs slowly."""
    if eqn.primitive.name == "exp" and is_plain(x := eqn.outvars[0].aval):
        return x.dtype.kind == "c" and x.size >= _MIN_PHASE_SIZE
    return is_transform(eqn)


def clustered(jaxpr: Jaxpr, is_seed: Callable[[JaxprEqn], bool]) -> list[Cluster | JaxprEqn]:
    """Returns the jaxpr's clusters and its other equations, in an order that they can run in.

    A stretch of equations is a cluster if one of them is a seed.
    """
    if not any(map(is_seed, jaxpr.eqns)):
        return list(jaxpr.eqns)
    # Many variables share an abstract value, and hashing one takes as long as looking at it.
    answers: dict[int, bool] = {}

    def is_plain_once(aval: Any) -> bool:
        if id(aval) not in answers:
            answers[id(aval)] = is_plain(aval)
        return answers[id(aval)]

    may_fuse = has_plain_transforms(jaxpr)
    is_member = functools.partial(_may_fuse, is_plain_once) if may_fuse else _may_fold
    stretches, copyable = _stretches(jaxpr, is_member)
    parts: list[Cluster | JaxprEqn] = []
    needed = {x for x in jaxpr.outvars if isinstance(x, Var)}
    for equations in reversed(stretches):
        if any(map(is_seed, equations)):
            results = [x for eqn in equations for x in eqn.outvars if x in needed]
            body = jaxpr_of([*_preparations(equations, copyable), *equations], results, jaxpr)
            parts.append(Cluster(equations, body, frozenset(body.invars) - needed))
            needed.update(body.invars)
        else:
            parts += reversed(equations)
        needed.update(x for eqn in equations for x in eqn.invars if isinstance(x, Var))
    return parts[::-1]


def _stretches(
    jaxpr: Jaxpr, is_member: Callable[[JaxprEqn], bool]
) -> tuple[list[list[JaxprEqn]], dict[Var, JaxprEqn]]:
    """Returns the equations as stretches of members, with each other one as a stretch of its own.

    It also returns, by result, the members that may prepare a transform and follow none.
    """
    stretches: list[list[JaxprEqn]] = []
    positions: dict[JaxprEqn, int] = {}  # The members of the open stretch.
    made: dict[Var, JaxprEqn] = {}
    transformed: set[JaxprEqn] = set()
    copyable: dict[Var, JaxprEqn] = {}
    for position, eqn in enumerate(jaxpr.eqns):
        needed = [made[x] for x in eqn.invars if isinstance(x, Var) and x in made]
        follows = not transformed.isdisjoint(needed)
        if is_member(eqn):
            positions[eqn] = position
            made.update(dict.fromkeys(eqn.outvars, eqn))
            if follows or is_transform(eqn):
                transformed.add(eqn)
            elif eqn.primitive.name in _PREPARING:
                copyable[eqn.outvars[0]] = eqn
        elif follows:
            stretches += [list(positions), [eqn]]
            positions, made = {}, {}
        else:
            # The equation needs no transform of the open stretch, so it goes ahead of that stretch,
            # with the members that it does need.
            moved = {}
            for member in needed:
                if member in positions:
                    moved[member] = positions.pop(member)
                    needed += (made[x] for x in member.invars if isinstance(x, Var) and x in made)
            stretches += [sorted(moved, key=moved.__getitem__), [eqn]]
    return [*stretches, list(positions)], copyable


def _preparations(equations: Sequence[JaxprEqn], copyable: dict[Var, JaxprEqn]) -> list[JaxprEqn]:
    """Returns the earlier equations that prepare the operands of these transforms.

    A transpose, say, that two clusters share can fold into the later one only if that has a copy.
    """
    own, copies = set(equations), {}
    for transform in filter(is_transform, equations):
        chain, x = [], transform.invars[0]
        while isinstance(x, Var) and x in copyable:
            chain.append(copyable[x])
            x = copyable[x].invars[0]
        copies.update(dict.fromkeys(eqn for eqn in reversed(chain) if eqn not in own))
    return list(copies)


def _may_fuse(is_plain: Callable[[Any], bool], eqn: JaxprEqn) -> bool:
    if is_pinned(eqn) or not all(is_plain(x.aval) for x in (*eqn.invars, *eqn.outvars)):
        return False
    is_listed = eqn.primitive.name.startswith(("scatter", "optimization_barrier"))
    return is_listed or is_pure_array_operation(eqn)


def _may_fold(eqn: JaxprEqn) -> bool:
    """Whether an equation on a mesh, or with symbolic shapes, might fold into a transform."""
    if eqn.primitive.name not in _FOLDING or is_pinned(eqn):
        return False
    return all(is_numeric(x.aval) and is_nonempty(x.aval) for x in (*eqn.invars, *eqn.outvars))


def is_pinned(eqn: JaxprEqn) -> bool:
    return bool(eqn.effects or eqn.ctx.xla_metadata) or versions.is_placed_elsewhere(eqn.ctx)

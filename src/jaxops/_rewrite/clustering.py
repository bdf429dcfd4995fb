"""Gathers each stretch of plain array operations that has a transform into a cluster."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.core import Jaxpr, JaxprEqn, Var

from jaxops._core import versions
from jaxops._rewrite import loops
from jaxops._rewrite.bodies import bodies_of, opened
from jaxops._rewrite.cluster import Facts, cluster_p, is_plain
from jaxops._rewrite.constants import Constants, may_index
from jaxops._rewrite.fusion.stfts import STFTS
from jaxops._rewrite.graph import is_pure_array_operation
from jaxops._rewrite.report import Note

# By the time that a cluster is lowered, nothing asks for their derivatives any more.
_WRAPPERS = ("custom_jvp_call", "custom_vjp_call")
_TRANSFORMS = ("jaxops_fft", "jaxops_site", *STFTS)


def clustered(
    jaxpr: Jaxpr, carries: Sequence[Var], constants: Constants
) -> tuple[Jaxpr, list[Note]]:
    """Also returns a note for each cluster. `carries` are the inputs that a loop writes anew."""
    if not any(eqn.primitive.name in _TRANSFORMS for eqn in jaxpr.eqns):
        return jaxpr, []
    # Many variables share an abstract value, and hashing one takes as long as looking at it.
    verdicts: dict[int, bool] = {}

    def is_plain_once(aval: Any) -> bool:
        return (
            verdicts[id(aval)]
            if id(aval) in verdicts
            else verdicts.setdefault(id(aval), is_plain(aval))
        )

    stretches = _stretches(jaxpr, functools.partial(_is_member, is_plain=is_plain_once))
    equations: list[JaxprEqn] = []
    clusters = []
    needed = {x for x in jaxpr.outvars if isinstance(x, Var)}
    for stretch in reversed(stretches):
        part = stretch if isinstance(stretch, list) else [stretch]
        if isinstance(stretch, list) and any(map(_is_transform, part)):
            x = next(filter(_is_transform, part)).invars[0].aval
            part = [_cluster(jaxpr, part, needed, set(carries), constants)]
            clusters.append(Note(None, "kernel", x, "fused", cluster=part[0]))
        needed.update(x for eqn in part for x in eqn.invars if isinstance(x, Var))
        equations += reversed(part)
    if not clusters:
        return jaxpr, []
    return jaxpr.replace(eqns=equations[::-1], debug_info=jaxpr.debug_info), clusters[::-1]


def _stretches(
    jaxpr: Jaxpr, is_member: Callable[[JaxprEqn], bool]
) -> list[list[JaxprEqn] | JaxprEqn]:
    """Its equations in an order that they can run in, with the members in lists."""
    stretches: list[list[JaxprEqn] | JaxprEqn] = []
    members: dict[JaxprEqn, int] = {}  # With their positions.
    made: dict[Var, JaxprEqn] = {}
    transformed: set[JaxprEqn] = set()
    for position, eqn in enumerate(jaxpr.eqns):
        needed = [made[x] for x in eqn.invars if isinstance(x, Var) and x in made]
        follows = not transformed.isdisjoint(needed)
        if is_member(eqn):
            members[eqn] = position
            made.update(dict.fromkeys(eqn.outvars, eqn))
            transformed.update([eqn] * (follows or _is_transform(eqn)))
        elif follows:
            stretches += [list(members), eqn]
            members, made = {}, {}
        else:
            # It needs no transform of this stretch, so it goes before it, with what it does need.
            moved = {}
            for member in needed:
                if member in members:
                    moved[member] = members.pop(member)
                    needed += (made[x] for x in member.invars if isinstance(x, Var) and x in made)
            stretches += [sorted(moved, key=moved.__getitem__), eqn]
    return [*stretches, list(members)]


def with_loops_held(jaxpr: Jaxpr, notes: Sequence[Note]) -> tuple[Jaxpr, list[Note]]:
    """Puts loops.py's primitive around each loop that it suits, and tells that loop's notes."""
    scans = {eqn: cluster for eqn in jaxpr.eqns if (cluster := loops.only_cluster(eqn))}
    if not scans:
        return jaxpr, list(notes)
    equations = [loops.held(eqn, jaxpr) if eqn in scans else eqn for eqn in jaxpr.eqns]
    around = {cluster: eqn for eqn, cluster in scans.items()}
    notes = [x._replace(loop=around[x.cluster]) if x.cluster in around else x for x in notes]
    return jaxpr.replace(eqns=equations, debug_info=jaxpr.debug_info), notes


def _is_transform(eqn: JaxprEqn) -> bool:
    if eqn.primitive.name == "jaxops_site":
        return "fft" in eqn.params["site"].operation
    return eqn.primitive.name in _TRANSFORMS


def _is_member(eqn: JaxprEqn, is_plain: Callable[[Any], bool]) -> bool:
    if eqn.effects or eqn.ctx.xla_metadata or versions.is_placed_elsewhere(eqn):
        return False
    if not all(is_plain(x.aval) for x in (*eqn.invars, *eqn.outvars)):
        return False
    if eqn.primitive.name in _WRAPPERS and (bodies := bodies_of(eqn)):
        body, consts = opened(bodies[0].jaxpr)
        return not consts and all(
            _is_member(x, is_plain) and not _is_transform(x) for x in body.eqns
        )
    return eqn.primitive.name.startswith(
        ("scatter", "optimization_barrier")
    ) or is_pure_array_operation(eqn)


def _cluster(
    whole: Jaxpr,
    members: Sequence[JaxprEqn],
    needed: set[Var],
    carries: set[Var],
    constants: Constants,
) -> JaxprEqn:
    made = [x for eqn in members for x in eqn.outvars]
    inside = set(made)
    used = (x for eqn in members for x in eqn.invars if isinstance(x, Var) and x not in inside)
    operands, results = list(dict.fromkeys(used)), [x for x in made if x in needed]
    debug_info = whole.debug_info.with_unknown_names()
    body = Jaxpr((), operands, results, list(members), debug_info=debug_info)
    gathers = any(eqn.primitive.name == "gather" for eqn in members)
    facts = tuple(
        Facts(x in carries and x not in needed, constants(x) if gathers and may_index(x) else None)
        for x in operands
    )
    first = next(filter(_is_transform, members))
    # The equations keep their own names, which JAX would otherwise put under this one's.
    source_info = first.source_info.replace(name_stack=type(first.source_info.name_stack)())
    return first.replace(
        primitive=cluster_p,
        invars=[*operands],
        outvars=results,
        params={"jaxpr": body, "facts": facts},
        source_info=source_info,
    )

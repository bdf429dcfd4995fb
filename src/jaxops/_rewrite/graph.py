"""A jaxpr as a graph that rules can walk and edit.

It is first brought to the form that XLA would see: small jits are inlined, and repeated and unused
equations are dropped. Otherwise a rule would miss neighbours, or split a result that XLA shares.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Primitive, Var, jaxprs_in_params, primitives

from jaxops._core import versions
from jaxops._rewrite.report import Note, is_library_file
from jaxops._rewrite.site import Site, site_p

Atom = Any  # A Var or a Literal.

# jax.numpy's functions are shorter. Copying longer ones to each call would slow compilation down.
_MAX_COPIED_EQUATIONS = 100
_REPEATABLE = {"pvary", "stack", "split", "tile"} | {
    primitive.name for primitive in vars(primitives).values() if isinstance(primitive, Primitive)
} - {"rng_uniform", "create_token", "device_put"}


class Graph:
    def __init__(self, jaxpr: Jaxpr, inlines: bool = True) -> None:
        self._jaxpr, self._inlines = jaxpr, inlines
        # The equations in order. Each keeps its position, and None marks one that was removed.
        self._order: list[JaxprEqn | None] = []
        self._positions: dict[JaxprEqn, int] = {}
        self._producers: dict[Var, JaxprEqn] = {}
        self._users: dict[Var, dict[JaxprEqn, None]] = {}
        self._seen: dict[Any, JaxprEqn] = {}
        self._notes: list[tuple[int, Note]] = []
        self.is_edited = False

        self._results = self._add_all(jaxpr, {}, None)
        self._is_result = {x for x in self._results if isinstance(x, Var)}
        for eqn in self.equations()[::-1]:
            self._remove_if_unused(eqn)

    def equations(self) -> list[JaxprEqn]:
        return [eqn for eqn in self._order if eqn is not None]

    def __contains__(self, eqn: JaxprEqn) -> bool:
        return eqn in self._positions

    def position(self, eqn: JaxprEqn) -> int:
        return self._positions[eqn]

    def producer(self, x: Atom) -> JaxprEqn | None:
        return self._producers.get(x) if isinstance(x, Var) else None

    def users(self, x: Var) -> list[JaxprEqn]:
        return list(self._users.get(x, ()))

    def is_result(self, x: Var) -> bool:
        return x in self._is_result

    def is_used_only_by(self, x: Var, equations: Sequence[JaxprEqn]) -> bool:
        return x not in self._is_result and all(eqn in equations for eqn in self._users.get(x, ()))

    def only_user(self, x: Var) -> JaxprEqn | None:
        users = self._users.get(x, {})
        return next(iter(users)) if len(users) == 1 and x not in self._is_result else None

    def replace(self, old: JaxprEqn, **changes: Any) -> JaxprEqn:
        """Changes an equation but not its results, and removes what only the old one used."""
        new, position = old.replace(**changes), self._positions[old]
        self._unlink(old)
        self._link(new, position)
        pending = list(old.invars)
        while pending:
            if (eqn := self.producer(pending.pop())) and self._remove_if_unused(eqn):
                pending += eqn.invars
        self.is_edited = True
        return new

    def replace_by_site(self, old: JaxprEqn, operands: Sequence[Atom], site: Site) -> JaxprEqn:
        return self.replace(old, primitive=site_p, invars=list(operands), params={"site": site})

    def note(self, eqn: JaxprEqn, note: Note) -> None:
        self._notes.append((self._positions[eqn], note))

    def notes(self) -> list[Note]:
        return [note for _, note in sorted(self._notes, key=lambda pair: pair[0])]

    def to_jaxpr(self) -> Jaxpr:
        debug_info = self._jaxpr.debug_info
        return self._jaxpr.replace(
            eqns=self.equations(), outvars=self._results, debug_info=debug_info
        )

    def _add_all(self, jaxpr: Jaxpr, names: dict[Var, Atom], call: JaxprEqn | None) -> list[Atom]:
        """Adds the program's own equations, or those of the body of `call`. Returns its results."""

        def renamed(atoms: Sequence[Atom]) -> list[Atom]:
            return [names.get(x, x) if isinstance(x, Var) else x for x in atoms]

        calls = Counter(eqn.params["jaxpr"] for eqn in jaxpr.eqns if eqn.primitive.name == "jit")
        for original in jaxpr.eqns:
            eqn = original.replace(invars=renamed(original.invars))
            if call:
                eqn = _moved_to(eqn, call, jaxpr)
            if jaxpr is not self._jaxpr:
                # A body may be inlined more than once.
                eqn.outvars = [Var(x.aval) for x in eqn.outvars]
            if (
                self._inlines
                and eqn.primitive.name == "jit"
                and _may_inline(eqn, calls[eqn.params["jaxpr"]])
            ):
                body = eqn.params["jaxpr"].jaxpr
                results = self._add_all(body, dict(zip(body.invars, eqn.invars, strict=True)), eqn)
            elif eqn.primitive.name in ("jaxops_cluster", "jaxops_loop"):
                # Accelerated code may have new neighbours here.
                body = eqn.params["jaxpr"]
                results = self._add_all(body, dict(zip(body.invars, eqn.invars, strict=True)), call)
                self.is_edited = True
            else:
                results = self._add(eqn).outvars
            names.update(zip(original.outvars, results, strict=True))
        return renamed(jaxpr.outvars)

    def _add(self, eqn: JaxprEqn) -> JaxprEqn:
        """Returns the equation, or an earlier one that computes the same."""
        if (key := _identity(eqn)) and (earlier := self._seen.setdefault(key, eqn)) is not eqn:
            return earlier
        # An unused result is marked as such, but a repeat of the equation may yet use it.
        eqn.outvars = [x if type(x) is Var else Var(x.aval) for x in eqn.outvars]
        self._order.append(None)
        self._link(eqn, len(self._order) - 1)
        return eqn

    def _link(self, eqn: JaxprEqn, position: int) -> None:
        self._order[position], self._positions[eqn] = eqn, position
        self._producers.update(dict.fromkeys(eqn.outvars, eqn))
        for x in _variables(eqn.invars):
            self._users.setdefault(x, {})[eqn] = None

    def _unlink(self, eqn: JaxprEqn) -> None:
        self._order[self._positions.pop(eqn)] = None
        for x in eqn.outvars:
            del self._producers[x]
        for x in _variables(eqn.invars):
            self._users[x].pop(eqn, None)

    def _remove_if_unused(self, eqn: JaxprEqn) -> bool:
        if eqn.effects or any(self._users.get(x) or x in self._is_result for x in eqn.outvars):
            return False
        self._unlink(eqn)
        return True


def as_function(
    equations: Sequence[JaxprEqn], source: Atom
) -> tuple[Callable[..., jax.Array], list[Atom]]:
    """A function that gives the last equation's result, and its operands, `source` being first."""
    inside = {source, *(x for eqn in equations for x in eqn.outvars)}
    others = dict.fromkeys(
        x for eqn in equations for x in _variables(eqn.invars) if x not in inside
    )
    operands = [source, *others]

    def function(*arrays: jax.Array) -> jax.Array:
        values = dict(zip(operands, arrays, strict=True))
        for eqn in equations:
            inputs = (values[x] if isinstance(x, Var) else x.val for x in eqn.invars)
            results = eqn.primitive.bind(*inputs, **eqn.params)
            listed = results if eqn.primitive.multiple_results else [results]
            values.update(zip(eqn.outvars, listed, strict=True))
        return values[equations[-1].outvars[0]]

    return function, operands


def is_library_code(jaxpr: Jaxpr) -> bool:
    """Such a jaxpr is cached, so its source lines are those of whoever called it first."""
    name = jaxpr.debug_info.func_filename or ""
    # The jits that accelerate itself makes hold the user's own lines.
    return is_library_file(name) and not name.startswith(os.path.dirname(__file__))


def _variables(atoms: Sequence[Atom]) -> Iterator[Var]:
    return (x for x in atoms if isinstance(x, Var))


def _moved_to(eqn: JaxprEqn, call: JaxprEqn, body: Jaxpr) -> JaxprEqn:
    origin = call if is_library_code(body) else eqn
    names = call.source_info.name_stack.extend(f"jit({call.params['name']})")
    source_info = origin.source_info.replace(name_stack=names + eqn.source_info.name_stack)
    return eqn.replace(source_info=source_info)


def _may_inline(call: JaxprEqn, count: int) -> bool:
    body = call.params["jaxpr"]
    if call.effects or body.consts or not versions.is_plain_jit(call):
        return False
    return count == 1 or _is_short(body.jaxpr)


def _is_short(jaxpr: Jaxpr) -> bool:
    room, pending = _MAX_COPIED_EQUATIONS, [jaxpr]
    while pending and (room := room - len(pending[-1].eqns)) >= 0:
        eqns = pending.pop().eqns
        pending += (eqn.params["jaxpr"].jaxpr for eqn in eqns if eqn.primitive.name == "jit")
    return room >= 0


def is_pure_array_operation(eqn: JaxprEqn) -> bool:
    name = eqn.primitive.name
    if eqn.effects or not (name in _REPEATABLE or name.startswith("jaxops_")):
        return False
    return next(jaxprs_in_params(eqn.params), None) is None


def _identity(eqn: JaxprEqn) -> Any:
    """Equal for equations that are known to compute the same; None for any other kind."""
    if not is_pure_array_operation(eqn):
        return None
    operands = (
        (x.aval, np.asarray(x.val).tobytes()) if isinstance(x, Literal) else x for x in eqn.invars
    )
    try:
        hash(key := (eqn.primitive, eqn.ctx, *eqn.params.items(), *operands))
    except TypeError:
        return None
    return key

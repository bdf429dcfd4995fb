"""A jaxpr as a graph that rules can walk and edit.

It is first brought to the form that XLA would see: small calls are inlined, and repeated and unused
equations are dropped. Otherwise a rule would miss neighbours, or split a result that XLA shares.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import (
    Jaxpr,
    JaxprEqn,
    Literal,
    Primitive,
    Var,
    jaxpr_as_fun,
    jaxprs_in_params,
    new_jaxpr_eqn,
    no_effects,
    primitives,
)

from jaxops._core import versions
from jaxops._core.lowering import standard_promotion
from jaxops._core.marks import Mark, mark_of, parsed
from jaxops._rewrite.bodies import bodies_of, opened
from jaxops._rewrite.notes import Note, is_library_file

Atom = Any  # A Var or a Literal.
# The index of an equation. Those that replace it add their own index, and so sort in its place.
Position = tuple[int, ...]

# jax.numpy's functions are shorter. Copying longer ones to each call would slow compilation down.
_MAX_COPIED_EQUATIONS = 100
_SCALINGS = ("mul", "div")
_NORM_SCOPE = "jaxops.norm"  # It names a norm whose own traceback gives way to that of a call.
_REPEATABLE = {"pvary", "stack", "split", "tile"} | {
    primitive.name for primitive in vars(primitives).values() if isinstance(primitive, Primitive)
} - {"rng_uniform", "create_token", "device_put"}


def is_jit(eqn: JaxprEqn) -> bool:
    """Whether it calls a jitted function, and means no more than that function's equations."""
    return eqn.primitive.name == "jit" and versions.is_plain_jit(eqn)


class Graph:
    def __init__(
        self,
        jaxpr: Jaxpr,
        may_inline: Callable[[JaxprEqn], bool] = is_jit,
        is_kept: Callable[[JaxprEqn], bool] = lambda eqn: False,
    ) -> None:
        """`is_kept` picks the equations that stay even if nothing uses their results."""
        self._jaxpr, self._may_inline = jaxpr, may_inline
        self._positions: dict[JaxprEqn, Position] = {}
        self._producers: dict[Var, JaxprEqn] = {}
        self._users: dict[Var, dict[JaxprEqn, None]] = {}
        self._seen: dict[Any, JaxprEqn] = {}
        self._notes: list[tuple[Position, Note]] = []
        self.is_edited = False

        self._results = self._add_all(jaxpr, {}, None)
        self._is_result = {x for x in self._results if isinstance(x, Var)}
        for eqn in self.equations()[::-1]:
            if not is_kept(eqn):
                self._remove_if_unused(eqn)

    def equations(self) -> list[JaxprEqn]:
        return sorted(self._positions, key=self._positions.__getitem__)

    def __contains__(self, eqn: JaxprEqn) -> bool:
        return eqn in self._positions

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
        return self._splice(old, [old.replace(**changes)])

    def replace_by_call(
        self,
        old: JaxprEqn,
        function: Callable[..., Any],
        operands: Sequence[Atom],
        origin: JaxprEqn | None = None,
    ) -> JaxprEqn:
        """Computes its results by `function` instead, and returns the last new equation."""
        return self._splice(old, equations_of(function, operands, old.outvars, origin or old))

    def _splice(self, old: JaxprEqn, equations: Sequence[JaxprEqn]) -> JaxprEqn:
        position = self._positions[old]
        self._unlink(old)
        for index, eqn in enumerate(equations):
            self._link(eqn, (*position, index))
        pending = list(old.invars)
        while pending:
            if (producer := self.producer(pending.pop())) and self._remove_if_unused(producer):
                pending += producer.invars
        self.is_edited = True
        return equations[-1]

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

        bodies = {eqn: bodies_of(eqn) for eqn in jaxpr.eqns if self._may_inline(eqn)}
        calls = Counter(body.jaxpr for found in bodies.values() for body in found)
        for original in jaxpr.eqns:
            eqn = original.replace(invars=renamed(original.invars))
            if call:
                eqn = _moved_to(eqn, call)
                # A body may be inlined more than once.
                eqn.outvars = [Var(x.aval) for x in eqn.outvars]
            whole = next((body.jaxpr for body in bodies.get(original, ())), None)
            if whole is not None and not eqn.effects and _is_worth_copying(whole, calls[whole]):
                body = opened(whole)[0]
                results = self._add_all(body, dict(zip(body.invars, eqn.invars, strict=True)), eqn)
            else:
                results = self._add(self._without_a_literal_to_cast(eqn)).outvars
            names.update(zip(original.outvars, results, strict=True))
        return renamed(jaxpr.outvars)

    def _without_a_literal_to_cast(self, eqn: JaxprEqn) -> JaxprEqn:
        """If it is traced again, JAX casts a literal by NumPy's rules, which do not saturate."""
        if eqn.primitive.name != "convert_element_type" or not isinstance(eqn.invars[0], Literal):
            return eqn
        return eqn.replace(invars=[*self._add(_copy_of(eqn.invars[0])).outvars])

    def _add(self, eqn: JaxprEqn) -> JaxprEqn:
        """Returns the equation, or an earlier one that computes the same."""
        if (key := _identity(eqn)) and (earlier := self._seen.setdefault(key, eqn)) is not eqn:
            return earlier
        # An unused result is marked as such, but a repeat of the equation may yet use it.
        eqn.outvars = [x if type(x) is Var else Var(x.aval) for x in eqn.outvars]
        self._link(eqn, (len(self._positions),))
        return eqn

    def _link(self, eqn: JaxprEqn, position: Position) -> None:
        self._positions[eqn] = position
        self._producers.update(dict.fromkeys(eqn.outvars, eqn))
        for x in _variables(eqn.invars):
            self._users.setdefault(x, {})[eqn] = None

    def _unlink(self, eqn: JaxprEqn) -> None:
        del self._positions[eqn]
        for x in eqn.outvars:
            del self._producers[x]
        for x in _variables(eqn.invars):
            self._users[x].pop(eqn, None)

    def _remove_if_unused(self, eqn: JaxprEqn) -> bool:
        if eqn.effects or any(self._users.get(x) or x in self._is_result for x in eqn.outvars):
            return False
        self._unlink(eqn)
        return True


def equations_of(
    function: Callable[..., Any],
    operands: Sequence[Atom],
    results: Sequence[Atom],
    origin: JaxprEqn,
) -> list[JaxprEqn]:
    """Traces the function to equations between those atoms, with the source of `origin`."""
    types = [x.aval for x in operands]
    # Every dtype is explicit here, and the program may have been traced under other settings.
    with origin.ctx.manager, jax.enable_x64(True), jax.disable_jit(False), standard_promotion():
        traced = jax.make_jaxpr(function)(*types)
        if traced.consts:
            # The jaxpr around the equations cannot take on consts, but a jit of their own can.
            traced = jax.make_jaxpr(jax.jit(jaxpr_as_fun(traced)))(*types)
    jaxpr = traced.jaxpr
    names: dict[Var, Atom] = dict(zip(jaxpr.invars, operands, strict=True))
    equations = list(jaxpr.eqns)
    for x, result in zip(jaxpr.outvars, results, strict=True):
        if not isinstance(x, Var) or x in names:
            # The function hands on a literal, an operand or another of its results.
            equations.append(_copy_of(x))
            (x,) = equations[-1].outvars
        names[x] = result
    return [
        eqn.replace(
            invars=[names[x] if isinstance(x, Var) else x for x in eqn.invars],
            outvars=[names.setdefault(x, Var(x.aval)) for x in eqn.outvars],
            source_info=origin.source_info,
            ctx=origin.ctx,
        )
        for eqn in equations
    ]


def _copy_of(x: Atom) -> JaxprEqn:
    return new_jaxpr_eqn([x], [Var(x.aval)], primitives.copy_p, {}, no_effects)


def jaxpr_of(equations: Sequence[JaxprEqn], results: Sequence[Var], whole: Jaxpr) -> Jaxpr:
    """Some equations of `whole` as a jaxpr, whose inputs are the variables that they read."""
    made = {x for eqn in equations for x in eqn.outvars}
    operands = dict.fromkeys(
        x for eqn in equations for x in _variables(eqn.invars) if x not in made
    )
    debug_info = whole.debug_info.with_unknown_names()
    return Jaxpr((), list(operands), list(results), list(equations), debug_info=debug_info)


def is_library_call(eqn: JaxprEqn) -> bool:
    """JAX caches such a call's jaxpr, so its source lines are those of whoever called it first."""
    if eqn.primitive.name != "jit" or mark_of(eqn) in (Mark.ACCELERATE, Mark.LARGE_CONVOLUTIONS):
        return False
    return is_library_file(opened(eqn.params["jaxpr"])[0].debug_info.func_filename or "")


def is_norm(eqn: JaxprEqn) -> bool:
    """Whether it is a scaling that JAX's FFT or its derivative wrote, and not one of the user's."""
    return eqn.primitive.name in _SCALINGS and (
        versions.is_from_jaxs_fft(eqn) or _NORM_SCOPE in str(eqn.source_info.name_stack)
    )


def is_numeric(aval: Any) -> bool:
    """Whether it is an array of numbers or booleans."""
    if not isinstance(aval, jax.core.ShapedArray):
        return False
    return aval.dtype == bool or jax.dtypes.issubdtype(aval.dtype, np.number)


def is_plain(aval: Any) -> bool:
    """Whether it is an array of numbers, of a known size, that no mesh has a say in."""
    return (
        is_numeric(aval)
        and all(isinstance(size, int) and size > 0 for size in aval.shape)
        and aval.sharding.mesh.empty
    )


def _variables(atoms: Sequence[Atom]) -> Iterator[Var]:
    return (x for x in atoms if isinstance(x, Var))


def _moved_to(eqn: JaxprEqn, call: JaxprEqn) -> JaxprEqn:
    origin = call if is_library_call(call) else eqn
    names = call.source_info.name_stack
    if call.primitive.name == "jit":
        names = names.extend(f"jit({parsed(call.params['name'])[1]})")
    names += eqn.source_info.name_stack
    if is_norm(eqn) or (eqn.primitive.name in _SCALINGS and versions.calls_jaxs_fft(call)):
        names = names.extend(_NORM_SCOPE)
    return eqn.replace(source_info=origin.source_info.replace(name_stack=names))


def _is_worth_copying(whole: Any, count: int) -> bool:
    jaxpr, consts = opened(whole)
    return not consts and (count == 1 or _is_short(jaxpr))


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

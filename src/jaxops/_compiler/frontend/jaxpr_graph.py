"""A jaxpr as a graph that the frontend can walk and edit.

The jaxpr is first brought to the form that XLA would see: small calls are inlined, and repeated and
unused equations are dropped. Otherwise a rule would miss neighbours, or split a shared result.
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
    jaxprs_in_params,
    new_jaxpr_eqn,
    no_effects,
    primitives,
)

from jaxops._compiler.decisions import is_library_file
from jaxops._compiler.frontend.bodies import bodies_of, opened
from jaxops._core import versions
from jaxops._core.lowering import standard_promotion
from jaxops._core.marks import Mark, mark_of, parsed

Atom = Any  # A Var or a Literal.
# The index of an equation. Its replacements append an index of their own, and so sort in its place.
Position = tuple[int, ...]

# jax.numpy's functions are shorter. Copying longer ones to each call would slow compilation down.
_MAX_COPIED_EQUATIONS = 100
_SCALINGS = ("mul", "div")
_NORM_SCOPE = "jaxops.norm"  # A name scope that marks a norm once its own traceback is lost.
_REPEATABLE = {"pvary", "stack", "unstack", "split", "tile"} | {
    primitive.name for primitive in vars(primitives).values() if isinstance(primitive, Primitive)
} - {"rng_uniform", "create_token", "device_put"}


def is_jit(eqn: JaxprEqn) -> bool:
    """Whether the equation is a call of a jitted function that means no more than its body."""
    return eqn.primitive.name == "jit" and versions.is_plain_jit(eqn)


class JaxprGraph:
    def __init__(
        self,
        jaxpr: Jaxpr,
        may_inline: Callable[[JaxprEqn], bool] = is_jit,
        is_kept: Callable[[JaxprEqn], bool] = lambda eqn: False,
        copies_libraries: bool = False,
    ) -> None:
        """`is_kept` picks the equations that stay even if nothing uses their results.

        With `copies_libraries`, JAX's own functions are inlined however often they are called.
        """
        self._copies_libraries = copies_libraries
        self._jaxpr, self._may_inline = jaxpr, may_inline
        self._positions: dict[JaxprEqn, Position] = {}
        self._producers: dict[Var, JaxprEqn] = {}
        self._users: dict[Var, dict[JaxprEqn, None]] = {}
        self._seen: dict[Any, JaxprEqn] = {}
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

    def made_by(self, x: Atom, name: str) -> JaxprEqn | None:
        """Returns the producer of a value, if its primitive has that name."""
        eqn = self.producer(x)
        return eqn if eqn and eqn.primitive.name == name else None

    def users(self, x: Var) -> list[JaxprEqn]:
        return list(self._users.get(x, ()))

    def is_result(self, x: Var) -> bool:
        return x in self._is_result

    def is_used_only_by(self, x: Var, equations: Sequence[JaxprEqn]) -> bool:
        return x not in self._is_result and all(eqn in equations for eqn in self._users.get(x, ()))

    def replace(self, old: JaxprEqn, **changes: Any) -> None:
        """Changes an equation but not its results, and removes what only the old one used."""
        self._splice(old, [old.replace(**changes)])

    def replace_by_call(
        self,
        old: JaxprEqn,
        function: Callable[..., Any],
        operands: Sequence[Atom],
        origin: JaxprEqn | None = None,
    ) -> None:
        """Computes the results of `old` by `function`."""
        self._splice(old, equations_of(function, operands, old.outvars, origin or old))

    def _splice(self, old: JaxprEqn, equations: Sequence[JaxprEqn]) -> None:
        position = self._positions[old]
        self._unlink(old)
        for index, eqn in enumerate(equations):
            self._link(eqn, (*position, index))
        pending = list(old.invars)
        while pending:
            if (producer := self.producer(pending.pop())) and self._remove_if_unused(producer):
                pending += producer.invars
        self.is_edited = True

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
            count = 1 if self._copies_libraries and is_library_call(original) else calls[whole]
            if whole is not None and not eqn.effects and _is_worth_copying(whole, count):
                body = opened(whole)[0]
                results = self._add_all(body, dict(zip(body.invars, eqn.invars, strict=True)), eqn)
            else:
                results = self._add(self._without_a_literal_to_cast(eqn)).outvars
            names.update(zip(original.outvars, results, strict=True))
        return renamed(jaxpr.outvars)

    def _without_a_literal_to_cast(self, eqn: JaxprEqn) -> JaxprEqn:
        """Copies a literal that is cast, which JAX would fold by NumPy's rules and not saturate."""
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
    is_final: bool = False,
) -> list[JaxprEqn]:
    """Traces the function to equations between those atoms, with the source line of `origin`.

    Final equations will only be lowered. They keep the source lines that the function gives them,
    and their types lack the varying axes of a `shard_map`, which JAX tracks only as it traces one.
    """
    types = [x.aval for x in operands]
    if is_final:
        types = [jax.core.ShapedArray(x.shape, x.dtype, sharding=x.sharding) for x in types]
    # Every dtype is explicit here, and the program may have been traced under other settings.
    with origin.ctx.manager, jax.enable_x64(True), jax.disable_jit(False), standard_promotion():
        traced = jax.make_jaxpr(function)(*types)
        jaxpr = traced.jaxpr
        equations = [*map(holder_of, jaxpr.constvars, traced.consts), *jaxpr.eqns]
    names: dict[Var, Atom] = dict(zip(jaxpr.invars, operands, strict=True))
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
            source_info=(eqn if is_final else origin).source_info,
            ctx=(eqn if is_final else origin).ctx,
        )
        for eqn in equations
    ]


@jax.enable_x64(True)
def holder_of(x: Var, value: Any) -> JaxprEqn:
    """Returns a jit that gives `x` its value, since the jaxpr around it cannot take new consts."""

    # The unused operand keeps `ensure_compile_time_eval` from running the jit at once.
    (eqn,) = jax.make_jaxpr(jax.jit(lambda _: primitives.copy_p.bind(value)))(np.False_).eqns
    return eqn.replace(invars=[Literal(np.False_, y.aval) for y in eqn.invars], outvars=[x])


def _copy_of(x: Atom) -> JaxprEqn:
    return new_jaxpr_eqn([x], [Var(x.aval)], primitives.copy_p, {}, no_effects)


def jaxpr_of(equations: Sequence[JaxprEqn], results: Sequence[Var], whole: Jaxpr) -> Jaxpr:
    """Returns some equations of `whole` as a jaxpr, whose inputs are the variables they read."""
    made = {x for eqn in equations for x in eqn.outvars}
    operands = dict.fromkeys(
        x for eqn in equations for x in _variables(eqn.invars) if x not in made
    )
    debug_info = whole.debug_info.with_unknown_names()
    return Jaxpr((), list(operands), list(results), list(equations), debug_info=debug_info)


def is_library_call(eqn: JaxprEqn) -> bool:
    """Whether the equation calls a function of JAX or jaxops.

    JAX caches such a function's jaxpr, so its source lines are those of whoever called it first.
    """
    if eqn.primitive.name != "jit" or mark_of(eqn) in (Mark.ACCELERATE, Mark.LARGE_CONVOLUTIONS):
        return False
    return is_library_file(opened(eqn.params["jaxpr"])[0].debug_info.func_filename or "")


def is_norm(eqn: JaxprEqn) -> bool:
    """Whether the equation is a scaling that JAX's FFT or its derivative wrote, not the user."""
    # `fftfreq` lies in the same file of JAX's, and may multiply integers.
    if eqn.primitive.name not in _SCALINGS or eqn.outvars[0].aval.dtype.kind not in "fc":
        return False
    return versions.is_from_jaxs_fft(eqn) or _NORM_SCOPE in str(eqn.source_info.name_stack)


def is_numeric(aval: Any) -> bool:
    """Whether the type is that of an array of numbers or booleans."""
    if not isinstance(aval, jax.core.ShapedArray):
        return False
    return aval.dtype == bool or jax.dtypes.issubdtype(aval.dtype, np.number)


def is_nonempty(aval: Any) -> bool:
    """Whether the array is known to have elements, whatever the values of any symbolic sizes."""
    try:
        return all(size > 0 for size in aval.shape)
    except jax.errors.InconclusiveDimensionOperation:
        return False


def is_sized(aval: Any) -> bool:
    """Whether the type is that of an array of numbers with a known size, which is not zero."""
    return is_numeric(aval) and all(isinstance(size, int) and size > 0 for size in aval.shape)


def is_plain(aval: Any) -> bool:
    """Whether the type is sized, and on no mesh."""
    return is_sized(aval) and aval.sharding.mesh.empty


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
    """Returns a key that is equal for equations that compute the same, or None if it has none."""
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

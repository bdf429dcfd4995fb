"""Tells quickly whether the compiler could speed a program up at all."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import Jaxpr, Var

from jaxops._compiler.bands.screening import may_have_bands
from jaxops._compiler.codegen.movement import MIN_NATIVE_BYTES, VIEWS
from jaxops._compiler.frontend.bodies import nested_equations, opened


def has_own_primitives(program: Any) -> bool:
    return any(eqn.primitive.name.startswith("jaxops_") for eqn in nested_equations([program]))


def may_gain(program: Any, with_convolutions: bool) -> bool:
    names = {eqn.primitive.name for eqn in nested_equations([program])}
    if "fft" in names or any(name.startswith("jaxops_") for name in names):
        return True
    if with_convolutions and "conv_general_dilated" in names:
        return True
    jaxpr = opened(program)[0]
    if "transpose" in names and any(_transposed(jaxpr, [0] * len(jaxpr.invars))):
        return True
    return may_have_bands(program)


def _transposed(jaxpr: Jaxpr, inputs: Sequence[int | None]) -> list[int | None]:
    """Counts the large transposes between the program's arguments and each result of the jaxpr.

    None stands for a value that anything else has gone into. Without a transform beside it, only a
    transpose that leads straight from an argument to a result can gain.
    """
    counts: dict[Any, int | None] = dict(zip(jaxpr.invars, inputs, strict=True))

    def count_of(x: Any) -> int | None:
        return counts.get(x) if isinstance(x, Var) else None

    for eqn in jaxpr.eqns:
        name = eqn.primitive.name
        if name == "jit":
            given = list(map(count_of, eqn.invars))
            if any(count is not None for count in given):
                found = _transposed(opened(eqn.params["jaxpr"])[0], given)
                counts.update(zip(eqn.outvars, found, strict=True))
        elif name in (*VIEWS, "transpose") and (count := count_of(eqn.invars[0])) is not None:
            counts[eqn.outvars[0]] = count + (name == "transpose" and _is_large(eqn.invars[0].aval))
    return list(map(count_of, jaxpr.outvars))


def _is_large(x: Any) -> bool:
    return isinstance(x.size, int) and x.size * x.dtype.itemsize >= min(MIN_NATIVE_BYTES.values())

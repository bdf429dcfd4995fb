"""The jaxprs inside JAX's own control flow and calls, and which operands reach them unchanged.

Any other primitive that holds a jaxpr may give it a meaning of its own, as a Pallas kernel does.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jaxops._core import versions


class Body(NamedTuple):
    parameter: str
    jaxpr: Any  # An open or closed jaxpr, or None for one that a linear solve was not given.
    # For each of the body's first inputs, the operand that it is, or is a slice of; else None.
    operands: Sequence[Any]
    carries: range = range(0)  # The positions of a loop's carries among the body's inputs.


def opened(jaxpr: Any) -> tuple[Jaxpr, Sequence[Any]]:
    return (jaxpr.jaxpr, jaxpr.consts) if isinstance(jaxpr, ClosedJaxpr) else (jaxpr, ())


def reclosed(jaxpr: Jaxpr, like: Any) -> Any:
    """Undoes `opened`, for a new version of the open or closed jaxpr `like`."""
    return ClosedJaxpr(jaxpr, like.consts) if isinstance(like, ClosedJaxpr) else jaxpr


def nested_equations(parameters: Iterable[Any]) -> Iterator[JaxprEqn]:
    """Yields the equations of every jaxpr among these parameters, at any depth."""
    pending, seen = list(parameters), set()
    while pending:
        parameter = pending.pop()
        if isinstance(parameter, tuple):
            pending += parameter
        elif isinstance(parameter, Jaxpr | ClosedJaxpr) and parameter not in seen:
            seen.add(parameter)
            for eqn in opened(parameter)[0].eqns:
                yield eqn
                pending += eqn.params.values()


def count_carries(scan: JaxprEqn) -> int:
    """Counts a scan's carries. Its other results are stacked, and so gain an axis."""
    pairs = zip(scan.outvars, scan.params["jaxpr"].jaxpr.outvars, strict=True)
    return sum(getattr(x.aval, "ndim", 0) == getattr(y.aval, "ndim", 0) for x, y in pairs)


def trip_count(eqn: JaxprEqn) -> int:
    """Returns how often the equation runs its bodies, or 1 if that is not known."""
    length = eqn.params["length"] if eqn.primitive.name == "scan" else 1
    return length if isinstance(length, int) else 1


# The primitives that run one jaxpr once, on their operands, with the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}
REGION = "jaxops_region"  # The primitive that runs a jaxpr on each device's shards.


def _call(eqn: JaxprEqn) -> list[Body]:
    parameter = CALLS.get(eqn.primitive.name, "jaxpr")
    return [Body(parameter, eqn.params[parameter], eqn.invars)]


def _scan(eqn: JaxprEqn) -> list[Body]:
    body, carries = eqn.params["jaxpr"], count_carries(eqn)
    pairs = zip(eqn.invars, body.jaxpr.invars, strict=True)
    end = sum(getattr(x.aval, "ndim", 0) == getattr(y.aval, "ndim", 0) for x, y in pairs)
    operands = [None if end - carries <= i < end else x for i, x in enumerate(eqn.invars)]
    return [Body("jaxpr", body, operands, range(end - carries, end))]


def _while(eqn: JaxprEqn) -> list[Body]:
    first, second = eqn.params["cond_nconsts"], eqn.params["body_nconsts"]
    carries = range(second, second + len(eqn.outvars))
    return [
        Body("cond_jaxpr", eqn.params["cond_jaxpr"], eqn.invars[:first]),
        Body("body_jaxpr", eqn.params["body_jaxpr"], eqn.invars[first : first + second], carries),
    ]


def _cond(eqn: JaxprEqn) -> list[Body]:
    return [Body("branches", branch, eqn.invars[1:]) for branch in eqn.params["branches"]]


def _linear_solve(eqn: JaxprEqn) -> list[Body]:
    operands = iter(eqn.invars)
    pairs = zip(eqn.params["jaxprs"], eqn.params["const_lengths"], strict=True)
    return [Body("jaxprs", jaxpr, list(itertools.islice(operands, n))) for jaxpr, n in pairs]


_BODIES: dict[str, Callable[[JaxprEqn], list[Body]]] = {
    **dict.fromkeys(CALLS, _call),
    **dict.fromkeys(("shard_map", REGION), _call),
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    "custom_linear_solve": _linear_solve,
}


def bodies_of(eqn: JaxprEqn) -> list[Body]:
    """Returns the bodies of an equation that the compiler may enter, and none for any other."""
    if eqn.primitive.name not in _BODIES or versions.is_placed_elsewhere(eqn.ctx):
        return []
    try:
        return _BODIES[eqn.primitive.name](eqn)
    except KeyError:
        return []  # A later JAX has renamed a parameter.


def with_bodies(eqn: JaxprEqn, bodies: Sequence[Body]) -> dict[str, Any]:
    """Returns the equation's parameters, with the jaxprs of `bodies`."""
    params = dict(eqn.params)
    for name, group in itertools.groupby(bodies, lambda body: body.parameter):
        jaxprs, old = [body.jaxpr for body in group], params[name]
        params[name] = getattr(old, "_make", tuple)(jaxprs) if isinstance(old, tuple) else jaxprs[0]
    return params

"""The report's rows for what the devices send to each other."""

from collections.abc import Iterator, Sequence
from typing import Any

from jaxops._compiler.decisions import EXCHANGE, Decision
from jaxops._distributed.collectives import all_gather_p, exchange_p


def exchange_decisions(equations: Sequence[Any]) -> Iterator[Decision]:
    for eqn in (eqn for eqn in equations if eqn.primitive in (exchange_p, all_gather_p)):
        x, y, names = (
            eqn.invars[0].aval,
            eqn.outvars[0].aval,
            ", ".join(map(str, eqn.params["names"])),
        )
        is_exchange = eqn.primitive is exchange_p
        own = x.size // eqn.params.get("parts", 1)
        reason = f"each device sends {(y.size - own) * x.dtype.itemsize:,} bytes along {names}"
        operation = "all_to_all" if is_exchange else "all_gather"
        yield Decision(eqn.source_info.traceback, operation, x, EXCHANGE, reason)

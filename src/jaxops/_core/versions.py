"""Everything that differs between the supported versions of JAX, or is about to."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import batching
from jaxlib import xla_client


def uses_shardy() -> bool:
    """Whether Shardy partitions programs. A JAX that has dropped the option always uses it."""
    return getattr(jax.config, "jax_use_shardy_partitioner", True)


def define_batching(primitive: Primitive, rule: Callable[..., tuple[Any, Any]]) -> None:
    """Registers `rule(operands, mapped_axes, **params)`, for calls with a mapped operand.

    JAX is retiring the table that takes such rules. The one that stays also sees calls in which
    nothing is mapped.
    """

    def batch(
        axis_data: Any, operands: Sequence[Any], mapped: Sequence[int | None], **params: Any
    ) -> tuple[Any, Any]:
        if any(axis is not None for axis in mapped):
            return rule(operands, mapped, **params)
        result = primitive.bind(*operands, **params)
        return result, [None] * len(result) if primitive.multiple_results else None

    batching.fancy_primitive_batchers[primitive] = batch


def try_handler(name: str, handler: Any) -> None:
    """Registers a CPU handler at once, which raises if XLA refuses it.

    JAX's own function waits until the backend starts. A jaxlib that has moved this one is trusted.
    """
    register = getattr(getattr(xla_client, "_xla", None), "register_custom_call_target", None)
    if register is not None:
        register(name, handler, "cpu", api_version=1)


def is_plain_jit(eqn: JaxprEqn) -> bool:
    """Whether a call of a jitted function says nothing about shardings, memory or compilation."""
    params = eqn.params
    try:
        shardings = (*params["in_shardings"], *params["out_shardings"])
        asked = (*params["in_layouts"], *params["out_layouts"], *params["donated_invars"])
        return (
            all(type(sharding).__name__ == "UnspecifiedValue" for sharding in shardings)
            and not any((*asked, params["compiler_options_kvs"], eqn.ctx.xla_metadata))
            and not getattr(params["inline"], "name", "").startswith("XLA")
            and not is_placed_elsewhere(eqn)
        )
    except KeyError:
        return False


def is_placed_elsewhere(eqn: JaxprEqn) -> bool:
    """Whether `compute_on` has moved the equation to the host, or to a stream of its own."""
    return _names_a_compute_type(eqn.ctx)


@functools.lru_cache(maxsize=64)
def _names_a_compute_type(context: Any) -> bool:
    # Newer versions show it nowhere else.
    return bool(re.search(r"\bcompute_\w+=(?!None)", repr(context)))


def name_and_parameters(eqn: JaxprEqn) -> tuple[str, dict[str, Any]]:
    """From JAX 0.11 on, operations such as custom_root share one primitive, which holds them."""
    if held := eqn.params.get("_prim"):
        return type(held).__name__, getattr(held, "params", {})
    return eqn.primitive.name, eqn.params

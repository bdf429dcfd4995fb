"""Lets `jax.export` serialise functions that hold jaxops's custom calls."""

import jax.export

from jaxops._core import native


def export_safety_checks() -> list[jax.export.DisabledSafetyCheck]:
    """Returns the checks that `jax.export.export` must skip to serialise jaxops's custom calls.

    JAX guarantees compatibility only for its own custom-call targets. Every later release of jaxops
    supports the targets of this one, so a process only has to import jaxops to run the result.

    Example:
        >>> checks = jaxops.export_safety_checks()
        >>> exported = jax.export.export(jax.jit(jaxops.transpose), disabled_checks=checks)
        >>> data = exported(jnp.ones((2, 3))).serialize()
        >>> jax.export.deserialize(data).call(jnp.ones((2, 3))).shape
        (3, 2)
    """
    names = native.cpu_module().handlers()
    targets = (name for name in names if native.CAPTURABLE not in name and name != native.FUSED)
    return [jax.export.DisabledSafetyCheck.custom_call(target) for target in targets]

"""Runs a program on a mesh, and compares it with the plain one."""

import re
from collections import Counter

import jax
import numpy as np
from jax.sharding import AxisType

import jaxops
from support import assert_close
from support.rewriting import plain_result

KINDS = {kind.name: kind for kind in (AxisType.Auto, AxisType.Explicit)}


def mesh_of(*shape, kind=AxisType.Auto):
    devices = np.reshape(jax.devices()[: np.prod(shape)], shape)
    return jax.sharding.Mesh(devices, tuple("xyz"[: len(shape)]), axis_types=(kind,) * len(shape))


def collectives(compiled):
    """Counts an all-reduce once for each of its arrays, since XLA combines some and not others."""
    names = "all-to-all|all-gather|all-reduce|collective-permute|reduce-scatter"
    found = re.findall(rf" ({names})(?:-start)?\(([^)]*)", compiled.as_text())
    return Counter(
        name
        for name, arrays in found
        for _ in range(arrays.count("%") if name == "all-reduce" else 1)
    )


def placed(mesh, specs, arrays):
    return [
        jax.device_put(x, jax.NamedSharding(mesh, y)) for x, y in zip(arrays, specs, strict=True)
    ]


def compiled_on(mesh, function, *arguments):
    with jax.set_mesh(mesh):
        return jax.jit(function).lower(*arguments).compile()


def run_sharded(function, mesh, specs, arrays, accelerated=None, slack=200):
    """Asserts that the results are those of one device, and returns the compiled program."""
    arguments = placed(mesh, specs, arrays)
    compiled = compiled_on(mesh, accelerated or jaxops.accelerate(function), *arguments)
    expected = plain_result(function, *arrays)
    jax.tree.map(lambda x, y: assert_close(x, y, slack=slack), compiled(*arguments), expected)
    return compiled


def assert_like_plain_jax(compiled, function, mesh, specs, arrays):
    """Asserts that the results have plain JAX's shardings, and that there is no new collective."""
    plain = compiled_on(mesh, function, *placed(mesh, specs, arrays))
    assert not collectives(compiled) - collectives(plain)
    assert_same_shardings(compiled, plain)


def assert_same_shardings(compiled, plain):
    parts = (compiled.output_shardings, plain.output_shardings, plain.out_info)
    for ours, theirs, y in zip(*map(jax.tree.leaves, parts), strict=True):
        assert ours.is_equivalent_to(theirs, y.ndim)

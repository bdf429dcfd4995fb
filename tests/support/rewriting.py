"""What the tests of `accelerate` ask of a program."""

import itertools
from collections import Counter
from contextlib import nullcontext
from unittest import mock

import jax
import numpy as np

import jaxops
from jaxops._rewrite import clustering
from support import assert_close, random_values


def inputs(*types):
    """Each type is a shape and a dtype, as in "4 6 c16"."""
    return [
        random_values(tuple(map(int, text.split()[:-1])), text.split()[-1], seed)
        for seed, text in enumerate(types)
    ]


def operations(function, *arguments, platform="cpu", fuses=False):
    """Counts the steps of the lowered program that depend on its arguments.

    If it `fuses`, it is lowered as it would be for the default device.
    """
    traced = jax.jit(lambda *arrays: function(*arrays)).trace(*arguments)
    with nullcontext() if fuses else mock.patch.object(clustering, "why_no_fusion", lambda _: "no"):
        module = traced.lower(lowering_platforms=None if fuses else (platform,)).compiler_ir()
    functions = {f.attributes["sym_name"].value: f for f in module.body if f.regions}
    counts = Counter()

    def walk(block, varying):
        """Returns which of the block's results vary."""
        for step in block.operations:
            name, flags = step.operation.name.split(".")[-1], [x in varying for x in step.operands]
            if name == "return":
                return flags
            results = [any(flags)] * len(step.results)
            if name == "call":
                body = functions[step.attributes["callee"].value].regions[0].blocks[0]
                results = walk(body, set(itertools.compress(body.arguments, flags)))
            elif name == "custom_call":
                counts[step.attributes["call_target_name"].value.removesuffix("_capturable")] += 1
            elif (any(flags) and name != "optimization_barrier") or name == "fft":
                counts[name] += 1
            for body in (region.blocks[0] for region in step.regions if name != "reduce"):
                walk(body, varying | set(body.arguments))
                results = [True] * len(results)
            varying |= set(itertools.compress(step.results, results))

    main = functions["main"].regions[0].blocks[0]
    walk(main, set(main.arguments))
    return counts


def only_calls(function, *arguments):
    """The native calls of an accelerated function, which must do nothing else."""
    counts = operations(jaxops.accelerate(function), *arguments)
    assert all(name.startswith("jaxops_") for name in counts), counts
    return counts.total()


def plain_result(function, *arguments):
    """On the CPU, since XLA's FFT on a GPU has faults."""
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.asarray, jax.jit(function)(*arguments))


def assert_same_program(function, *arguments, accelerated=None, slack=20):
    accelerated = accelerated or jaxops.accelerate(function)
    traced = [jax.make_jaxpr(f, return_shape=True)(*arguments) for f in (function, accelerated)]
    assert traced[0][0].out_avals == traced[1][0].out_avals
    assert jax.tree.structure(traced[0][1]) == jax.tree.structure(traced[1][1])
    actual, expected = jax.jit(accelerated)(*arguments), plain_result(function, *arguments)
    jax.tree.map(lambda x, y: assert_close(x, y, slack=slack), actual, expected)


def pull_back(function, *arguments):
    """The function's transpose, and a cotangent to apply it to."""
    result = jax.eval_shape(function, *arguments)
    return (
        lambda cotangent: jax.vjp(function, *arguments)[1](cotangent),
        random_values(result.shape, result.dtype, seed=9),
    )


def with_gradient(function):
    def both(x):
        results, pull_back = jax.vjp(function, x)
        return results, pull_back(
            [jax.numpy.asarray(random_values(y.shape, y.dtype)) for y in results]
        )

    return both

"""What the tests of `accelerate` ask of a program."""

import itertools
import os
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import jaxops
from support import assert_close, random_values


def inputs(*types):
    """Returns random arrays. Each type is a shape and a dtype, as in "4 6 c16"."""
    return [
        random_values(tuple(map(int, text.split()[:-1])), text.split()[-1], seed)
        for seed, text in enumerate(types)
    ]


def environment(**variables):
    """Sets environment variables within a `with` block."""
    return mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()})


def operations(function, *arguments, platform=None):
    """Counts the operations of the lowered program that depend on its arguments."""
    traced = jax.jit(lambda *arrays: function(*arrays)).trace(*arguments)
    module = traced.lower(lowering_platforms=platform and (platform,)).compiler_ir()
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


def unfused_operations(function, *arguments):
    """Counts the operations of the program as an export or a mesh gets it, without kernels."""
    with environment(JAXOPS_DISABLE="fusion"):
        return operations(function, *arguments)


def native_transforms(counts):
    return counts["jaxops_fft"] + counts["jaxops_dct"] + counts["jaxops_fused"]


def dumped(function, *arguments, files, platform=None):
    """Returns the text of each file with that pattern that compiling the function dumps."""
    with tempfile.TemporaryDirectory() as folder, environment(JAXOPS_DUMP_DIR=folder):
        jaxops.explain(function, platform=platform)(*arguments)
        return [file.read_text() for file in sorted(Path(folder).rglob(files))]


def plain_result(function, *arguments):
    """Runs the function without jaxops, and on the CPU, since XLA's FFT on a GPU has faults."""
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
    """Returns the function's transpose, and a cotangent to apply it to."""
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

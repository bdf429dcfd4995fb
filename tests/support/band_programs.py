"""What the tests of the rules for bands ask of a program."""

import jax
import numpy as np

import jaxops
from support import assert_close
from support.rewriting import plain_result

N = 256


def banded_rows(function, *arguments):
    return [x for x in jaxops.explain(function)(*arguments).rows if x.action == "banded"]


def largest_array(function, *arguments):
    """Returns the most elements that any array of the lowered, accelerated program has."""
    text = jax.jit(jaxops.accelerate(function)).lower(*arguments).compiler_ir().operation
    sizes = [1]

    def note(operation):
        # JAX writes out a constant of the program's even if nothing reads it any more.
        results = [x for x in operation.results if operation.operands or list(x.uses)]
        sizes.extend(np.prod(getattr(x.type, "shape", ()), dtype=int) for x in results)
        return jax.extend.mlir.ir.WalkResult.ADVANCE

    text.walk(note)
    return max(sizes)


def assert_same_values(function, *arguments, slack=200):
    fast = jax.jit(jaxops.accelerate(function))
    actual, expected = fast(*arguments), plain_result(function, *arguments)

    def check(x, y):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        if y.dtype.kind in "biu":
            np.testing.assert_array_equal(x, y)
        else:
            assert_close(x, y, slack=slack)

    jax.tree.map(check, actual, expected)


def assert_never_dense(function, *arguments, dense=N * N, slack=200):
    """Asserts the plain program's values, from one that makes no array as large as `dense`."""
    assert_same_values(function, *arguments, slack=slack)
    assert largest_array(function, *arguments) < dense


def with_derivatives(function):
    """Returns a function that gives the result, a tangent of it and a gradient."""

    def all_three(*arguments):
        result, tangent = jax.jvp(function, arguments, tuple(x * x for x in arguments))
        return result, tangent, jax.vjp(function, *arguments)[1](result)

    return all_three

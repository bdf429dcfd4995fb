"""On an explicit mesh, derivatives have the values and the types that jax.numpy's would have."""

import contextlib
import itertools
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_close, on_cpu_devices, random_values
from support.operations import every_case

import jaxops

pytestmark = on_cpu_devices
with_and_without_set_mesh = pytest.mark.parametrize("set_mesh", [True, False])

SPECS = {"sharded": P("a"), "replicated": P(), "numpy": None}
BOUNDS = np.array([0, 1])

# These operations take two arrays whose first axis is a batch axis. A shape stands for an array of
# random values.
PAIRS = {
    "matrix_set_diag": (jaxops.matrix_set_diag, (2, 3, 3), (2, 3)),
    "matrix_set_diag of one matrix": (jax.vmap(jaxops.matrix_set_diag, (None, 0)), (3, 3), (2, 3)),
    "mapped bound": (jax.vmap(partial(jaxops.band_part, num_upper=0)), (2, 3, 3), BOUNDS),
    "mapped bound of one matrix": (
        jax.vmap(lambda x, k: jaxops.band_part(x, k, k), (None, 0)),
        (3, 3),
        BOUNDS,
    ),
    "convolution": (partial(jaxops.fftconvolve, axes=1), (2, 8), (2, 3)),
    "convolution with one filter": (jax.vmap(jaxops.fftconvolve, (0, None)), (2, 7), (3,)),
    "image convolution": (
        partial(jaxops.fftconvolve, mode="same", axes=(1, 2)),
        (2, 5, 4),
        (2, 3, 3),
    ),
    "convolution with one tap": (partial(jaxops.fftconvolve, axes=1), (2, 8), (1, 1)),
}


def derivatives(function, index, operands):
    def of_one(x):
        return function(*operands[:index], x, *operands[index + 1 :])

    x = operands[index]
    y, pull_back = jax.vjp(of_one, x)
    return y, jax.jvp(of_one, (x,), (x,))[1], pull_back(y)[0]


def stand_in(*operands):
    """Computes something in jax.numpy that passes on the same shardings as any operation does.

    The batch axis is the only axis of length 2.
    """
    return math.prod(jnp.sum(x, range(len(x) == 2, x.ndim)) for x in operands)


def batch_sharding(x):
    return [(i, name) for i, name in enumerate(jax.typeof(x).sharding.spec) if name is not None]


def check(function, values, placements, set_mesh):
    mesh = Mesh(jax.devices()[:2], ("a",), axis_types=(AxisType.Explicit,))
    indices = [i for i, x in enumerate(values) if x.dtype.kind in "fc"]
    plain = jax.jit(derivatives, static_argnums=(0, 1))
    expected = {i: jax.device_get(plain(function, i, values)) for i in indices}
    for placement, index, run in itertools.product(placements, indices, (derivatives, plain)):
        operands = [
            x if SPECS[name] is None else jax.device_put(x, NamedSharding(mesh, SPECS[name]))
            for x, name in zip(values, placement, strict=True)
        ]
        note = f"operand {index} of {placement}, {'jitted' if run is plain else 'eager'}"
        with jax.set_mesh(mesh) if set_mesh else contextlib.nullcontext():
            results = run(function, index, operands)
            models = run(stand_in, index, operands)
        assert jax.typeof(results[1]) == jax.typeof(results[0]), note
        actual, modelled = (list(map(batch_sharding, arrays)) for arrays in (results, models))
        # In jax.numpy, a NumPy operand's cotangent is sharded or not depending on the function.
        if placement[index] == "numpy":
            assert actual.pop() in ([], actual[0]), note
        assert actual == modelled[: len(actual)], note
        for result, wanted in zip(results, expected[index], strict=True):
            assert result.dtype == wanted.dtype, note
            assert_close(result, wanted, note, slack=10)


@pytest.mark.thorough
@with_and_without_set_mesh
@pytest.mark.parametrize("name", PAIRS)
def test_each_of_two_operands(name, set_mesh):
    function, *inputs = PAIRS[name]
    values = [random_values(x, np.float32) if isinstance(x, tuple) else x for x in inputs]
    choices = [[name for name in SPECS if len(x) == 2 or name != "sharded"] for x in values]
    placements = {pair for pair in itertools.product(*choices) if "sharded" in pair}
    placements.add(("replicated", "numpy"))
    if name == "mapped bound":  # vmap itself demands that all mapped operands are sharded alike.
        placements = {pair for pair in placements if pair.count("sharded") != 1}
    check(function, values, sorted(placements), set_mesh)


@every_case
def test_every_operation_without_set_mesh(case):
    """test_sharding.py covers the same operations with a mesh set."""
    x = random_values((2, *case.shape), case.dtype)
    check(jax.vmap(case.function), [x], [("sharded",)], set_mesh=False)


def test_gradient_in_a_numpy_filter():
    mesh = Mesh(jax.devices()[:2], ("a",), axis_types=(AxisType.Explicit,))
    x = jax.device_put(np.ones((2, 8), np.float32), NamedSharding(mesh, P("a")))
    gradient = jax.jit(jax.grad(lambda w, x: jaxops.fftconvolve(x, w, axes=1).sum()))
    assert_close(gradient(np.ones((2, 3), np.float32), x), np.full((2, 3), 8.0))

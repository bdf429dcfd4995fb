import jax
import jax.numpy as jnp
import numpy as np
import pytest
import support
from support import DTYPES, IMPLEMENTATIONS, ONE_DTYPE_PER_SIZE, assert_same_bits, random_bits

import jaxops

BOUNDS = [(-1, 0), (0, -1), (0, 0), (2, 5), (-1, -1), (40, 1)]


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_bit_exact(dtype, implementation):
    x = random_bits((3, 17, 33), dtype)
    result = jaxops.band_part(x, 2, 5, implementation=implementation)
    assert_same_bits(result, support.band_part(x, 2, 5))


@pytest.mark.parametrize("dtype", ONE_DTYPE_PER_SIZE, ids=str)
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (7, 1, 9), (999, 3, 3), (5000, 3), (3, 70001), (2, 3, 301, 517), (300, 16, 16)],
    ids=str,
)
def test_shapes(shape, dtype, kernels):
    x = random_bits(shape, dtype)
    for lower, upper in BOUNDS:
        expected = support.band_part(x, lower, upper)
        assert_same_bits(jaxops.band_part(x, lower, upper), expected, (lower, upper))
        traced = jaxops.band_part(x, jnp.int32(lower), jnp.int32(upper))
        assert_same_bits(traced, expected, (lower, upper))


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 2, 2)])
def test_empty(shape, implementation):
    for bound in (1, jnp.int32(1)):
        result = jaxops.band_part(np.ones(shape), bound, 0, implementation=implementation)
        assert result.shape == shape


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("x64", [False, True])
def test_huge_bounds_keep_everything(x64, implementation):
    x = np.float32([[1, 2], [3, 4]])
    with jax.enable_x64(x64):
        for bound in (2**31 - 1, 2**63 - 1, 2**80, jnp.int32(2**31 - 1), jnp.uint32(2**32 - 1)):
            assert_same_bits(jaxops.band_part(x, -1, bound, implementation=implementation), x)
            mixed = jaxops.band_part(x, bound, jnp.int8(1), implementation=implementation)
            assert_same_bits(mixed, x)


def test_masked_infinities_become_positive_zero():
    result = jaxops.band_part(np.full((3, 3), -np.inf), 0, -1)
    assert_same_bits(result, np.triu(np.full((3, 3), -np.inf)))


def test_more_matrices_than_a_grid_dimension_holds():
    result = jaxops.band_part(np.ones((70000, 2, 2), np.float32), -1, 0)
    assert (np.asarray(result) == [[1, 0], [1, 1]]).all()


def test_traced_bounds_compile_once():
    traces = []

    @jax.jit
    def window(x, width):
        traces.append(width)
        return jaxops.band_part(x, width, 0)

    x = random_bits((9, 9), np.float32)
    for width in range(4):
        assert_same_bits(window(x, width), support.band_part(x, width, 0))
    assert len(traces) == 1


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_mapped_bounds(implementation):
    def band(x, lower, upper):
        return jaxops.band_part(x, lower, upper, implementation=implementation)

    x, lowers, uppers = random_bits((3, 2, 5, 7), np.int16), np.array([0, -1, 2]), np.array([1, 3])
    nested = jax.vmap(jax.vmap(band, (None, None, 0)), (0, 0, None))
    expected = [[support.band_part(x[i], lowers[i], u) for u in uppers] for i in range(3)]
    assert_same_bits(nested(x, lowers, uppers), np.array(expected))
    if implementation == "native":
        assert len(support.custom_calls(nested, x, lowers, uppers)) == 1


@pytest.mark.parametrize("name", ["tril", "triu"])
@pytest.mark.parametrize("shape", [(7, 1, 9), (999, 3, 3), (70, 3), (2, 301, 517), (0, 2)], ids=str)
def test_triangles_on_either_side_of_the_diagonal(name, shape, kernels):
    x = random_bits(shape, np.float16)
    for k in (-600, -69, -2, -1, 0, 1, 2, 516, 600):
        assert_same_bits(getattr(jaxops, name)(x, k), support.triangle(name, x, k), k)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("k", [2**31 - 1, 2**63 - 1, 2**80])
def test_triangles_with_a_huge_diagonal(k, implementation):
    x, options = np.float32([[1, 2], [3, 4]]), {"implementation": implementation}
    for function, outwards in ((jaxops.tril, k), (jaxops.triu, -k)):
        assert_same_bits(function(x, outwards, **options), x)
        assert_same_bits(function(x, -outwards, **options), 0 * x)


def test_triangles_name_bad_arguments():
    with pytest.raises(TypeError, match=r"triu: k must be a static integer, got 0\.5"):
        jaxops.triu(np.ones((2, 2)), 0.5)
    with pytest.raises(ValueError, match="tril: x must have rank 2 or more"):
        jaxops.tril(np.ones(2))

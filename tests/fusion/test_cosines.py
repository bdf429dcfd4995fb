"""Cosine and sine transforms fuse, as steps around a Fourier transform."""

import jax
import jax.numpy as jnp
import jax.scipy.fft
import pytest
import scipy.fft
from support import assert_close, random_values, widened
from support.rewriting import assert_same_program, inputs, operations, with_gradient

import jaxops

pytestmark = pytest.mark.usefixtures("fuse_all")


@pytest.mark.parametrize("shape", [(24, 17), (9, 32), (2, 47), (1, 10), (3, 4)])
@pytest.mark.parametrize("type_", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["dctn", "dstn"])
def test_every_type_along_rows_and_columns(name, type_, shape, every_kernel_set):
    shape = (2, 10) if (name, type_, shape[0]) == ("dctn", 1, 1) else shape
    x, norms = random_values((3, *shape), "f4" if shape[0] % 2 else "f8"), (None, "ortho")

    def function(x):
        transform = getattr(jaxops.fft, name)
        return [-transform(2 * x, type_, axes=(1, 2), norm=norm) for norm in norms]

    fast = jax.jit(jaxops.accelerate(function))
    assert set(operations(fast, x)) <= {"jaxops_fused", "reshape", *["multiply"] * (1 in shape)}
    for kernel_set in every_kernel_set():
        for norm, y in zip(norms, fast(x), strict=True):
            expected = -getattr(scipy.fft, name)(2 * widened(x), type_, axes=(1, 2), norm=norm)
            assert_close(y, expected, f"{norm} on {kernel_set}")


def poisson(library):
    def solve(x):
        eigenvalues = 1 + jnp.arange(x.shape[-1]) + jnp.arange(x.shape[-2])[:, None]
        spectrum = library.dctn(jnp.diff(x, axis=0, prepend=0), norm="ortho")
        return library.idctn(spectrum / eigenvalues.astype(x.dtype), norm="ortho") * x

    return solve


@pytest.mark.parametrize("library", [jax.scipy.fft, jaxops.fft], ids=["JAX's", "jaxops'"])
@pytest.mark.usefixtures("unchained")
def test_a_solver_is_three_kernels_and_its_gradient_has_no_plain_call(library):
    (x,), solve = inputs("48 40 f4"), poisson(library)
    assert operations(jaxops.accelerate(solve), x) == {"jaxops_fused": 3}
    for gradient in (
        jaxops.accelerate(jax.grad(lambda x: solve(x).sum())),
        jax.grad(lambda x: jaxops.accelerate(solve)(x).sum()),
    ):
        assert operations(gradient, x).keys().isdisjoint({"jaxops_dct", "jaxops_fft", "fft"})
    assert_same_program(with_gradient(lambda x: [solve(x)]), x)


@pytest.mark.parametrize("type_", [1, 2, 3, 4])
def test_padding_cropping_and_gradients(type_):
    def function(x):
        spectrum = jaxops.fft.dstn(x * x, type_, (20, 12), (1, 2), "ortho")[:, :7]
        return [jaxops.fft.idctn(jnp.tanh(spectrum), type_, (16, 15), (1, 2))[:, 2:] + 1]

    assert_same_program(with_gradient(function), *inputs("3 17 14 f8"))


@pytest.mark.parametrize("shape", [(9000, 64), (70, 94, 130)])
def test_many_lines(shape):
    def function(x):
        return jaxops.fft.idct(jnp.sin(jaxops.fft.dct(x + 1, axis=1, norm="ortho")), axis=1) * x

    assert_same_program(function, random_values(shape, "f4"))

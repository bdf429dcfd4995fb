"""How the report of `explain` prints: its totals, its advice and its table."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.extend.core import Primitive

import jaxops
from jaxops._reports.text import short_source, size_text

fft = jnp.fft
X = jax.ShapeDtypeStruct((512, 256), "complex64")
BYTES = 512 * 256 * 8


def explained(function, x=X, platform="cpu"):
    return jaxops.explain(function, platform=platform)(x)


def test_the_totals_count_every_iteration():
    def function(x):
        return lax.fori_loop(
            0, 10, lambda _, y: lax.fft(lax.fft(y, "FFT", (256,)) ** 2, "IFFT", (256,)), x
        )

    totals = explained(function).totals
    # XLA reads and writes the array for each transform and for the square.
    assert totals.transforms == 20
    assert totals.bytes_before == pytest.approx(10 * 3 * 2 * BYTES, rel=0.01)
    assert 0 < totals.kernels <= 10
    assert totals.bytes_after == pytest.approx(totals.kernels * 2 * BYTES, rel=0.01)
    assert re.match(r"On cpu, a call has 20 transforms.* 62.9 MB", str(explained(function)))


def test_a_scan_moves_only_slices_of_its_stacks():
    xs = jax.ShapeDtypeStruct((20, *X.shape), X.dtype)
    totals = explained(lambda xs: lax.map(lambda x: fft.fft(x * x), xs), xs).totals
    # One stack is read, and the other is made and then filled.
    assert totals.bytes_after == pytest.approx(3 * 20 * BYTES, rel=0.01)


def test_repeated_rows_are_counted_and_trivial_ones_left_out():
    def function(x):
        for _ in range(30):
            x = jnp.cumsum(fft.fft(x), 0).T.T * 2
        return x.T + 1

    report = explained(function)
    assert any(row.operation == "transpose" for row in report.rows)
    assert re.search(r"test_explain.py:\d+ +fft x30 +complex64\[512,256] +native", str(report))
    assert not re.search(r"\btranspose +complex64", str(report))
    assert len(str(report).splitlines()) < 15


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_the_print_fits(platform):
    def function(x):
        parts = [abs(fft.fftn(jnp.exp(x[:n]) * n + 1 / x[:n])).sum() for n in range(9, 49)]
        return sum(parts)

    x = jax.ShapeDtypeStruct((100, *[2] * 14, 100000), "complex64")
    lines = str(explained(function if platform == "tpu" else fft.fft, x, platform)).splitlines()
    lines += str(explained(function, X, platform)).splitlines()
    assert max(map(len, lines)) <= 100
    assert platform == "tpu" or len(lines) < 50


hidden = Primitive("their_transform")
hidden.def_abstract_eval(lambda x: x)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: fft.fft(x[:, :251]), "length 251 has a large prime factor.*252"),
        (lambda x: fft.ifft(jnp.cumsum(fft.fft(x * x), 0)), r"`cumsum` at test_explain.py:\d+"),
        (lambda x: fft.fft(x[:2]).sum() + x @ x.T, "move only .* of the bytes"),
        (lambda x: jaxops.fft.fft(x * x, implementation="native"), "Leave that argument out"),
        (lambda x: jax.scipy.signal.convolve2d(x, x[:33, :33]), "Pass large_convolutions=True"),
        (lambda x: jax.jit(hidden.bind)(x), "cannot see into the primitive their_transform"),
        (
            lambda x: jax.ffi.ffi_call("their_fft", X)(x),
            "cannot see into the custom call their_fft",
        ),
        (lambda x: jax.pure_callback(abs, X, x), "cannot see into the primitive pure_callback"),
    ],
)
def test_the_first_advice(function, advice):
    report = explained(function)
    assert re.search(advice, report.advice[0])
    assert "What would gain most" in str(report)


def test_a_program_that_fuses_whole_gets_no_advice():
    assert not explained(lambda x: fft.ifft(x * fft.fft(x))).advice


def test_jaxops_own_transforms_inside_a_foreign_primitive_are_named():
    holder = Primitive("holder")
    holder.def_abstract_eval(lambda x, body: x)
    body = jax.make_jaxpr(lambda x: jaxops.fft.dct(x))(X)
    (row,) = explained(lambda x: holder.bind(x, body=body)).rows
    assert row.operation == "dct" and "inside the primitive holder" in row.reason


def test_a_notebook_gets_a_table():
    scope = {"fft": fft}
    exec(compile("function = lambda x: fft.fft(x)", "<cell>", "exec"), scope)
    html = explained(scope["function"])._repr_html_()
    assert "<table>" in html and "&lt;cell&gt;:1" in html


def test_sources_name_their_package(tmp_path):
    (tmp_path / "solver/steps").mkdir(parents=True)
    for folder in ("solver", "solver/steps"):
        (tmp_path / folder / "__init__.py").touch()
    shortened = {
        "solver/steps/euler.py:3": "solver/.../euler.py:3",
        "solver/main.py:4": "solver/main.py:4",
        "site-packages/namespace/part.py:5": "namespace/part.py:5",
        "script.py:6": "script.py:6",
    }
    assert {key: short_source(f"{tmp_path}/{key}") for key in shortened} == shortened


def test_sizes():
    assert list(map(size_text, (0, 999, 999_900, 12_345_678))) == [
        "0 bytes",
        "999 bytes",
        "1 MB",
        "12.3 MB",
    ]

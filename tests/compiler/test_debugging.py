"""The switches, the dumps, and the names that a profile shows."""

import inspect
import re

import jax
import jax.numpy as jnp
import jax.scipy.fft
import pytest
from jax import lax
from support import ROOT, compiled_text
from support.rewriting import assert_same_program, dumped, environment, inputs, operations

import jaxops
from jaxops._compiler import pipeline

fft = jnp.fft


def every_pass(u, k):
    def step(_, u):
        spectrum = fft.rfft2(
            jnp.pad(u * (k != 0), ((0, 0), (2, 0), (0, 8))), axes=(2, 1), norm="ortho"
        )
        return fft.irfft2(spectrum * 1j, axes=(2, 1))[:, 2:, :40]

    y = lax.fori_loop(0, 2, step, u)
    spectra = abs(jaxops.signal.stft(y[0, 0], n_fft=16))
    return jax.scipy.fft.dct(y, axis=1), spectra, fft.fft(y.mT * 2), fft.fft(y[..., :4] ** 2)


@pytest.mark.parametrize("name", pipeline.switches())
def test_any_pass_can_be_turned_off(name):
    with environment(JAXOPS_DISABLE=name, JAXOPS_MAX_LINE=36):
        assert_same_program(lambda *x: every_pass(*x), *inputs("1 14 40 f8", "1 14 40 f8"))


def test_a_disabled_pass_does_not_run():
    function, (x,) = jaxops.accelerate(lambda x: fft.fft(x * x, axis=0)), inputs("16 8 c8")
    assert operations(function, x) == {"jaxops_fused": 1}
    with environment(JAXOPS_DISABLE=" cancel_transposes, fusion"):
        assert operations(function, x) == {"jaxops_fft": 1, "multiply": 1, "transpose": 2}


def test_with_all_turned_off_the_program_is_plain_jax():
    def function(*arguments):
        return jax.grad(lambda u: every_pass(u, arguments[1])[0].sum())(arguments[0])

    arguments = inputs("1 14 40 f8", "1 14 40 f8")
    with environment(JAXOPS_DISABLE="all"):
        fast, plain = (operations(f, *arguments) for f in (jaxops.accelerate(function), function))
        rows = jaxops.explain(function)(*arguments).rows
    assert fast == plain and fast["fft"]
    assert {row.action for row in rows} == {"xla"}


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("JAXOPS_DISABLE", "fusion,paddings", "no pass 'paddings'.*absorb_padding"),
        ("JAXOPS_MAX_LINE", "long", "must be an integer of at least 16, got 'long'"),
        ("JAXOPS_SHARED_KIB", "1", "must be an integer of at least 48, got '1'"),
        ("JAXOPS_DUMP_DIR", f"{__file__}/below", "cannot write to"),
    ],
)
def test_a_bad_setting_is_named(variable, value, message):
    with (
        environment(**{variable: value}),
        pytest.raises(ValueError, match=f"{variable}.*{message}"),
    ):
        jaxops.explain(lambda x: fft.fft(x * x), platform="cuda")(*inputs("4 16 c8"))


def test_the_dumps_follow_the_pipeline(tmp_path):
    def square(x):
        return fft.ifft(fft.fft(x) ** 2)

    with environment(JAXOPS_DUMP_DIR=tmp_path / "new"):
        for _ in range(2):
            jaxops.explain(square, platform="cuda")(*inputs("4 16 c8"))
    first, second = sorted((tmp_path / "new").iterdir())
    assert (first.name, second.name) == ("000-square-cuda", "001-square-cuda")
    names = [file.name.partition("-")[2] for file in sorted(first.rglob("*.*"))]
    passes = (*pipeline.FOLDING, *pipeline.SELECTING, *pipeline.LOWERING)
    line = inspect.getsourcelines(square)[1] + 1
    assert names == [
        *("input.jaxpr", "import.txt", *(f"{step.__name__}.txt" for step in passes)),
        *("grouping.txt", "schedule.txt"),
        *(f"jaxops_fft_integer_pow_ifft__test_debugging_py_{line}.{end}" for end in ("txt", "cu")),
        "output.jaxpr",
    ]


def test_a_kernels_program_is_dumped_as_text():
    def function(x):
        return fft.fft(x * lax.broadcasted_iota("i4", x.shape, 1).astype("f4"))[:, :5].imag

    (text,) = dumped(function, *inputs("4 16 f4"), files="*-jaxops_*.txt")
    loops = [line.strip() for line in text.splitlines() if re.match(" +(for|v|store)", line)]
    assert loops == [
        "for i1 in range(16):",
        "v0 = load(%0[i0, i1])",
        "v1 = index([i0, i1][1])",
        "v2 = to_real(v1)",
        "v3 = multiply(v0, v2)",
        "v4 = constant(0.0)",
        "store_complex(v3, v4, buffer0 as %4[i0, i1])",
        "for i1 in range(5):",
        "v0, v1 = load_complex(buffer0 as %5[i0, (0:5)[i1]])",
        "store(v1, %7[i0, i1])",
    ]


def test_compiled_operations_lead_to_the_users_lines():
    def function(u, k):
        v = fft.irfft(fft.rfft(u) * k)
        w = jnp.cumsum(v, 1) @ u.T
        return abs(fft.fft(w))

    text = compiled_text(jaxops.accelerate(function), *inputs("16 64 f4", "33 c8"))
    line = inspect.getsourcelines(function)[1]
    assert re.findall(r"%(jaxops_\w+)\S* = .*custom-call", text) == [
        f"jaxops_rfft_mul_irfft__test_debugging_py_{line + 1}",
        f"jaxops_cast_fft_abs__test_debugging_py_{line + 3}",
    ]
    lowered = jax.jit(jaxops.accelerate(function)).lower(*inputs("16 64 f4", "33 c8"))
    assert f'test_debugging.py":{line + 2}:' in lowered.as_text(debug_info=True)


def test_the_docs_list_every_switch_in_order():
    page = (ROOT / "docs" / "architecture.md").read_text()
    table = page.partition("### The passes")[2].partition("###")[0]
    cells = re.findall(r"^\| (`.*?`) \|", table, re.M)
    assert re.findall(r"\w+", " ".join(cells)) == pipeline.switches()

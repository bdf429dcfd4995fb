"""`compare`. No assertion here depends on how long anything takes."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.rewriting import inputs

import jaxops
from jaxops._reports import comparing
from jaxops._reports.difference import difference

fft = jnp.fft
X, K = inputs("256 256 f4", "129 c8")
NAN, INF = math.nan, math.inf


@pytest.fixture(autouse=True)
def _few_rounds(monkeypatch):
    monkeypatch.setattr(comparing, "_SECONDS", 0)


def smooth_and_sort(x, k, n=None):
    y = fft.irfft(fft.rfft(x) * k, n)
    return {"sorted": jnp.sort(y, axis=0), "count": (x > 0).sum(), "label": "static"}


def test_the_result_and_its_print():
    result = jaxops.compare(smooth_and_sort)(X, k=K, n=256)
    assert 0 < result.difference < 1e-5
    assert result.plain_seconds > 0 and result.accelerated_seconds > 0
    assert 0 < result.native_share < 1, result.why_no_profile
    text = str(result)
    assert max(map(len, text.splitlines())) <= 100
    assert "The first call" in text and "jaxops' kernels take" in text
    line = smooth_and_sort.__code__.co_firstlineno + 2
    assert f"test_compare.py:{line}" in text
    assert "<table>" in result._repr_html_()


@pytest.mark.parametrize("way", ["accelerate", "enable"])
def test_the_plain_form_is_plain_whatever_else_is_on(way, monkeypatch, request):
    texts, first_call = [], comparing._first_call

    def noting_the_program(*arguments):
        form = first_call(*arguments)
        texts.append(form.lowered.as_text())
        return form

    monkeypatch.setattr(comparing, "_first_call", noting_the_program)
    function = jax.jit(lambda x: fft.rfft(x * x))
    if way == "enable":
        jaxops.enable()
        request.addfinalizer(jaxops.disable)
    jaxops.compare(jaxops.accelerate(function) if way == "accelerate" else function)(X)
    assert ["@jaxops_" in text for text in texts] == [False, True]


def test_the_arguments_stay_as_they_are():
    def step(state):
        state["u"] = jax.jit(fft.fft, donate_argnums=0)(state["u"])

    state = {"u": (first := jnp.array(K))}
    assert jaxops.compare(step)(state).difference < 1e-5
    assert state["u"] is first and not first.is_deleted()


def test_a_program_without_transforms():
    result = jaxops.compare(lambda key: (jax.random.split(key), jax.random.normal(key, (9,))))(
        jax.random.key(0)
    )
    assert result.difference == 0
    assert "The results are equal" in str(result) and not result.native_share


def test_another_profiler_costs_only_the_profile(tmp_path):
    with jax.profiler.trace(tmp_path):
        result = jaxops.compare(fft.rfft)(X)
    assert result.difference < 1e-5 and "There is no profile" in str(result)


@pytest.mark.parametrize(
    ("ours", "reference", "expected"),
    [
        ([1.0, 4.5], [1.0, 4], 0.125),
        ([NAN, INF, 3], [NAN, INF, 2], 0.5),
        ([NAN, 1], [NAN, 1], 0),
        ([NAN, 1], [0.0, 1], INF),
        ([0.0, 1], [NAN, 1], INF),
        ([-INF, 1], [INF, 1], INF),
        ([INF, 1], [NAN, 1], INF),
        ([1e-30], [0.0], INF),
        ([-1e308], [1e308], 2),
        ([3 + 4j, complex(NAN, 0)], [3 + 0j, complex(0, NAN)], 4 / 3),
        (np.uint8([1, 8]), np.uint8([3, 8]), 0.25),
        ([True, True], [True, False], 1),
        ([], [], 0),
    ],
)
@pytest.mark.whole
def test_difference(ours, reference, expected):
    assert difference(np.asarray(ours), np.asarray(reference)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxops.compare(3), TypeError, "f must be callable"),
        (lambda: jaxops.compare(fft.fft)(jax.ShapeDtypeStruct((4,), "f4")), TypeError, "arrays"),
        (lambda: jax.jit(jaxops.compare(fft.fft))(X), TypeError, "under jit"),
        (lambda: jaxops.compare(lambda x: x[...] + 1)(jax.new_ref(X)), TypeError, "jax.Ref"),
        (lambda: jaxops.compare(lambda x: None)(X), ValueError, "computes no array"),
    ],
)
def test_what_cannot_be_compared(call, error, message):
    with pytest.raises(error, match=f"compare: .*{message}"):
        call()

"""Inputs, comparisons and NumPy references that the tests share."""

import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal

DTYPES = [
    np.dtype(name)
    for name in (
        *("bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"),
        *(jnp.bfloat16, jnp.float8_e4m3fn, jnp.float8_e5m2),
    )
]
ONE_DTYPE_PER_SIZE = [np.dtype(name) for name in ("u1", "f2", "f4", "c8", "c16")]
IMPLEMENTATIONS = ["native", "xla"]
ALIGNMENTS = ["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"]
MODES = ["full", "same", "valid", "causal", "circular"]
ROOT = Path(__file__).parents[2]
on_cpu_devices = pytest.mark.skipif("jax.default_backend() != 'cpu'", reason="needs 8 devices")


def run_python(*arguments, check=True, **environment):
    """Runs Python in a new process, with a time limit that turns a deadlock into a failure."""
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    report = f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    assert not check or result.returncode == 0, report
    return result


def library(name):
    """Imports a library that jaxops does not need, or skips the test if this JAX cannot."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return pytest.importorskip(name, exc_type=ImportError)


def seeds(count):
    """Returns the seeds of a randomised test. JAXOPS_TEST_REPEATS=20 gives twenty times as many."""
    return range(count * int(os.environ.get("JAXOPS_TEST_REPEATS", "1")))


def random_bits(shape, dtype, seed=0):
    """Returns an array of arbitrary bit patterns, NaN payloads and subnormal numbers included."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    values = rng.integers(0, 2 if dtype == np.bool_ else 256, count, np.uint8)
    return values.view(dtype).reshape(shape)


def random_values(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def assert_same_bits(actual, expected, note=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), note
    assert np.array_equal(actual.ravel().view(np.uint8), expected.ravel().view(np.uint8)), note


def assert_close(actual, expected, note="", slack=1):
    """Asserts a relative L2 error within 1e-6 in single precision and 2e-15 in double."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, note
    bound = slack * {16: 1e-2, 32: 1e-6, 64: 2e-15}[jnp.finfo(actual.dtype).bits]
    error = np.linalg.norm((actual.astype(expected.dtype) - expected).ravel())
    size = np.linalg.norm(expected.ravel())
    assert error <= bound * size, f"relative error {error / size:.3g} {note}"


def widened(x):
    """Returns `x` in a higher precision than its own, for computing a reference."""
    is_double = x.dtype in (np.float64, np.complex128)
    if x.dtype.kind == "c":
        return x.astype(np.clongdouble if is_double else np.complex128)
    return x.astype(np.longdouble if is_double else np.float64)


def compiled_text(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text()


def custom_calls(function, *arguments):
    """Returns the jaxops targets in the compiled program, without any "_capturable" suffix."""
    targets = re.findall(r'custom_call_target="(jaxops_\w+)"', compiled_text(function, *arguments))
    return [target.removesuffix("_capturable") for target in targets]


def convolve(a, b, mode, axes):
    """Returns the mode's window of SciPy's full convolution, which broadcasts the other axes."""
    result = scipy.signal.fftconvolve(a, b, "full", axes)
    for axis in axes:
        n, m = a.shape[axis], b.shape[axis]
        lines = np.moveaxis(result, axis, 0)
        if mode == "circular":
            lines[: m - 1] += lines[n:]
        start = {"same": (m - 1) // 2, "valid": min(n, m) - 1}.get(mode, 0)
        length = {"full": n + m - 1, "valid": abs(n - m) + 1}.get(mode, n)
        result = np.moveaxis(lines[start : start + length], 0, axis)
    return result


def convolution_and_slack(a, b, mode, axes):
    """Returns the reference convolution, and the factor by which to widen the tolerance.

    The error of an FFT convolution is relative to the whole result, not to a window of it.
    """
    window, whole = (convolve(widened(a), widened(b), part, axes) for part in (mode, "full"))
    return window, max(1, float(np.sqrt(np.mean(abs(whole) ** 2) / np.mean(abs(window) ** 2))))


def conjugated(x):
    """Conjugates by flipping the imaginary part's sign bit, which must happen even for a NaN."""
    words = np.array(x, order="C").reshape(-1).view(f"u{x.dtype.itemsize // 2}")
    words[1::2] ^= words.dtype.type(1 << (8 * words.itemsize - 1))
    return words.view(x.dtype).reshape(x.shape)


def assert_adjoint(function, *arguments):
    """Asserts that <f'(x) v, w> = <v, f'(x)^T w>, for each argument x in turn."""
    for index, x in enumerate(arguments):

        def partial(x, index=index):
            return function(*arguments[:index], x, *arguments[index + 1 :])

        v = random_values(x.shape, x.dtype, seed=11)
        pushed = np.asarray(jax.jvp(partial, (x,), (v,))[1])
        w = random_values(pushed.shape, pushed.dtype, seed=12)
        pulled = np.asarray(jax.vjp(partial, x)[1](w)[0])
        mismatch = np.sum(widened(pushed) * w).real - np.sum(widened(v) * pulled).real
        size = np.linalg.norm(pushed.ravel()) * np.linalg.norm(w.ravel())
        size += np.linalg.norm(v.ravel()) * np.linalg.norm(pulled.ravel())
        assert abs(mismatch) <= 10 * np.finfo(x.dtype).eps * size, f"argument {index}"


def band_part(x, lower, upper):
    row, column = np.indices(x.shape[-2:])
    lower, upper = (min(bound, 2**62) if bound >= 0 else 2**62 for bound in (lower, upper))
    result = x.copy()
    result[..., (row - column > lower) | (column - row > upper)] = 0
    return result


def triangle(name, x, k):
    """Applies NumPy's tril or triu, as `name` says, but keeps every bit of the kept entries."""
    result = x.copy()
    result[..., ~getattr(np, name)(np.ones(x.shape[-2:], bool), k)] = 0
    return result


def tensor_diag(x):
    result = np.zeros((x.size, x.size), x.dtype)
    result[np.diag_indices(x.size)] = x.ravel()
    return result.reshape(x.shape * 2)


def tensor_diag_part(x):
    half = x.shape[: x.ndim // 2]
    side = int(np.prod(half))
    return x.reshape(side, side).diagonal().reshape(half)


def _band_entries(rows, columns, k, align):
    """Returns indices into the matrix and into the packed diagonals, and the packed shape."""
    lowest, highest = k if isinstance(k, tuple) else (k, k)
    diagonals = {
        d: np.array([(i, i + d) for i in range(rows) if 0 <= i + d < columns], int).reshape(-1, 2)
        for d in range(highest, lowest - 1, -1)
    }
    longest = max(map(len, diagonals.values()))
    packed = []
    for index, (d, entries) in enumerate(diagonals.items()):
        start = longest - len(entries) if align.split("_")[d < 0] == "RIGHT" else 0
        packed += range(index * longest + start, index * longest + start + len(entries))
    shape = (longest,) if lowest == highest else (len(diagonals), longest)
    return np.concatenate(list(diagonals.values())).T, np.array(packed, int), shape


def matrix_diag_part(x, k=0, padding_value=0, align="RIGHT_LEFT"):
    (row, column), packed, shape = _band_entries(*x.shape[-2:], k, align)
    result = np.full((*x.shape[:-2], int(np.prod(shape))), padding_value, x.dtype)
    result[..., packed] = x[..., row, column]
    return result.reshape(x.shape[:-2] + shape)


def matrix_set_diag(x, diagonal, k=0, align="RIGHT_LEFT"):
    (row, column), packed, shape = _band_entries(*x.shape[-2:], k, align)
    result = x.copy()
    result[..., row, column] = diagonal.reshape(*x.shape[:-2], int(np.prod(shape)))[..., packed]
    return result


def matrix_diag(diagonal, k, num_rows, num_cols, padding_value=0, align="RIGHT_LEFT"):
    batch = diagonal.shape[: -2 if isinstance(k, tuple) and k[0] != k[1] else -1]
    background = np.full((*batch, num_rows, num_cols), padding_value, diagonal.dtype)
    return matrix_set_diag(background, diagonal, k, align)

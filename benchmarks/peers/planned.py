"""FFTW and MKL, each set up for one array ahead of the timing."""

import functools
import timeit

import numpy as np

from harness.case import Call, Function, Peer, Shape
from harness.machine import THREADS
from peers import installed

planning_seconds = 1.0  # FFTW's limit for each plan.


def _fastest(calls: list[Function], *arguments: np.ndarray) -> Function:
    def seconds(call: Function) -> float:
        return min(timeit.repeat(lambda: call(*arguments), number=1, repeat=3))

    return min(calls, key=seconds) if len(calls) > 1 else calls[0]


def _fftw_plan(function: str, source: np.ndarray, target: np.ndarray, axes: Shape) -> Call:
    """Plans a transform, which overwrites both arrays. The returned call normalises an inverse."""
    direction = "FFTW_BACKWARD" if function.startswith("i") else "FFTW_FORWARD"
    plan = functools.partial(installed.get("FFTW").FFTW, source, target, axes, direction)
    # FFTW_MEASURE uses the threads that it is given even where they cost more than they save.
    counts = {1, THREADS} if source.size <= 1 << 16 else {THREADS}
    plans = [plan(["FFTW_MEASURE"], threads, planning_seconds) for threads in counts]
    source[...] = 0
    return _fastest(plans)


def _fftw_arrays(function: str, x: np.ndarray, axes: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Allocates aligned arrays for a transform's input and result."""
    shape, dtype = list(x.shape), np.result_type(x, np.complex64)
    if function == "rfftn":
        shape[axes[-1]] = shape[axes[-1]] // 2 + 1
    elif function == "irfftn":
        shape[axes[-1]], dtype = 2 * (shape[axes[-1]] - 1), x.real.dtype
    empty = installed.get("FFTW").empty_aligned
    return empty(x.shape, x.dtype, n=64), empty(shape, dtype, n=64)


def _mkl_transform(function: str, x: np.ndarray, axes: Shape, last_length: int) -> Function:
    mkl = installed.get("MKL")
    if function == "irfftn":
        return functools.partial(mkl.irfft, n=last_length, axis=axes[0])
    along = getattr(mkl, function.removesuffix("n"))
    if len(axes) == 1:
        return functools.partial(along, axis=axes[0])

    def by_axis(x: np.ndarray) -> np.ndarray:
        x = along(x, axis=axes[-1])
        for axis in axes[:-1]:
            x = along(x, axis=axis, out=x)
        return x

    # mkl_fft's n-D functions loop over a batch in Python, so one axis at a time can be faster.
    at_once = functools.partial(getattr(mkl, function), axes=None if len(axes) == x.ndim else axes)
    return _fastest([by_axis, at_once], x)


def _peers(function: str, axes: Shape, with_fftw: Peer, with_mkl: Peer) -> dict[str, Peer]:
    """Leaves mkl_fft out of real transforms over several axes, which it splits into slow steps."""
    split = "rfft" in function and len(axes) > 1
    return {"FFTW": with_fftw} | ({} if split else {"MKL": with_mkl})


def fft(function: str, axes: Shape) -> dict[str, Peer]:
    def with_fftw(x: np.ndarray) -> Call:
        source, target = _fftw_arrays(function, x, axes)
        plan = _fftw_plan(function, source, target, axes)
        source[...] = x

        def from_a_copy() -> np.ndarray:
            source[...] = x
            return plan()

        # Over several axes, FFTW's real inverse destroys its input. No other contender may.
        return from_a_copy if function == "irfftn" and len(axes) > 1 else plan

    def with_mkl(x: np.ndarray) -> Call:
        return functools.partial(_mkl_transform(function, x, axes, 2 * x.shape[axes[-1]] - 2), x)

    return _peers(function, axes, with_fftw, with_mkl)


def round_trips(forward: str, inverse: str, axes: Shape, iterations: int) -> dict[str, Peer]:
    def with_fftw(x: np.ndarray) -> Call:
        signal, spectrum = _fftw_arrays(forward, x, axes)
        there = _fftw_plan(forward, signal, spectrum, axes)
        back = _fftw_plan(inverse, spectrum, signal, axes)
        signal[...] = x

        def loop() -> np.ndarray:
            for _ in range(iterations):
                there()
                back()
            return signal

        return loop

    def with_mkl(x: np.ndarray) -> Call:
        there = _mkl_transform(forward, x, axes, x.shape[axes[-1]])
        back = _mkl_transform(inverse, there(x), axes, x.shape[axes[-1]])

        def loop() -> np.ndarray:
            signal = x
            for _ in range(iterations):
                signal = back(there(signal))
            return signal

        return loop

    return _peers(forward, axes, with_fftw, with_mkl)
